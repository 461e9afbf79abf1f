// The fragment of the URL picks the view: "#threads", "#thread=ID", or approvals.

import { write } from "./dom.js";
import { inbox } from "./inbox.js";
import { threadView } from "./thread.js";
import { threadList } from "./threads.js";

const main = document.querySelector("main");
let name = "";
let waiting = "";
let leave = new AbortController();

function setTitle() {
  document.title = `${waiting && `(${waiting}) `}${name} · deepgraph`;
}

// The approvals outlive the other views, and so does what was typed in them.
const approvals = inbox((count) => {
  waiting = count;
  write(document.getElementById("count"), count);
  setTitle();
});

function route() {
  leave.abort();
  leave = new AbortController();
  const place = new URLSearchParams(location.hash.slice(1));
  let view;
  if (place.has("thread")) [name, view] = ["Thread", threadView(place.get("thread"), leave.signal)];
  else if (place.has("threads")) [name, view] = ["Threads", threadList(leave.signal)];
  else {
    [name, view] = ["Approvals", approvals.element];
    approvals.hurry();
  }
  main.replaceChildren(view);
  document.getElementById("to-inbox").ariaCurrent = name === "Approvals" ? "page" : null;
  document.getElementById("to-threads").ariaCurrent = name === "Threads" ? "page" : null;
  setTitle();
}

addEventListener("hashchange", () => {
  route();
  scrollTo(0, 0);
  main.querySelector("h1").focus();
});
route();
