// The boxes that forms are made of. Each editor has an element, a read function that returns
// its value or undefined if that is malformed, and a refuse function that shows what the
// server found wrong.

import { button, fill, h, newID } from "./dom.js";
import { indent, object, syntaxError } from "./json.js";
import { inWords } from "./mistakes.js";

// field labels an input. Check returns what is wrong with its value, or "".
function field(label, input, { hint, check = () => "" }) {
  const problem = h("p", { class: "problem", id: newID(), role: "alert" });
  input.id = newID();
  input.setAttribute("aria-describedby", problem.id);
  const refuse = (message) => {
    fill(problem, inWords(message));
    input.setAttribute("aria-invalid", message !== "");
    if (!message) return;
    input.closest("details")?.setAttribute("open", "");
    input.focus();
  };
  const read = () => {
    const message = check(input.value);
    refuse(message);
    return message ? undefined : input.value;
  };
  const element = h("div", { class: "field" }, h("label", { for: input.id }, label), hint && h("p", { class: "quiet small" }, hint), input, problem);
  return { element, input, read, refuse };
}

// With optional, an editor takes a blank box.
export function textEditor(label, value = "", { json = false, rows = 1, hint, optional = false } = {}) {
  const input = h("textarea", {
    class: json && "code",
    rows: Math.min(Math.max(rows, value.split("\n").length, Math.ceil(value.length / 70)), 14),
    spellcheck: "false",
    autocapitalize: "off",
  });
  input.value = value;
  const check = (text) => {
    if (!json || (optional && text.trim() === "")) return "";
    return text.trim() === "" ? "This is needed." : syntaxError(text);
  };
  return field(label, input, { hint, check });
}

// numberEditor reads a number as text, so that it keeps every digit.
export function numberEditor(label, value = "", { whole = false, hint, optional = false } = {}) {
  const input = h("input", { class: "code", spellcheck: "false", autocomplete: "off" });
  input.value = value;
  const shape = whole ? /^-?(0|[1-9]\d*)$/ : /^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$/;
  const advice = whole ? "Enter a whole number, such as 20." : "Enter a number, such as 20 or 20.5.";
  const check = (text) => (shape.test(text.trim()) || (optional && text.trim() === "") ? "" : advice);
  return field(label, input, { hint, check });
}

// choiceEditor takes pairs of a value and its label.
export function choiceEditor(label, choices, { hint, optional = false } = {}) {
  const input = h("select", {}, h("option", { value: "" }), choices.map(([value, text]) => h("option", { value }, text)));
  return field(label, input, { hint, check: (value) => (value || optional ? "" : "Choose one.") });
}

// objectEditor joins editors that have names and read JSON. One that reads "" is left out.
export function objectEditor(editors) {
  const problem = h("p", { class: "problem", role: "alert" });
  const element = h("div", { class: "fields" }, editors.map((editor) => editor.element), problem);

  // Both go backwards, so that the first mistake ends with the focus.
  function read() {
    fill(problem);
    const all = editors.toReversed().map((editor) => ({ name: editor.name, json: editor.read() }));
    if (all.some(({ json }) => json === undefined)) return undefined;
    return object(all.reverse().filter(({ json }) => json !== ""));
  }

  // The server gives a line for each mistake, such as "at /amount: got 0, want at least 1".
  function refuse(message) {
    let lines = message.split("\n");
    for (const editor of editors.toReversed()) {
      const at = `at /${editor.name}`;
      const own = lines.filter((line) => line.startsWith(`${at}: `) || line.startsWith(`${at}/`));
      editor.refuse(own.map((line) => line.replace(`${at}: `, "").replace(`${at}/`, "at /")).join("\n"));
      lines = lines.filter((line) => !own.includes(line));
    }
    fill(problem, inWords(lines.join("\n")));
  }

  return { element, read, refuse };
}

// orJSON adds a button that turns an editor into one box of JSON. Draft gives what that starts with.
export function orJSON(editor, label, draft = editor.read) {
  const element = h("div", {}, editor.element, button("Edit as JSON", merge, "link"));
  let active = editor;
  function merge() {
    const json = draft();
    if (json === undefined) return;
    active = textEditor(`${label} (JSON)`, indent(json), { json: true, rows: 3 });
    fill(element, active.element);
    active.input.focus();
  }
  return { element, read: () => active.read(), refuse: (message) => active.refuse(message) };
}
