import { write } from "./dom.js";

export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

export const threadLink = (id) => `#${new URLSearchParams({ thread: id })}`;

export function when(time) {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString(undefined, today ? { timeStyle: "short" } : { dateStyle: "medium" });
}

const statuses = { running: "Running", paused: "Paused", stopped: "Stopped", failed: "Failed", done: "Done" };

// showStatus makes element the badge of a thread's summary.
export function showStatus(element, { status, asks }) {
  const waiting = status === "paused" && asks.some((ask) => !ask.answered);
  element.className = `badge ${waiting ? "waiting" : status}`;
  write(element, waiting ? "Waiting" : (statuses[status] ?? "Unknown"));
}

export const outcomes = { approve: "Approved", edit: "Approved with changes", reject: "Rejected", respond: "Response sent" };

// outcomeOf says in a few words what a stored decision was, and whose.
export function outcomeOf({ stage, decision, by }, orElse = "") {
  if (stage === "dropped") return "Withdrawn with no answer";
  return `${outcomes[decision] ?? "Answered"}${by ? ` by ${by}` : orElse}`;
}
