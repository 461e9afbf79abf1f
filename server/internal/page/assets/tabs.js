// The tabs of a thread that only read. Each has an element, a wanted function that says
// what to ask the server for while it is on screen, and an update function.

import { showDecision } from "./decision.js";
import { arrange, button, h, prose, redraw, write } from "./dom.js";
import { count, size } from "./format.js";
import { showStored, showValue } from "./value.js";

const nothing = (text) => h("p", { class: "empty" }, text);

export function stateTab() {
  const element = h("div", { class: "stack" });
  const none = nothing("No other channel has been written.");
  const panels = new Map();

  function panelOf(channel) {
    if (!panels.has(channel.name)) panels.set(channel.name, h("section", { class: "panel" }));
    redraw(panels.get(channel.name), channel, () => [h("h2", {}, h("code", {}, channel.name)), showStored(channel)]);
    return panels.get(channel.name);
  }

  return {
    element,
    wanted: () => ({ state: true }),
    update: ({ channels }) => channels && arrange(element, channels.length > 0 ? channels.map(panelOf) : [none]),
  };
}

function showFile(file) {
  if (!file) return nothing("Choose a file.");
  const sent = new TextEncoder().encode(file.text).length;
  return h(
    "section",
    { class: "panel" },
    h("h2", {}, h("code", {}, file.path), " ", h("span", { class: "quiet small" }, size(file.size))),
    file.binary ? h("p", { class: "quiet" }, "This file is not text, and is not shown.") : h("div", { class: "text code" }, prose(file.text)),
    !file.binary && sent < file.size && h("p", { class: "quiet small" }, `${size(file.size - sent)} more is not shown.`),
  );
}

export function filesTab(refresh) {
  const list = h("div", { class: "picks scrolls", role: "radiogroup", "aria-label": "Files" });
  const rest = h("p", { class: "quiet small" });
  const content = h("div", {});
  const rows = new Map();
  let open = "";

  function rowOf({ path }) {
    const change = () => {
      open = path;
      refresh();
    };
    if (!rows.has(path)) rows.set(path, h("label", {}, h("input", { type: "radio", name: "file", checked: path === open, change }), h("code", {}, path)));
    return rows.get(path);
  }

  function update({ files, file_count: total }) {
    if (!files) return;
    if (!open && files.length > 0) {
      open = files[0].path;
      refresh();
    }
    arrange(list, files.map(rowOf));
    write(rest, total > files.length ? `${count(total - files.length, "more file")} not listed` : "");
    const file = files.find(({ text, binary }) => binary || text !== undefined);
    redraw(content, file, () => showFile(file));
  }

  return { element: h("div", { class: "files" }, h("div", {}, list, rest), content), wanted: () => ({ files: true, file: open }), update };
}

const sequels = { started: "It was started, and has no result.", finished: "It ran." };

function showRecord(decision) {
  const { asker, subject, shown, answer, stage } = decision;
  return h(
    "section",
    { class: "panel" },
    h("h2", {}, h("bdi", {}, asker), " · ", h("code", {}, subject)),
    !["", "null", "{}"].includes(shown ?? "") && h("div", { class: "subject" }, showValue(shown)),
    showDecision(decision),
    answer && h("div", { class: "subject" }, showValue(answer)),
    sequels[stage] && h("p", { class: "quiet" }, sequels[stage]),
  );
}

export function decisionsTab(refresh) {
  const pageSize = 50;
  const list = h("div", { class: "stack record" });
  const more = button("Show earlier decisions", showEarlier, "more-rows");
  let limit = pageSize;
  more.hidden = true;

  function showEarlier() {
    limit += pageSize;
    refresh();
  }

  function update({ record, record_has_more: hasMore }) {
    if (!record) return;
    redraw(list, record, () => (record.length > 0 ? record.toReversed().map(showRecord) : nothing("This thread has asked no one anything.")));
    more.hidden = !hasMore;
  }

  return { element: h("div", {}, list, more), wanted: () => ({ decisions: limit }), update };
}
