// What a card shows of an approval or a question.

import { h } from "./dom.js";
import { count } from "./format.js";
import { longText, showValue } from "./value.js";

// describeAsk returns a card's title and body.
export function describeAsk({ approval, to_user: toUser, question }) {
  if (approval) return describeApproval(approval);
  return toUser ? describeUserQuestion(toUser) : describeQuestion(question);
}

function showChain(chain, agent) {
  const delegates = [...chain.slice(1).map((link) => link.agent), agent];
  const delegation = (link, i) =>
    h(
      "li",
      {},
      h("p", {}, h("bdi", {}, link.agent), " delegated to ", h("bdi", {}, delegates[i])),
      link.description && longText(link.description, ""),
    );
  return chain.length > 0 && h("ol", { class: "chain", "aria-label": "Delegation" }, chain.map(delegation));
}

function showDoubt(starts) {
  return h(
    "p",
    { class: "warning" },
    h("strong", {}, "This call may already have run. "),
    `It was started ${starts > 1 ? count(starts, "time") : "once"} and left no result. `,
    "Check whether it took effect before you run it again. If it did, respond with what it did.",
  );
}

function describeApproval({ agent, tool, args, diff, description, chain, in_doubt: inDoubt, starts }) {
  return {
    title: [h("bdi", {}, agent), h("span", { class: "quiet" }, " wants to run "), h("code", {}, tool)],
    body: [
      showChain(chain, agent),
      inDoubt && showDoubt(starts),
      description && h("div", {}, longText(description, "")),
      h("div", { class: "subject" }, showValue(args, diff)),
    ],
  };
}

function describeUserQuestion({ agent, chain, text }) {
  return {
    title: [h("bdi", {}, agent), h("span", { class: "quiet" }, " has a question")],
    body: [showChain(chain, agent), h("div", { class: "subject" }, longText(text, ""))],
  };
}

function describeQuestion({ node, key, value }) {
  return {
    title: [h("bdi", {}, node), h("span", { class: "quiet" }, " asks "), h("code", {}, key)],
    body: !["", "null", "{}"].includes(value) && h("div", { class: "subject" }, showValue(value)),
  };
}
