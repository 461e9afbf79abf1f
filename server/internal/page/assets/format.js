import { write } from "./dom.js";

export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

export const threadLink = (id, tab) => `#${new URLSearchParams({ thread: id, ...(tab && { tab }) })}`;

// sentence makes one of an error's text.
export const sentence = (text) => text.replace(/^[a-z](?![\w-]*[_:/])/, (first) => first.toUpperCase()).replace(/(?<![.?!…])$/, ".");

export function size(bytes) {
  if (bytes < 1000) return count(bytes, "byte");
  return bytes < 1e6 ? `${(bytes / 1e3).toFixed(1)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

const units = [["day", 86_400_000], ["hour", 3_600_000], ["minute", 60_000]];

// span says roughly how far a time is from now, in either direction.
export function span(time) {
  const ms = Math.abs(new Date(time) - Date.now());
  const [unit, length] = units.find(([, length]) => ms >= 2 * length) ?? units.at(-1);
  return ms < length ? "less than a minute" : count(Math.round(ms / length), unit);
}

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
  const name = (ask) => (ask.approval ? `Approval of ${ask.approval.tool}` : ask.question ? `The question ${ask.question.key}` : "A question");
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
  deleted: "Deleted",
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
