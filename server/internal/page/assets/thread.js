// The view of one thread: its tabs, and beside them all that waits. The cards come before
// everything that can grow, so that nothing pushes them about.

import { poll, post } from "./api.js";
import { chatTab } from "./chat.js";
import { Composer } from "./composer.js";
import { controls } from "./controls.js";
import { Deck } from "./deck.js";
import { announce, arrange, fill, h, write } from "./dom.js";
import { Explorer } from "./explorer.js";
import { factPanels } from "./facts.js";
import { count, sentence, showStatus, threadLink } from "./format.js";
import { Live } from "./live.js";
import { describeGraph } from "./session.js";
import { decisionsTab, filesTab, stateTab } from "./tabs.js";
import { aboutThread } from "./threads.js";
import { waitsPanel } from "./waits.js";

const isStacked = matchMedia("(max-width: 60rem)"); // the cards are then above the tabs

// tabsOf returns the label of each tab that suits a thread, by key. The first is the default.
function tabsOf(thread, graph) {
  const chat = graph ? graph.chat : Boolean(thread.title);
  return {
    ...(chat && { chat: "Conversation" }),
    graph: "Graph",
    ...(!chat && thread.children.length > 0 && thread.usage.calls > 0 && { chat: "Transcripts" }),
    state: "State",
    ...(thread.file_count > 0 && { files: "Files" }),
    decisions: "Decisions",
    ...(!chat && graph && thread.rights.work && { input: "New run" }),
  };
}

export function threadView(id) {
  let thread;
  let graph;
  let read = ""; // the parts that thread holds
  let asked = null; // the tab that the URL names
  let active = "chat";
  let live;
  let frame;
  let hurry;
  const refresh = () => hurry();

  const title = h("h1", { tabindex: -1 }, "Thread");
  const badge = h("span", { class: "badge" }, "Loading");
  const about = h("span", { class: "quiet name" }, id);
  const error = h("p", { class: "problem failure" });
  const nav = h("nav", { "aria-label": "Parts of the thread" });
  const links = new Map();
  const pane = h("div", { class: "pane" });
  const deck = new Deck();
  const control = controls(id, refresh);
  const panels = [waitsPanel(id, refresh), ...factPanels()];
  const composer = new Composer(id, { sent, changed: refresh, seek: () => deck.showWaiting() });
  const footers = { chat: h("div", { class: "footer" }), input: h("div", { class: "panel footer" }) };
  const tabs = {
    chat: chatTab(refresh, footers.chat),
    graph: new Explorer(id, refresh),
    state: stateTab(),
    files: filesTab(refresh),
    decisions: decisionsTab(refresh),
    input: { element: footers.input, wanted: () => ({}), update() {} },
  };

  function sent() {
    deck.clear();
    if (active === "chat") tabs.chat.showEnd();
    else location.hash = threadLink(id, "graph");
    refresh();
  }

  function linkTo(key, label) {
    if (!links.has(key)) links.set(key, h("a", { href: threadLink(id, key) }));
    const link = links.get(key);
    write(link, label);
    link.ariaCurrent = key === active ? "page" : null;
    return link;
  }

  function drawTab() {
    frame = undefined;
    if (thread) tabs[active].update(thread, { graph, drafts: live.drafts, keep: isStacked.matches && deck.waiting > 0 });
  }

  function draw() {
    const labels = tabsOf(thread, graph);
    const before = active;
    active = Object.hasOwn(labels, asked) ? asked : Object.keys(labels)[0];
    if (active !== before) refresh();
    arrange(nav, Object.entries(labels).map(([key, label]) => linkTo(key, label)));
    arrange(pane, [tabs[active].element]);
    arrange(labels.chat === "Conversation" ? footers.chat : footers.input, [composer.queued, composer.element]);
    write(title, thread.title || thread.graph || "Thread");
    write(about, aboutThread(thread));
    write(error, thread.error ? sentence(thread.error) : "");
    showStatus(badge, thread);
    for (const part of [control, composer, ...panels]) part.update(thread, graph);
    composer.pointTo(isStacked.matches || deck.size > deck.waiting ? deck.waiting : 0);
    drawTab();
  }

  // showMissing leaves nothing of a thread that has been deleted.
  function showMissing(message) {
    const existed = Boolean(thread) || badge.classList.contains("deleted");
    thread = undefined;
    read = "";
    live.follow("");
    deck.sync([{ id, version: "", asks: [] }]);
    control.update({ rights: {} });
    for (const panel of panels) panel.element.hidden = true;
    write(title, "Thread");
    write(error, "");
    showStatus(badge, existed ? { status: "deleted" } : {});
    fill(nav);
    fill(pane, h("p", { class: "empty" }, existed ? "This thread has been deleted." : sentence(message)));
  }

  async function load(signal, isFirst) {
    const finished = live.finished();
    const parts = tabs[active].wanted();
    const wanted = JSON.stringify(parts);
    let latest;
    try {
      latest = await post("thread", { thread: id, ...parts, version: wanted === read ? thread.version : "" });
    } catch (refusal) {
      if (refusal.status !== 404 && refusal.status !== 422) throw refusal;
      showMissing(refusal.message);
      return;
    }
    const described = latest.unchanged ? graph : await describeGraph(latest.graph ?? "", isFirst);
    if (signal.aborted) return;
    const isNew = !thread;
    if (!latest.unchanged) [thread, graph, read] = [latest, described, wanted];
    const added = deck.sync([thread]);
    if (added > 0 && !isNew) announce(`${count(added, "new request")} in this thread.`);
    for (const draft of finished) live.drafts.delete(draft);
    live.follow(thread.run ?? "");
    draw();
  }

  const element = h(
    "section",
    { class: "thread" },
    h(
      "header",
      {},
      h("div", { class: "headline" }, title, h("span", { role: "status" }, badge), h("span", { class: "actions" }, deck.clearButton, control.element)),
      h("div", { class: "tabs" }, nav, about),
    ),
    h("div", { class: "side scrolls" }, h("div", { class: "urgent" }, deck.element, error), h("div", { class: "stack facts" }, panels.map((panel) => panel.element))),
    pane,
  );

  return {
    name: "Thread",
    element,
    fields: () => [element, ...Object.values(tabs).map((tab) => tab.element)].flatMap((part) => [...part.querySelectorAll("textarea:read-write")]),
    enter(signal) {
      let loads = 0;
      live = new Live(id, signal, { token: () => active === "chat" && (frame ??= requestAnimationFrame(drawTab)), saved: refresh });
      hurry = poll(() => load(signal, loads++ === 0), signal);
    },
    show(tab) {
      asked = tab;
      if (thread) draw();
      else if (Object.hasOwn(tabs, tab)) active = tab;
    },
  };
}
