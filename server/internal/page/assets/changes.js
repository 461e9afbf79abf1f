// What one checkpoint changed.

import { gist } from "./call.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { showMessage } from "./message.js";
import { showDiff, showStored } from "./value.js";

function showMessageChange({ message, removed }) {
  const call = ({ tool, args }) => h("p", { class: "made" }, h("code", {}, tool), " ", h("span", { class: "quiet" }, gist(args)));
  return h("div", { class: removed ? "change removed" : "change added" }, removed && h("p", { class: "speaker" }, "Removed"), showMessage(message), message.calls?.map(call));
}

function showChange(change) {
  if (change.message) return showMessageChange(change);
  const { item, before, after, diff } = change;
  const side = (kind, label, value) => value && h("div", { class: `change ${kind}` }, h("span", { class: "unseen" }, label), showStored(value));
  const name = item && h("p", { class: "speaker" }, /^\d+$/.test(item) ? `Item ${item}` : item);
  return [name, diff ? showDiff(diff) : [side("removed", "Before: ", before), side("added", "After: ", after)]];
}

export function showChanges({ changes, more, pruned }) {
  const channel = ([name, own]) => h("div", { class: "channel" }, h("h3", {}, h("code", {}, name)), own.map(showChange));
  return [
    pruned && h("p", { class: "quiet" }, "The checkpoint before it has been pruned, so this is the whole state."),
    changes.length === 0 && h("p", { class: "quiet" }, "It changed no channel."),
    [...Map.groupBy(changes, (change) => change.channel)].map(channel),
    more > 0 && h("p", { class: "quiet" }, `${count(more, "more change")} not shown`),
  ];
}
