// The view of one thread. Its cards come before everything that can grow, so
// that nothing pushes them about.

import { poll, post } from "./api.js";
import { Conversation } from "./conversation.js";
import { Deck } from "./deck.js";
import { announce, fill, h, write } from "./dom.js";
import { count, describeWait, showStatus } from "./format.js";
import { Live } from "./live.js";

const number = (n) => n.toLocaleString("en");
const money = (n) => n.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: n < 1 ? 6 : 2 });

// usageTable shows accounts by name. Cost has a column only if some model has a price.
function usageTable(heading, accounts, total) {
  const columns = [["Calls", "calls", number], ["Tokens in", "input", number], ["Tokens out", "output", number]];
  if (total.cost > 0) columns.push(["Cost", "cost", money]);
  const rows = Object.entries(accounts);
  const row = ([name, used]) => h("tr", {}, h("th", { scope: "row" }, name), columns.map(([, key, show]) => h("td", {}, show(used[key]))));
  return h(
    "table",
    {},
    h("thead", {}, h("tr", {}, [heading, ...columns.map(([name]) => name)].map((name) => h("th", { scope: "col" }, name)))),
    h("tbody", {}, rows.map(row)),
    rows.length > 1 && h("tfoot", {}, row(["Total", total])),
  );
}

function showUsage({ usage, run_usage: run }) {
  if (Object.keys(usage.agents).length === 0) return h("p", { class: "quiet" }, "No model calls so far.");
  return [usageTable("Agent", usage.agents, usage), Object.keys(run.models).length > 0 && usageTable("Model, latest run", run.models, run)];
}

const usageOf = (thread) => JSON.stringify([thread?.usage, thread?.run_usage]);

export function threadView(id, signal) {
  const title = h("h1", { tabindex: -1 }, "Thread");
  const badge = h("span", { class: "badge" }, "Loading");
  const name = h("span", { class: "quiet name" }, id);
  const error = h("p", { class: "problem failure" });
  const waits = h("p", { class: "waits" });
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
      if (usageOf(latest) !== usageOf(thread)) fill(usage, showUsage(latest));
      [thread, read] = [latest, wanted];
    }
    const added = deck.sync([thread]);
    if (added > 0 && !first) announce(`${count(added, "new request")} in this thread.`);
    write(title, thread.title || "Thread");
    write(name, [thread.graph, id, thread.parent && `task of ${thread.parent}`].filter(Boolean).join(" · "));
    write(error, thread.error ?? "");
    write(waits, (thread.waits ?? []).map(describeWait).join("\n"));
    showStatus(badge, thread);
    for (const draft of finished) live.drafts.delete(draft);
    live.follow(thread.run ?? "");
    draw();
  }, signal);

  return h(
    "section",
    { class: "thread" },
    h("header", {}, title, h("p", {}, h("span", { role: "status" }, badge), name, deck.clearButton)),
    h("div", { class: "side" }, deck.element, waits, error, h("section", { class: "usage" }, h("h2", {}, "Usage"), usage)),
    h("section", { class: "talk" }, h("h2", { class: "unseen" }, "Conversation"), conversation.element),
  );
}
