// The view of what waits, across threads, longest-waiting first.

import { get, poll } from "./api.js";
import { Deck } from "./deck.js";
import { announce, button, h, write } from "./dom.js";
import { count } from "./format.js";
import { Summaries } from "./summaries.js";

const pageSize = 50;
const maxCards = 5000; // the most that the server lists

// inbox keeps itself fresh for good, and calls counted with the number that wait.
export function inbox(counted) {
  const deck = new Deck({ link: true, changed: draw });
  const cache = new Summaries();
  const empty = h("div", { class: "empty" }, "Loading…");
  const unreadable = h("p", { class: "problem" });
  const more = button("Show more", showMore, "more-rows");
  let limit = pageSize;
  let beyond = 0; // how many wait that have no card
  let loaded = false;

  function showMore() {
    limit = Math.min(limit + pageSize, maxCards);
    hurry();
  }

  function draw() {
    empty.hidden = deck.size > 0;
    more.hidden = beyond === 0;
    if (loaded) write(empty, "Nothing is waiting for you.");
    write(more, `Show more (${beyond.toLocaleString("en")} newer)`);
    counted(deck.waiting + beyond);
  }

  const hurry = poll(async () => {
    const { asks, total, damaged } = await get("waiting", { limit });
    const heads = new Map([...deck.threads.map((id) => [id, { id }]), ...asks.map(({ thread }) => [thread.id, thread])]);
    const summaries = await cache.read([...heads.values()]);
    cache.sweep();

    const failed = damaged + summaries.filter((summary) => summary.unreadable).length;
    write(unreadable, failed > 0 ? `${count(failed, "thread")} could not be read, and may be waiting.` : "");
    const first = !loaded;
    loaded = true;
    beyond = total - asks.length;
    const listed = new Set(asks.map(({ id }) => id));
    const added = deck.sync(summaries.filter((summary) => !summary.unreadable), (ask) => listed.has(ask.id));
    if (added > 0 && !first) announce(`${count(added, "new request")}, at the end of the approvals.`);
  });

  draw();
  const heading = h("div", { class: "heading" }, h("h1", { tabindex: -1 }, "Approvals"), deck.clearButton);
  return { name: "Approvals", element: h("section", { class: "narrow" }, heading, empty, deck.element, more, unreadable), enter: hurry };
}
