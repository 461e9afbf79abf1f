// The view of one thread. Its cards come before everything that can grow, so
// that nothing pushes them about.

import { poll, post } from "./api.js";
import { Conversation } from "./conversation.js";
import { Deck } from "./deck.js";
import { announce, fill, h, write } from "./dom.js";
import { count, showStatus } from "./format.js";
import { Live } from "./live.js";

function usageTable(usage) {
  const accounts = Object.entries(usage ?? {});
  if (accounts.length === 0) return h("p", { class: "quiet" }, "No model calls so far.");
  const columns = ["calls", "input", "output"];
  const row = ([name, used]) =>
    h("tr", {}, h("th", { scope: "row" }, name), columns.map((c) => h("td", {}, (used[c] ?? 0).toLocaleString("en"))));
  const total = Object.fromEntries(columns.map((c) => [c, accounts.reduce((sum, [, used]) => sum + (used[c] ?? 0), 0)]));
  return h(
    "table",
    {},
    h("thead", {}, h("tr", {}, ["Agent", "Calls", "Tokens in", "Tokens out"].map((name) => h("th", { scope: "col" }, name)))),
    h("tbody", {}, accounts.map(row)),
    accounts.length > 1 && h("tfoot", {}, row(["Total", total])),
  );
}

export function threadView(id, signal) {
  const title = h("h1", { tabindex: -1 }, "Thread");
  const badge = h("span", { class: "badge" }, "Loading");
  const name = h("span", { class: "quiet name" }, id);
  const error = h("p", { class: "problem failure" });
  const usage = h("div", {});
  const deck = new Deck();
  const conversation = new Conversation("", { user: "User", assistant: "Assistant" }, () => hurry());
  let thread;
  let read = ""; // the conversations that thread holds
  let frame;

  const draw = () => {
    frame = undefined;
    if (thread) conversation.draw(thread, live.drafts);
  };
  const live = new Live(id, signal, { token: () => (frame ??= requestAnimationFrame(draw)), saved: () => hurry() });

  const hurry = poll(async () => {
    const finished = live.finished();
    const conversations = conversation.wanted();
    const wanted = JSON.stringify(conversations);
    let latest;
    try {
      latest = await post("thread", { thread: id, conversations, version: wanted === read ? thread.version : "" });
    } catch (refusal) {
      if (refusal.status !== 404 && refusal.status !== 422) throw refusal;
      write(error, refusal.message);
      showStatus(badge, {});
      deck.sync([{ id, asks: [] }]);
      return;
    }
    if (signal.aborted) return;
    const first = !thread;
    if (!latest.unchanged) {
      if (first || JSON.stringify(latest.usage) !== JSON.stringify(thread.usage)) fill(usage, usageTable(latest.usage));
      [thread, read] = [latest, wanted];
    }
    const added = deck.sync([thread]);
    if (added > 0 && !first) announce(`${count(added, "new request")} in this thread.`);
    write(title, thread.title || "Thread");
    write(name, [thread.graph, id].filter(Boolean).join(" · "));
    write(error, thread.error ?? "");
    showStatus(badge, thread);
    for (const draft of finished) live.drafts.delete(draft);
    live.follow(thread.run ?? "");
    draw();
  }, signal);

  return h(
    "section",
    { class: "thread" },
    h("header", {}, title, h("p", {}, h("span", { role: "status" }, badge), name, deck.clearButton)),
    h("div", { class: "side" }, deck.element, error, h("section", { class: "usage" }, h("h2", {}, "Usage"), usage)),
    h("section", { class: "talk" }, h("h2", { class: "unseen" }, "Conversation"), conversation.element),
  );
}
