// A stored decision, in words.

import { attemptAt } from "./attempts.js";
import { h } from "./dom.js";
import { moment } from "./format.js";
import { session } from "./session.js";
import { longText } from "./value.js";

const verbs = { approve: "Approved", edit: "Edited and approved", reject: "Rejected" };

export const verbOf = (decision) => verbs[decision] ?? "Answered";

export const isMine = ({ id, by }) => (by ? by === session.name : Boolean(attemptAt(id)?.arrived));

// outcomeOf says in a few words what a decision was, and whose.
export function outcomeOf(decision, orElse = "") {
  if (decision.stage === "waiting") return "Waiting for an answer";
  if (decision.stage === "expired") return "Expired with no answer";
  if (decision.stage === "dropped") return "Withdrawn with no answer";
  const who = isMine(decision) ? "you" : decision.by;
  const by = who ? ` by ${who}` : orElse;
  if (decision.under) return `Allowed without asking: always allowed${by}`;
  if (decision.always) return `Approved, and always allowed${by}`;
  return verbOf(decision.decision) + by;
}

export const untilFree = "queued until the thread is free";

// showDecision says what was decided, by whom and when, with any reason or response.
export function showDecision(decision) {
  const time = decision.stage === "expired" ? decision.deadline : decision.answered;
  const line = [outcomeOf(decision), time && [", ", h("time", { datetime: time }, moment(time))], decision.stage === "queued" && `, and ${untilFree}`];
  return h("div", { class: "decision" }, h("p", {}, line), decision.message && longText(decision.message, "said"));
}
