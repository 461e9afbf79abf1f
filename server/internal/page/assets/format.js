import { write } from "./dom.js";

export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

export const threadLink = (id) => `#${new URLSearchParams({ thread: id })}`;

export function when(time) {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString(undefined, today ? { timeStyle: "short" } : { dateStyle: "medium" });
}

// moment is when with the time of day, as a deadline needs.
export const moment = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

// isOpen reports whether an ask can be answered.
export const isOpen = (ask) => !ask.answered && !ask.expired;

// describeWait says in a few words what a thread waits for, and until when.
export function describeWait({ kind, key, node, until }) {
  if (kind === "start") return `A run starts on ${moment(until)}`;
  if (kind === "retry") return `Tries ${node} again on ${moment(until)}`;
  const what = kind === "signal" ? `Waits for the signal ${key}` : `Sleeps (${key})`;
  return until ? `${what} until ${moment(until)}` : what;
}

// waitsOf returns a line for each deadline, time and signal in a thread's summary.
export function waitsOf({ asks, waits = [] }) {
  const expiring = asks.filter((ask) => isOpen(ask) && ask.deadline);
  const name = (ask) => (ask.approval ? `Approval of ${ask.approval.tool}` : `The question ${ask.question.key}`);
  return [...expiring.map((ask) => `${name(ask)} expires on ${moment(ask.deadline)}`), ...waits.map(describeWait)];
}

// sleeps reports whether a thread's summary has a task that waits for a time or a signal.
export const sleeps = ({ status, waits = [] }) => status === "paused" && waits.some(({ kind }) => kind !== "start");

const statuses = {
  running: "Running",
  waiting: "Waiting",
  sleeping: "Sleeping",
  scheduled: "Scheduled",
  paused: "Paused",
  stopped: "Stopped",
  failed: "Failed",
  done: "Done",
};

function statusOf(summary) {
  const { status, asks, waits } = summary;
  if (status === "paused" && asks.some(isOpen)) return "waiting";
  if (status === "done" && waits) return "scheduled";
  return sleeps(summary) ? "sleeping" : status;
}

// showStatus makes element the badge of a thread's summary.
export function showStatus(element, summary) {
  const status = statusOf(summary);
  element.className = `badge ${status}`;
  write(element, statuses[status] ?? "Unknown");
}

export const outcomes = { approve: "Approved", edit: "Approved with changes", reject: "Rejected", respond: "Response sent" };

// outcomeOf says in a few words what a stored decision was, and whose.
export function outcomeOf({ stage, decision, by }, orElse = "") {
  if (stage === "expired") return "Expired with no answer";
  if (stage === "dropped") return "Withdrawn with no answer";
  return `${outcomes[decision] ?? "Answered"}${by ? ` by ${by}` : orElse}`;
}
