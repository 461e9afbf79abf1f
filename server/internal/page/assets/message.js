// One message, without its calls.

import { h, prose } from "./dom.js";
import { count } from "./format.js";
import { longText } from "./value.js";

const speakers = { user: "User", assistant: "Assistant", system: "System", tool: "Tool result" };

// An image is never loaded: its address could tell someone that it was looked at.
export function showAttachments({ images, notes = [] }) {
  return [
    images > 0 && h("p", { class: "quiet" }, `${count(images, "image")}, not shown`),
    notes.map((note) => [h("p", { class: "speaker" }, "Note to the model"), longText(note, "quiet", prose)]),
  ];
}

export function showMessage(message, speaker = speakers[message.role] ?? message.role) {
  const { role, text, reasoning } = message;
  return h(
    "div",
    { class: role === "user" ? "message user" : "message" },
    h("p", { class: "speaker" }, speaker),
    reasoning && h("details", {}, h("summary", {}, "Reasoning"), longText(reasoning, "quiet", prose)),
    text && (role === "assistant" ? h("div", { class: "text" }, prose(text)) : longText(text, "", prose)),
    showAttachments(message),
  );
}
