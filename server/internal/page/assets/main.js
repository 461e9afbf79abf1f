// The fragment of the URL picks the view: "#threads", "#new", "#thread=ID", or approvals.
//
// A view has a name, an element, and an enter function that keeps it fresh until a signal
// aborts. Views outlive their turn on screen, and so does what was typed in them.

import { hasToken, poll, signOut } from "./api.js";
import { button, fill, h, write } from "./dom.js";
import { inbox } from "./inbox.js";
import { restorePlace, savePlace } from "./scroll.js";
import { loadSession, session } from "./session.js";
import { startView } from "./start.js";
import { threadView } from "./thread.js";
import { threadList } from "./threads.js";

const keptThreads = 20; // besides those with something unsent

const main = document.querySelector("main");
const threads = new Map(); // of views, the least recently seen first
let views;
let current;
let waiting = 0;
let leave = new AbortController();

function setTitle() {
  document.title = `${waiting > 0 ? `(${waiting}) ` : ""}${current?.name ?? "Approvals"} · deepgraph`;
}

function showCount(count) {
  waiting = count;
  write(document.getElementById("count"), count > 0 ? String(count) : "");
  setTitle();
}

function showCaller() {
  const who = session.name && h("span", { class: "who" }, h("bdi", {}, session.name), h("span", { class: "quiet" }, ` · ${session.role}`));
  fill(document.getElementById("caller"), who, hasToken() && button("Sign out", signOut, "link"));
}

const hasUnsent = (view) => [...view.fields()].some((input) => input.value !== "");

function viewOfThread(id) {
  const view = threads.get(id) ?? threadView(id);
  threads.delete(id);
  for (const [old, kept] of [...threads].slice(0, -keptThreads)) {
    if (!hasUnsent(kept)) threads.delete(old);
  }
  threads.set(id, view);
  return view;
}

// route reports whether it has shown another view.
function route() {
  const place = new URLSearchParams(location.hash.slice(1));
  const key = Object.keys(views).find((name) => place.has(name)) ?? "approvals";
  const view = place.has("thread") ? viewOfThread(place.get("thread")) : views[key];
  const moved = view !== current;
  if (moved) {
    leave.abort();
    leave = new AbortController();
    current = view;
    main.replaceChildren(view.element);
    view.enter(leave.signal);
  }
  view.show?.(place.get("tab"));
  const link = place.has("thread") ? "#threads" : `#${key}`;
  for (const a of document.querySelectorAll(".top nav a")) a.ariaCurrent = a.hash === link ? "page" : null;
  setTitle();
  return moved;
}

function begin() {
  showCaller();
  views = { approvals: inbox(showCount), threads: threadList(), new: startView() };
  addEventListener("hashchange", () => {
    savePlace();
    if (route()) main.querySelector("h1").focus({ preventScroll: true });
    restorePlace();
  });
  route();
  restorePlace();
}

const loading = new AbortController();
poll(async () => {
  await loadSession();
  loading.abort();
  begin();
}, loading.signal);
