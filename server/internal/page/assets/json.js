// JSON is handled as text. Parsing would round large numbers, reorder keys and
// drop repeated ones, and a reviewer must see exactly what will run.

import { invisible } from "./dom.js";

// tokens splits valid JSON. A pattern for strings would overflow the stack on a long one.
function tokens(json) {
  const all = [];
  const start = /["{}[\],:]|[^\s{}[\],:]+/g;
  for (let match; (match = start.exec(json)); ) {
    if (match[0] === '"') {
      let i = start.lastIndex;
      while (i < json.length && json[i] !== '"') i += json[i] === "\\" ? 2 : 1;
      start.lastIndex = i + 1;
    }
    all.push(json.slice(match.index, start.lastIndex));
  }
  return all;
}

// syntaxError returns why text is not JSON, or "".
export function syntaxError(text) {
  try {
    JSON.parse(text);
    return "";
  } catch (error) {
    return `This is not valid JSON: ${error.message}`;
  }
}

const escapeUnit = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;

// quote returns a JSON string in which every character can be seen.
export const quote = (text) => JSON.stringify(text).replace(invisible, (char) => char.split("").map(escapeUnit).join(""));

// stringOf returns the string that valid JSON holds, or undefined for any other value.
export const stringOf = (json) => (json.trimStart().startsWith('"') ? JSON.parse(json) : undefined);

// indent lays out valid JSON.
export function indent(json) {
  let out = "";
  let depth = 0;
  const newline = () => "\n" + "  ".repeat(Math.min(depth, 20));
  tokens(json).forEach((token, i, all) => {
    if (token === "{" || token === "[") {
      depth++;
      out += "}]".includes(all[i + 1]) ? token : token + newline();
    } else if (token === "}" || token === "]") {
      depth--;
      out += "{[".includes(all[i - 1]) ? token : newline() + token;
    } else if (token === ",") out += "," + newline();
    else if (token === ":") out += ": ";
    else out += token.startsWith('"') ? quote(JSON.parse(token)) : token;
  });
  return out;
}

// members returns the name and JSON of each member of an object, or undefined
// if json is anything else.
export function members(json) {
  if (syntaxError(json) || !json.trimStart().startsWith("{")) return undefined;
  const all = [];
  let depth = 0;
  let member = [];
  for (const token of tokens(json).slice(1)) {
    if (depth === 0 && (token === "," || token === "}")) {
      if (member.length > 0) all.push({ name: JSON.parse(member[0]), json: member.slice(2).join("") });
      member = [];
      continue;
    }
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") depth--;
    member.push(token);
  }
  return all;
}

// object is the inverse of members.
export const object = (all) => `{${all.map(({ name, json }) => `${quote(name)}:${json}`).join(",")}}`;
