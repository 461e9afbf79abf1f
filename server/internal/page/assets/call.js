// A tool call. The server says what became of it, from the thread's stored decisions.

import { isMine, showDecision } from "./decision.js";
import { arrange, h, prose, redraw } from "./dom.js";
import { members, stringOf } from "./json.js";
import { showAttachments } from "./message.js";
import { longText, showValue } from "./value.js";

// These are the class and the text of each status's badge.
const badges = {
  waiting: ["waiting", "Waiting"],
  queued: ["running", "Answer queued"],
  running: ["running", "Running"],
  sleeping: ["", "Sleeping"],
  stopped: ["", "No result"],
  done: ["done", "Done"],
  failed: ["failed", "Error"],
  rejected: ["failed", "Rejected"],
  responded: ["", "Answered by a reviewer"],
  expired: ["", "Expired"],
  withdrawn: ["", "Withdrawn"],
  refused: ["failed", "Not allowed"],
};

const neverRan = ["rejected", "responded", "expired", "withdrawn", "refused"];

// gist returns a few words to know a call by.
export function gist(args) {
  const values = (members(args) ?? []).map(({ json }) => stringOf(json) ?? json);
  return values.join(" · ").slice(0, 200).replace(/[\r\n\t]+/g, " ");
}

function showHeading({ tool, args, status, edited }) {
  const [kind, label] = badges[status];
  return [h("code", {}, tool), h("span", { class: "gist quiet" }, gist(args)), h("span", { class: `badge ${kind}` }, label, edited && ", edited")];
}

function showInside({ args, diff, proposed, status }, result) {
  const label = status === "done" || status === "failed" ? "Result" : "What the model was told";
  return [
    showValue(args, diff),
    proposed && [h("p", { class: "speaker" }, "The model had asked for"), showValue(proposed)],
    result && [h("p", { class: "speaker" }, label), longText(result.text ?? "", "code", prose), showAttachments(result)],
  ];
}

// showRuling is never folded away, since it changes what the rest means.
function showRuling({ decisions = [], status, in_doubt: inDoubt }) {
  return [
    decisions.filter(({ stage }) => stage !== "waiting").map(showDecision),
    inDoubt && h("p", { class: "doubt" }, "A start of this call left no result, and may have taken effect."),
    !inDoubt && neverRan.includes(status) && h("p", {}, "The call did not run."),
  ];
}

export function callView() {
  const heading = h("summary", {});
  const inside = h("div", { class: "inside" });
  const details = h("details", {}, heading, inside);
  const ruling = h("div", { class: "ruling" });
  const element = h("div", { class: "call" });
  let shown = {};
  const update = (call, result, fold) => {
    const mine = call.decisions?.map(isMine).join(); // the tab may learn that after the thread has said
    if (call !== shown.call || mine !== shown.mine) {
      redraw(heading, [call.args, call.status, call.edited], () => showHeading(call));
      redraw(inside, [call.args, call.status, result], () => showInside(call, result));
      redraw(ruling, [call.decisions, call.status, call.in_doubt, mine], () => showRuling(call));
    }
    shown = { call, mine };
    arrange(element, [details, ruling, fold].filter(Boolean));
  };
  return { element, update };
}
