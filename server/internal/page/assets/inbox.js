// The view of what waits, across threads.

import { poll } from "./api.js";
import { Deck } from "./deck.js";
import { announce, button, h, write } from "./dom.js";
import { count } from "./format.js";
import { Summaries } from "./summaries.js";

// A refresh stops after this many pages, or on the page that gives this many
// cards. Asking for more raises both.
const pagesAtFirst = 10;
const cardsAtFirst = 50;

// inbox keeps itself fresh for good, and calls counted with the number that wait.
export function inbox(counted) {
  const deck = new Deck({ link: true, changed: draw });
  const cache = new Summaries();
  const empty = h("p", { class: "empty" }, "Loading…");
  const unreadable = h("p", { class: "problem" });
  const more = button("Look in more threads", lookFurther, "more-rows");
  let reach = 1;
  let loaded = false;
  more.hidden = true;

  function lookFurther() {
    reach++;
    hurry();
  }

  function draw() {
    empty.hidden = deck.size > 0;
    if (loaded) write(empty, more.hidden ? "Nothing is waiting for you." : "Nothing is waiting in the threads checked so far.");
    counted(deck.waiting === 0 ? "" : `${deck.waiting}${more.hidden ? "" : "+"}`);
  }

  const hurry = poll(async () => {
    const found = new Map();
    let next;
    let cards = 0;
    for (let pages = 0; next !== "" && pages < reach * pagesAtFirst && cards < reach * cardsAtFirst; pages++) {
      const page = await cache.page("unfinished", next);
      for (const summary of page.summaries) {
        found.set(summary.id, summary);
        cards += summary.asks.length;
      }
      next = page.next;
    }
    // A thread that has left the list may only have moved to another page.
    const missing = deck.threads.filter((id) => !found.has(id)).map((id) => ({ id }));
    const all = [...found.values(), ...(await cache.read(missing))];
    cache.sweep();

    const failed = all.filter((summary) => summary.unreadable);
    write(unreadable, failed.length ? `${count(failed.length, "thread")} could not be read: ${failed[0].unreadable}` : "");
    more.hidden = next === "";
    const first = !loaded;
    loaded = true;
    const readable = all.filter((summary) => !summary.unreadable);
    const added = deck.sync(readable.sort((a, b) => new Date(a.updated) - new Date(b.updated)));
    if (added > 0 && !first) announce(`${count(added, "new request")}, at the end of the approvals.`);
  });

  const heading = h("div", { class: "heading" }, h("h1", { tabindex: -1 }, "Approvals"), deck.clearButton);
  return { element: h("section", { class: "narrow" }, heading, empty, deck.element, more, unreadable), hurry };
}
