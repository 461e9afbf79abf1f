// The view of recent threads. Rows change in place, and new ones wait for a click.

import { poll } from "./api.js";
import { arrange, button, h, write } from "./dom.js";
import { count, showStatus, threadLink, waitsOf, when } from "./format.js";
import { Summaries } from "./summaries.js";

function row(id) {
  const [title, badge, time] = [h("span", { class: "title" }), h("span", {}), h("span", { class: "quiet time" })];
  const name = h("span", { class: "quiet name" });
  const wait = h("span", { class: "quiet wait" });
  return {
    element: h("li", {}, h("a", { href: threadLink(id) }, title, badge, name, time, wait)),
    update(summary) {
      write(title, summary.title || id);
      write(name, [summary.graph, id, summary.parent && `task of ${summary.parent}`].filter(Boolean).join(" · "));
      write(time, summary.updated ? when(summary.updated) : "");
      const [first = "", ...others] = waitsOf(summary);
      write(wait, others.length > 0 ? `${first}, and ${others.length} more` : first);
      showStatus(badge, summary);
    },
  };
}

export function threadList(signal) {
  const cache = new Summaries();
  const heading = h("h1", { tabindex: -1 }, "Threads");
  const list = h("ul", { class: "rows" });
  const empty = h("p", { class: "empty" }, "Loading…");
  const fresh = button("Show new threads", () => reload(0), "link covered");
  const more = button("Show older threads", () => reload(1), "more-rows");
  let rows = new Map();
  let pages = 1;
  let asked = 0; // counts the user's requests to rearrange
  let served = 0;
  more.hidden = true;

  function reload(morePages) {
    if (morePages === 0) heading.focus();
    pages += morePages;
    asked++;
    hurry();
  }

  const hurry = poll(async () => {
    const serving = asked;
    const summaries = [];
    let next;
    for (let i = 0; i < pages && next !== ""; i++) {
      const page = await cache.page("recent", next);
      summaries.push(...page.summaries);
      next = page.next;
    }
    cache.sweep();

    if (serving > served || rows.size === 0) {
      rows = new Map(summaries.map(({ id }) => [id, rows.get(id) ?? row(id)]));
      arrange(list, [...rows.values()].map(({ element }) => element));
      served = serving;
    }
    for (const summary of summaries) rows.get(summary.id)?.update(summary);
    const unseen = summaries.filter(({ id }) => !rows.has(id)).length;
    write(fresh, `Show ${count(unseen, "new thread")}`);
    fresh.classList.toggle("covered", unseen === 0);
    write(empty, "There are no threads yet.");
    empty.hidden = rows.size > 0;
    more.hidden = next === "";
  }, signal);

  return h("section", { class: "narrow" }, h("div", { class: "heading" }, heading, fresh), empty, list, more);
}
