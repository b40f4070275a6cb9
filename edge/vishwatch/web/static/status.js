// Turns /api/status into plain words. A summary has a tone, a title and reasons.

import { formatClockTime, formatPercent } from "./format.js";

const MIN_SPEECH_DBFS = -50;
const PASSIVE_OUTPUTS = ["stdout", "log", "store", "web", "heartbeat"];
const USABLE_INPUT_STATES = ["ok", "clipping", "overloaded"];
const INPUT_PROBLEMS = {
  missing: "is not connected. Check its cable or connection.",
  busy: "is being used by another program. Restarting the device may help.",
  silent: "hears nothing at all. It may be muted.",
  clipping: "is too loud. Move it away from the speaker, or turn it down.",
  overloaded: "has more calls than this device can check, so some may be missed.",
  undecodable: "gets calls that vishwatch cannot listen to. They may be encrypted.",
};
const LINK_NAMES = {
  detector: "Voice check",
  input: "Listening",
  speaker: "Spoken warning",
  gpio: "Light or buzzer",
  notify: "Messages",
  heartbeat: "Check-in service",
  exec: "Custom command",
  mqtt: "Smart home (MQTT)",
  store: "Call history",
  web: "This page",
  stdout: "Log",
  log: "Log",
};

// A name may have a qualifier, as in "notify-2" and "input USB".
export function getLinkName(name) {
  const [, kind, qualifier] = name.match(/^([^ -]*)[ -]?(.*)$/s);
  return LINK_NAMES[kind] ? LINK_NAMES[kind] + (qualifier && ` (${qualifier})`) : name;
}

export function summarizeDisconnection(lastContactMs) {
  const reasons = ["It may be switched off, or this phone or computer may not be on its network. Trying again…"];
  if (lastContactMs) reasons.push(`It last answered at ${formatClockTime(lastContactMs)}.`);
  return { tone: "bad", title: "Cannot reach vishwatch", reasons };
}

export function summarizeStatus({ state, stalled, calls, silence_remaining_s: silenceS }) {
  if (stalled) {
    return { tone: "bad", title: "Not protecting", reasons: ["It has stopped checking calls. Restart the device."] };
  }
  if (!state) return { tone: "neutral", title: "Starting", reasons: ["It is not listening yet."] };
  const problems = [...listInputProblems(state.inputs), ...listOutputProblems(state.outputs)];
  const silence = `Warnings in the room are silenced for ${Math.ceil(silenceS / 60)} more min.`;
  const reasons = silenceS ? [...problems, silence] : problems;
  if (state.alerting && calls.some((call) => call.alerts.length && !call.test && !call.expected)) {
    const advice = "Whoever is on the call should hang up, and call back on a number that they know.";
    return { tone: "bad", title: "Synthetic voice on a call now", reasons: [advice, ...reasons] };
  }
  if (!Object.values(state.inputs).some((health) => USABLE_INPUT_STATES.includes(health))) {
    return { tone: "bad", title: "Not protecting", reasons };
  }
  if (problems.length) return { tone: "warning", title: "Needs attention", reasons };
  if (silenceS) return { tone: "warning", title: "Listening, but silenced", reasons };
  return { tone: "good", title: "Protecting", reasons: ["It is listening for synthetic voices."] };
}

function listInputProblems(inputs) {
  return Object.entries(inputs)
    .filter(([, health]) => health !== "ok")
    .map(([name, health]) => {
      const device = name.includes("://") ? "phone line" : "microphone";
      const label = Object.keys(inputs).length > 1 ? ` “${name}”` : "";
      return `The ${device}${label} ${INPUT_PROBLEMS[health] ?? "is not working."}`;
    });
}

function listOutputProblems(outputs) {
  const problems = Object.keys(outputs)
    .filter((name) => outputs[name] !== "ok")
    .map((name) => `Not working: ${getLinkName(name)}.`);
  if (Object.keys(outputs).every((name) => PASSIVE_OUTPUTS.includes(name))) {
    problems.push("No warning or message is set up, so alerts show only on this page.");
  }
  return problems;
}

export function describeLevel({ level_dbfs: levelDbfs, state }) {
  if (levelDbfs === null) return "No sound";
  if (state?.microphone === "clipping") return "Too loud";
  return `${levelDbfs < MIN_SPEECH_DBFS ? "Quiet" : "Good"} (${Math.round(levelDbfs)} dB)`;
}

export function describeScore(call) {
  if (!call) return "No speech";
  return call.reason === "too_noisy" ? "Too noisy to tell" : formatPercent(call.p_synthetic);
}
