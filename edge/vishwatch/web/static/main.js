import { classifyCall, createCallCard } from "./call-card.js";
import { createElement, getElement, renderIfChanged } from "./dom.js";
import { formatDateTime } from "./format.js";
import { invalidatePastCalls, syncPastCalls } from "./past-calls.js";
import { describeError, requestApi } from "./request.js";
import { describeLevel, describeScore, getLinkName, summarizeDisconnection, summarizeStatus } from "./status.js";

const POLL_INTERVAL_MS = 1000;
const LOGIN_ERRORS = { 401: "That password is not right.", 429: "Too many tries. Wait five minutes, then try again." };

let lastContactMs = null;
let isSilenced = false;

function showView(view) {
  getElement("login").hidden = view !== "login";
  getElement("dashboard").hidden = view === "login";
  for (const id of ["log-out", "live", "controls"]) getElement(id).hidden = view !== "connected";
  if (view === "connected") return;
  getElement("active").hidden = true;
  invalidatePastCalls();
}

function renderSummary(summary) {
  document.title = `${summary.title} · vishwatch`;
  getElement("status").dataset.tone = summary.tone;
  renderIfChanged(getElement("status"), summary, ({ title, reasons }) => [
    createElement("h2", {}, title),
    ...reasons.map((reason) => createElement("p", {}, reason)),
  ]);
}

function renderMeters(status) {
  // A call keeps its last score through a pause, which would mislead someone who is moving the microphone.
  const scoredCalls = status.state?.verdict === "no_speech" ? [] : status.calls.filter((call) => call.verdict);
  const [call] = scoredCalls.sort((first, second) => second.p_synthetic - first.p_synthetic);
  getElement("level").value = status.level_dbfs ?? getElement("level").min;
  getElement("level-text").textContent = describeLevel(status);
  getElement("score").value = call?.p_synthetic ?? 0;
  getElement("score").dataset.tone = call ? classifyCall(call, true)[0] : "neutral";
  getElement("score-text").textContent = describeScore(call);
}

function renderActiveCalls({ calls, call_count: callCount }) {
  getElement("active").hidden = !callCount;
  const count = callCount > calls.length ? ` (${calls.length} of ${callCount})` : "";
  getElement("active-title").textContent = `In progress${count}`;
  renderIfChanged(getElement("active-calls"), calls, () => calls.map((call) => createCallCard(call, true)));
}

function createSelftestResult(selftest) {
  if (!selftest) return [];
  if (selftest.running) return [createElement("p", {}, "Testing. This can take up to a minute…")];
  const links = Object.entries(selftest.links ?? {});
  const outcome = !links.length ? "did not finish" : links.some(([, problem]) => problem) ? "found a problem" : "passed";
  return [
    createElement("h3", {}, `The test ${outcome}`),
    createElement("p", { class: "muted" }, formatDateTime(selftest.time)),
    ...links.map(([name, problem]) => {
      const result = createElement("strong", { "data-tone": problem ? "bad" : "good" }, problem ? "failed" : "works");
      return createElement("p", {}, `${getLinkName(name)}: `, result, problem && ` (${problem})`);
    }),
  ];
}

function renderStatus(status) {
  lastContactMs = Date.now();
  isSilenced = status.silence_remaining_s > 0;
  showView("connected");
  renderSummary(summarizeStatus(status));
  renderMeters(status);
  renderActiveCalls(status);
  renderIfChanged(getElement("selftest-result"), status.selftest, createSelftestResult);
  getElement("node").textContent = status.node;
  getElement("selftest").disabled = Boolean(status.selftest?.running);
  getElement("silence").textContent = isSilenced ? "Turn warnings on" : "Silence for an hour";
}

async function refreshStatus() {
  try {
    const status = await requestApi("status");
    renderStatus(status);
    await syncPastCalls(status.history_revision);
  } catch (error) {
    const needsLogin = error.status === 401;
    showView(needsLogin ? "login" : "disconnected");
    if (needsLogin) document.title = "Log in · vishwatch";
    else renderSummary(summarizeDisconnection(lastContactMs));
  }
}

async function pollStatus() {
  if (!document.hidden) await refreshStatus();
  setTimeout(pollStatus, POLL_INTERVAL_MS);
}

async function sendControl(path, body, onSuccess = renderStatus) {
  try {
    onSuccess(await requestApi(path, body));
    getElement("control-error").textContent = "";
  } catch (error) {
    getElement("control-error").textContent = `That did not work: ${describeError(error)}`;
  }
}

getElement("login").addEventListener("submit", async (event) => {
  event.preventDefault();
  try {
    await requestApi("login", { password: getElement("password").value });
    getElement("password").value = getElement("login-error").textContent = "";
    await refreshStatus();
  } catch (error) {
    getElement("login-error").textContent = LOGIN_ERRORS[error.status] ?? describeError(error);
  }
});
getElement("log-out").addEventListener("click", () => sendControl("logout", {}, () => location.reload()));
getElement("selftest").addEventListener("click", () => sendControl("selftest", {}));
getElement("silence").addEventListener("click", () => sendControl("silence", { silenced: !isSilenced }));

// A phone may wake hours later, and must not show the status from before it slept.
document.addEventListener("visibilitychange", () => {
  if (document.hidden) renderSummary({ tone: "neutral", title: "Checking…", reasons: [] });
});

pollStatus();
