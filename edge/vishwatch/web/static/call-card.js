import { createElement } from "./dom.js";
import { formatClockTime, formatDateTime, formatDuration, formatPercent } from "./format.js";
import { describeError, requestApi } from "./request.js";

const VERDICTS = {
  human: ["good", "Sounds human"],
  synthetic: ["bad", "Sounds synthetic"],
  uncertain: ["neutral", "Not sure"],
  no_speech: ["neutral", "No speech"],
};

export function classifyCall(call, isInProgress) {
  if (call.test) return ["neutral", "Test"];
  if (call.expected) return ["neutral", "Expected caller"];
  if (call.alerts.length) return ["bad", "Synthetic voice"];
  if (call.cautions.length) return ["warning", "Check who this is"];
  return VERDICTS[call.verdict] ?? ["neutral", isInProgress ? "Listening" : "No result"];
}

function describeCaller({ caller, test, source }) {
  if (caller) return caller;
  if (test) return "Test call";
  return source && !source.includes("://") ? "Heard by the microphone" : "No caller ID";
}

export function createCallCard(call, isInProgress) {
  const [tone, label] = classifyCall(call, isInProgress);
  const details = [call.time && formatDateTime(call.time), call.duration_s !== null && formatDuration(call.duration_s)];
  const alerts = call.alerts.length ? call.alerts : call.cautions;
  const acceptsFeedback = !isInProgress && !call.test;
  return createElement(
    "article",
    { class: "card call", "data-tone": tone },
    createElement(
      "div",
      { class: "call-title" },
      createElement("h3", {}, createElement("bdi", {}, describeCaller(call))),
      createElement("span", { class: "badge" }, label),
    ),
    createElement("p", { class: "muted" }, details.filter(Boolean).join(" · ")),
    call.scores.length > 0 && createChart(call.scores),
    call.warning && createElement("p", { class: "muted" }, `Not fully checked: ${call.warning}.`),
    !isInProgress && !call.end_time && createElement("p", { class: "muted" }, "The end of this call was not recorded."),
    ...(acceptsFeedback ? alerts.map((alert) => createFeedback(alert, call.alerts.length ? "Alert" : "Caution")) : []),
  );
}

function createChart(scores) {
  const endS = scores.at(-1)[0];
  const values = scores.map(([, score]) => score);
  const coordinates = endS ? scores.map(([timeS, score]) => [timeS / endS, score]) : [0, 1].map((x) => [x, values[0]]);
  const points = coordinates.map(([x, score]) => `${100 * x},${100 * (1 - score)}`).join(" ");
  const [first, highest, last] = [values[0], Math.max(...values), values.at(-1)].map(formatPercent);
  const description = `Synthetic voice score: first ${first}, highest ${highest}, last ${last}`;
  const createAxis = (name, ...labels) =>
    createElement("div", { class: `axis ${name}` }, ...labels.map((label) => createElement("span", {}, label)));
  return createElement(
    "div",
    { class: "chart", role: "img", "aria-label": description },
    createAxis("score", "Synthetic", "Human"),
    createElement(
      "svg",
      { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
      createElement("polygon", { points: `0,100 ${points} 100,100` }),
      createElement("polyline", { points }),
    ),
    createAxis("time", "First words", formatDuration(endS)),
  );
}

function createFeedback(alert, title) {
  const question = `${title} at ${formatClockTime(alert.time)}. Was it right?`;
  const errorText = createElement("p", { class: "error", role: "alert" });
  const buttons = [true, false].map((correct) => {
    const button = createElement("button", { "aria-pressed": alert.correct === correct }, correct ? "Right" : "Wrong");
    button.addEventListener("click", async () => {
      try {
        await requestApi("feedback", { id: alert.id, correct });
        for (const other of buttons) other.setAttribute("aria-pressed", other === button);
        errorText.textContent = "";
      } catch (error) {
        errorText.textContent = `Not saved: ${describeError(error)}`;
      }
    });
    return button;
  });
  const attributes = { class: "feedback", role: "group", "aria-label": question };
  return createElement("div", attributes, createElement("span", {}, question), ...buttons, errorText);
}
