// Arguments and other values, laid out for reading.

import { button, fill, h } from "./dom.js";
import { count, size } from "./format.js";
import { indent, members, stringOf, syntaxError } from "./json.js";

const maxLines = 24;
const maxChars = 2400;

// expandable shows the start of something long. A button says that there is
// more, which a scrolling box would let a reviewer miss.
function expandable(body, start, label, whole) {
  const more = button(label, expand, "link more");
  function expand() {
    fill(body, whole()).tabIndex = -1;
    body.focus({ preventScroll: true });
    more.remove();
  }
  return [fill(body, start), more];
}

// longText shows text, passed through show.
export function longText(text, kind, show = (s) => s) {
  const body = h("div", { class: `text ${kind}` });
  const start = text.slice(0, maxChars).split("\n", maxLines).join("\n");
  if (start.length >= text.length - 1) return fill(body, show(text));
  return expandable(body, show(start), `Show ${count(text.length - start.length, "more character")}`, () => show(text));
}

export function showDiff(lines) {
  const row = ([sign, line]) => {
    const [tag, name] = { "-": ["del", "Removed: "], "+": ["ins", "Added: "], " ": ["div", ""] }[sign];
    return h(tag, {}, name && h("span", { class: "unseen" }, name), line);
  };
  const body = h("div", { class: "diff" });
  if (lines.length <= 2 * maxLines) return fill(body, lines.map(row));
  const label = `Show ${count(lines.length - maxLines, "more line")}`;
  return expandable(body, lines.slice(0, maxLines).map(row), label, () => lines.map(row));
}

function showPlain(json) {
  const text = stringOf(json);
  // Quotes tell these from nothing at all, and from a number or a boolean.
  if (text === undefined || text.trim() === "" || /^(true|false|null|-?[\d.]+)$/.test(text)) {
    return longText(indent(json), "code");
  }
  return longText(text, "");
}

// showValue shows JSON, or what a model wrote in the place of JSON. An object
// becomes a list, in which the two sides of a file edit become the diff that
// the server made of them.
export function showValue(json, diff) {
  const all = members(json);
  if (!all) return syntaxError(json) ? longText(json, "code") : showPlain(json);
  if (all.length === 0) return h("p", { class: "quiet" }, "No arguments");

  const only = (name) => {
    const found = all.filter((member) => member.name === name && stringOf(member.json) !== undefined);
    return found.length === 1 ? found[0] : undefined;
  };
  const [path, content, before, after] = ["file_path", "content", "old_string", "new_string"].map(only);
  const row = (name, value, kind = false) => h("div", { class: kind }, h("dt", {}, name), h("dd", {}, value));
  const rows = all.map((member) => {
    const isEdit = diff && before && after;
    if (isEdit && member === before) return row("change", showDiff(diff), "wide");
    if (isEdit && member === after) return null;
    if (path && member === content) return row(member.name, longText(stringOf(member.json), "code file"), "wide");
    return row(member.name, showPlain(member.json));
  });
  return h("dl", { class: "values" }, rows);
}

// showStored shows a value of a thread's state, of which the server may have sent only the start.
export function showStored({ json, cut }) {
  if (cut) return [longText(json, "code"), h("p", { class: "quiet small" }, `${size(cut)} more is not shown.`)];
  return json === "{}" ? longText(json, "code") : showValue(json);
}
