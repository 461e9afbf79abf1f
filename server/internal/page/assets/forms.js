// The inputs of a card. Each editor has an element, a read function that returns
// its value or undefined if that is malformed, and a refuse function that shows
// what the server found wrong.

import { button, fill, h, invisible, newID } from "./dom.js";
import { indent, members, object, quote, stringOf, syntaxError } from "./json.js";

export function textEditor(label, value = "", { json = false, rows = 1 } = {}) {
  const problem = h("p", { class: "problem", id: newID(), role: "alert" });
  const input = h("textarea", {
    id: newID(),
    class: json && "code",
    rows: Math.min(Math.max(rows, value.split("\n").length, Math.ceil(value.length / 70)), 14),
    spellcheck: "false",
    autocapitalize: "off",
    "aria-describedby": problem.id,
  });
  input.value = value;
  const refuse = (message) => {
    fill(problem, message);
    input.setAttribute("aria-invalid", message !== "");
    if (message) input.focus();
  };
  const read = () => {
    const message = json ? syntaxError(input.value) : "";
    refuse(message);
    return message ? undefined : input.value;
  };
  return { element: h("div", { class: "field" }, h("label", { for: input.id }, label), input, problem), read, refuse };
}

// memberEditor edits a string as plain text, unless a text box would hide or
// change some of its characters.
function memberEditor({ name, json }) {
  const text = stringOf(json);
  if (text === undefined || text.search(invisible) >= 0) {
    const hint = /^["[{]/.test(json) && h("span", { class: "quiet" }, " (JSON)");
    return { name, ...textEditor([name, hint], indent(json), { json: true }) };
  }
  const editor = textEditor(name, text);
  return { name, ...editor, read: () => quote(editor.read()) };
}

// argsEditor has a box for each argument. To add or remove one, it turns into
// one box of JSON.
export function argsEditor(args) {
  const editors = (members(args) ?? []).map(memberEditor);
  const problem = h("p", { class: "problem", role: "alert" });
  const element = h("div", {}, editors.map((editor) => editor.element), problem, button("Edit as JSON", merge, "link"));
  let whole;

  function read() {
    if (whole) return whole.read();
    fill(problem);
    const all = editors.map((editor) => ({ name: editor.name, json: editor.read() }));
    return all.every((member) => member.json !== undefined) ? object(all) : undefined;
  }

  function merge() {
    const json = read();
    if (json === undefined) return;
    whole = textEditor("Arguments (JSON)", indent(json), { json: true, rows: 3 });
    fill(element, whole.element).querySelector("textarea").focus();
  }

  // The server gives a line for each mistake, such as "at /args/amount: got 0, want at least 1".
  function refuse(message) {
    let lines = message.split("\n").map((line) => line.replace(/^at \/args(: )?/, (_, end) => (end ? "" : "at ")));
    if (whole) return whole.refuse(lines.join("\n"));
    for (const editor of editors.toReversed()) {
      const exact = `at /${editor.name}: `;
      const own = lines.filter((line) => line.startsWith(exact) || line.startsWith(`at /${editor.name}/`));
      editor.refuse(own.map((line) => line.replace(exact, "")).join("\n"));
      lines = lines.filter((line) => !own.includes(line));
    }
    fill(problem, lines.join("\n"));
  }

  if (editors.length === 0) merge();
  return { element, read, refuse };
}
