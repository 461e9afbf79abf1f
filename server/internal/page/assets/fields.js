// Editors that read JSON, made from a call's arguments or from a JSON Schema.

import { h, invisible } from "./dom.js";
import { choiceEditor, numberEditor, objectEditor, orJSON, textEditor } from "./forms.js";
import { indent, members, quote, stringOf } from "./json.js";
import { longText } from "./value.js";

const maxDepth = 3; // of objects that get a box for each property

// reading returns an editor that passes what it reads through convert.
function reading(editor, convert) {
  const read = () => {
    const value = editor.read();
    return value === undefined ? undefined : convert(value);
  };
  return { ...editor, read };
}

const asJSON = (label) => [label, h("span", { class: "quiet" }, " (JSON)")];

// memberEditor edits a string as plain text, unless a text box would hide or
// change some of its characters.
function memberEditor({ name, json }) {
  const text = stringOf(json);
  if (/^[-\d]/.test(json)) return reading(numberEditor(name, json), (number) => number.trim());
  if (text !== undefined && text.search(invisible) < 0) return reading(textEditor(name, text), quote);
  return textEditor(/^["[{]/.test(json) ? asJSON(name) : name, indent(json), { json: true });
}

// argsEditor has a box for each argument. To add or remove one, it turns into one box of JSON.
export function argsEditor(args) {
  const editors = (members(args) ?? []).map((member) => ({ ...memberEditor(member), name: member.name }));
  const editor = editors.length > 0 ? orJSON(objectEditor(editors), "Arguments") : textEditor("Arguments (JSON)", indent(args), { json: true, rows: 3 });
  const inArgs = (message) => message.replace(/^at \/args(: )?/gm, (_, end) => (end ? "" : "at "));
  return { ...editor, refuse: (message) => editor.refuse(inArgs(message)) };
}

// typeOf returns the one type that a schema allows besides null, or undefined.
function typeOf(schema) {
  const types = [schema?.type ?? []].flat().filter((type) => type !== "null");
  return types.length === 1 ? types[0] : undefined;
}

const hasFields = (schema) => typeOf(schema) === "object" && Object.keys(schema.properties ?? {}).length > 0;

function propertiesEditor(schema, depth) {
  const editors = Object.entries(schema.properties).map(([name, property]) => {
    const optional = !schema.required?.includes(name);
    return { ...valueEditor(name, property, depth + 1, optional), name };
  });
  return objectEditor(editors);
}

// valueEditor reads "" for an optional value that is left blank.
function valueEditor(label, schema, depth, optional) {
  const options = { hint: schema.description, optional };
  const type = typeOf(schema);
  const orBlank = (convert) => (text) => (optional && text.trim() === "" ? "" : convert(text));
  if (schema.enum) return choiceEditor(label, schema.enum.map((value) => [JSON.stringify(value), String(value)]), options);
  if (type === "boolean") return choiceEditor(label, [["true", "Yes"], ["false", "No"]], options);
  if (type === "string") return reading(textEditor(label, "", { ...options, rows: depth === 0 ? 2 : 1 }), orBlank(quote));
  if (type === "number" || type === "integer") return reading(numberEditor(label, "", { ...options, whole: type === "integer" }), (text) => text.trim());
  if (type === "array" && typeOf(schema.items) === "string") {
    const editor = textEditor([label, h("span", { class: "quiet" }, " (one on each line)")], "", { ...options, rows: 2 });
    return reading(editor, orBlank((text) => `[${text.split("\n").filter((line) => line.trim()).map(quote)}]`));
  }
  if (hasFields(schema) && depth < maxDepth) return groupEditor(label, schema, depth, optional);

  const editor = reading(textEditor(asJSON(label), "", { ...options, json: true, rows: 2 }), (text) => text.trim());
  if (Object.keys(schema).length > 0) {
    editor.element.append(h("details", {}, h("summary", {}, "Schema"), longText(indent(JSON.stringify(schema)), "code")));
  }
  return editor;
}

function groupEditor(label, schema, depth, optional) {
  const editor = propertiesEditor(schema, depth);
  const element = h("fieldset", { class: "field" }, h("legend", {}, label), editor.element);
  const read = () => {
    if (!optional || !isBlank(element)) return editor.read();
    editor.refuse("");
    return "";
  };
  return { ...editor, element, read };
}

const isBlank = (element) => [...element.querySelectorAll("textarea, input, select")].every((input) => input.value.trim() === "");

// schemaEditor has a box for each property of an object, and otherwise one for the whole value.
export function schemaEditor(label, schema) {
  if (!hasFields(schema)) return valueEditor(label, schema, 0, false);
  const editor = propertiesEditor(schema, 0);
  return orJSON(editor, label, () => (isBlank(editor.element) ? "{}" : editor.read()));
}
