// The view that finds threads. Rows change in place, and new ones wait for a click.

import { get, poll } from "./api.js";
import { arrange, button, h, write } from "./dom.js";
import { count, sentence, showStatus, threadLink, waitsOf, when } from "./format.js";
import { session } from "./session.js";
import { isDeleted, Summaries } from "./summaries.js";

const statuses = { "": "Any status", waiting: "Waiting or paused", running: "Running", sleeping: "Sleeping", failed: "Failed", stopped: "Stopped", done: "Done" };

// aboutThread says in a line what a thread is and whose.
export function aboutThread({ id, graph, owner, parent }) {
  return [graph, owner && `for ${owner}`, id, parent && `task of ${parent}`].filter(Boolean).join(" · ");
}

function row(id) {
  const [title, badge, time] = [h("span", { class: "title" }), h("span", {}), h("span", { class: "quiet time" })];
  const name = h("span", { class: "quiet name" });
  const wait = h("span", { class: "quiet wait" });
  const match = h("span", { class: "wait" });
  return {
    element: h("li", {}, h("a", { href: threadLink(id) }, title, badge, name, time, match, wait)),
    found: (passage = "") => write(match, passage),
    update(summary) {
      write(title, summary.title || id);
      write(name, aboutThread(summary));
      write(time, summary.updated ? when(summary.updated) : "");
      const [first = "", ...others] = summary.unreadable ? [sentence(summary.unreadable)] : waitsOf(summary);
      write(wait, others.length > 0 ? `${first}, and ${others.length} more` : first);
      showStatus(badge, summary);
    },
  };
}

// searchForm calls changed with what to look for.
function searchForm(changed) {
  const text = h("input", { type: "search", placeholder: "Text or id", "aria-label": "Text or id", maxlength: 256 });
  const options = Object.entries(statuses).map(([value, label]) => h("option", { value }, label));
  const status = h("select", { "aria-label": "Status", change: submit }, options);
  const owner = h("input", { type: "search", placeholder: "Owner", "aria-label": "Owner", maxlength: 256 });
  owner.hidden = session.role === "user"; // they see only their own
  for (const input of [text, owner]) input.addEventListener("input", (event) => input.value === "" && submit(event));
  function submit(event) {
    event.preventDefault();
    changed({ text: text.value.trim(), status: status.value, owner: owner.value.trim() });
  }
  return h("form", { class: "search", role: "search", submit }, text, owner, status, h("button", {}, "Search"));
}

export function threadList() {
  const cache = new Summaries();
  const heading = h("h1", { tabindex: -1 }, "Threads");
  const list = h("ul", { class: "rows" });
  const empty = h("p", { class: "empty" }, "Loading…");
  const reach = h("p", { class: "quiet small reach", role: "status" });
  const fresh = button("Show new threads", showNew, "link covered");
  const more = button("Show older threads", () => ask("more"), "more-rows");
  let filter = { text: "", status: "", owner: "" };
  let rows = new Map();
  let next = "";
  let searched = 0;
  let request = { kind: "anew" }; // what the user has asked for and not yet got
  let hurry;
  more.hidden = true;

  function ask(kind) {
    request = { kind };
    hurry();
  }

  function showNew() {
    heading.focus();
    ask("anew");
  }

  // A search for a text reads threads, so it is made only when the user asks.
  async function refresh() {
    const serving = request ?? (rows.size === 0 && !filter.text ? { kind: "anew" } : undefined);
    const asked = request;
    const after = serving?.kind === "more" ? next : "";
    const page = serving || !filter.text ? await get("threads", { ...filter, after }) : { threads: [] };
    const ids = [...(serving?.kind === "anew" ? [] : rows.keys()), ...(serving ? page.threads.map(({ id }) => id) : [])];
    const versions = new Map(page.threads.map(({ id, version }) => [id, version]));
    const summaries = await cache.read([...new Set(ids)].map((id) => ({ id, version: versions.get(id) })));
    cache.sweep();
    if (request !== asked) return; // it is for a search that has been replaced

    rows = new Map(summaries.filter((summary) => !isDeleted(summary)).map(({ id }) => [id, rows.get(id) ?? row(id)]));
    for (const summary of summaries) rows.get(summary.id)?.update(summary);
    arrange(list, [...rows.values()].map(({ element }) => element));
    if (serving) {
      for (const { id, match } of page.threads) rows.get(id)?.found(match);
      searched = (after ? searched : 0) + page.searched;
      next = page.next;
      request = undefined;
    }
    const known = page.threads.findLastIndex(({ id }) => rows.has(id));
    draw(page.threads.filter(({ id }, i) => !rows.has(id) && (known < 0 || i < known)).length);
  }

  function draw(unseen) {
    write(fresh, `Show ${count(unseen, "new thread")}`);
    fresh.classList.toggle("covered", unseen === 0);
    write(empty, Object.values(filter).some(Boolean) ? "No thread matches." : "There are no threads yet.");
    empty.hidden = rows.size > 0;
    write(reach, filter.text && next ? `Looked in the newest ${count(searched, "thread")}.` : "");
    write(more, filter.text ? "Look in older threads" : "Show older threads");
    more.hidden = next === "";
  }

  const form = searchForm((chosen) => {
    filter = chosen;
    ask("anew");
  });
  return {
    name: "Threads",
    element: h("section", { class: "narrow" }, h("div", { class: "heading" }, heading, fresh), form, empty, list, reach, more),
    enter(signal) {
      hurry = poll(refresh, signal);
    },
  };
}
