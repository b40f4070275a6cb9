import { createCallCard } from "./call-card.js";
import { createElement, getElement, renderIfChanged } from "./dom.js";
import { describeError, requestApi } from "./request.js";

const EMPTY_TEXT = "No calls yet. Talk near a microphone is listed only if it raised an alert or a caution.";

let cursors = []; // Of each page after the first, up to the one shown.
let nextCursor = null;
let loadedRevision = null;
let requestCount = 0;

export async function syncPastCalls(revision) {
  if (revision !== loadedRevision && (await loadPage(cursors))) loadedRevision = revision;
}

export function invalidatePastCalls() {
  loadedRevision = null;
}

// Returns whether the page is now shown.
async function loadPage(pageCursors) {
  const requestNumber = ++requestCount;
  try {
    const page = await requestApi(`calls?before=${encodeURIComponent(pageCursors.at(-1) ?? "")}`);
    if (requestNumber !== requestCount) return false;
    [cursors, nextCursor] = [pageCursors, page.next];
    renderIfChanged(getElement("past-calls"), page.calls.filter((call) => !call.in_progress), (calls) =>
      calls.length || nextCursor
        ? calls.map((call) => createCallCard(call, false))
        : [createElement("p", { class: "card muted" }, EMPTY_TEXT)],
    );
    getElement("newer").hidden = !cursors.length;
    getElement("older").hidden = !nextCursor;
    getElement("past-error").textContent = "";
    return true;
  } catch (error) {
    getElement("past-error").textContent = `Past calls could not be loaded: ${describeError(error)}`;
    return false;
  }
}

async function changePage(pageCursors) {
  await loadPage(pageCursors);
  getElement("past-title").focus();
}

getElement("newer").addEventListener("click", () => changePage(cursors.slice(0, -1)));
getElement("older").addEventListener("click", () => changePage([...cursors, nextCursor]));
