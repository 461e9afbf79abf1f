// The tab with a thread's conversation. While its end is on screen, it stays there.

import { Conversation } from "./conversation.js";
import { h } from "./dom.js";

const slack = 80; // pixels

export function chatTab(refresh, footer) {
  const conversation = new Conversation("", {}, refresh);
  const end = h("div", {});
  const element = h("div", { class: "chat" }, conversation.element, footer, end);
  let tail;

  // tailOf changes when something is added at the end, and not when a transcript is unfolded.
  function tailOf({ conversations, queued }, drafts) {
    const last = conversations[""].messages.findLast(({ role }) => role !== "tool");
    const written = [...drafts.values()].filter(({ namespace }) => namespace === "").map(({ text }) => text.length);
    return JSON.stringify([last?.id, queued?.length, written]);
  }

  const showEnd = () => end.scrollIntoView({ block: "nearest" });

  // Keep is set while the page must not move, as when it has a card above the conversation.
  function update(thread, { drafts, keep }) {
    const wasAtEnd = end.getBoundingClientRect().top <= innerHeight + slack;
    conversation.draw(thread, drafts);
    if (!thread.conversations[""]) return;
    const before = tail;
    tail = tailOf(thread, drafts);
    if (tail !== before && wasAtEnd && !keep) showEnd();
  }

  return { element, wanted: () => ({ conversations: conversation.wanted() }), update, showEnd };
}
