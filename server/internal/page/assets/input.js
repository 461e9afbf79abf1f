// The form that gives a graph input: a message, values for its channels, and a run's context.

import { Refusal } from "./api.js";
import { button, fill, h } from "./dom.js";
import { schemaEditor } from "./fields.js";
import { sentence } from "./format.js";
import { textEditor } from "./forms.js";

const hasKeyboard = matchMedia("(pointer: fine)");

export class InputForm {
  element = h("div", { class: "input" });
  buttons = h("div", { class: "buttons" }); // its owner fills this
  message;
  #values;
  #context;
  #valuesBox = h("div", {});
  #problem = h("p", { class: "problem", role: "alert" });
  #schema;
  #send;
  #sending = false;

  // Send is given {text, values, context}, and throws if that is refused. Without context the
  // form has no box for one, and with mayBeEmpty an agent need not be given anything.
  constructor(graph, send, { message = graph.chat, context = true, mayBeEmpty = !graph.chat } = {}) {
    const { messages, ...others } = graph.input.properties ?? {};
    this.#schema = { type: "object", properties: graph.chat ? others : graph.input.properties };
    this.#send = send;
    this.mayBeEmpty = mayBeEmpty;
    this.#drawValues();
    if (context) this.#context = textEditor("Context (JSON)", "", { json: true, optional: true, hint: "Every node and tool of the run can read it." });
    if (message) {
      this.message = textEditor("Message", "", { rows: 2 });
      this.message.input.spellcheck = true;
      this.message.input.autocapitalize = "sentences";
      this.message.input.addEventListener("keydown", (event) => this.#sendOnEnter(event));
    }
    const tucked = [graph.chat && this.#values && this.#valuesBox, this.#context?.element].filter(Boolean);
    const more = tucked.length > 0 && h("details", { class: "more-input" }, h("summary", {}, graph.chat ? "More input" : "Context"), tucked);
    fill(this.element, this.message?.element, !graph.chat && this.#valuesBox, this.#problem, h("div", { class: "finish" }, this.buttons, more));
  }

  set context(json) {
    this.#context.input.value = json;
  }

  // button returns one that sends the input, together with extra.
  button(label, kind, extra) {
    return button(label, () => this.submit(extra), kind);
  }

  async submit(extra) {
    const input = { text: this.message?.read() ?? "", context: this.#context ? this.#context.read() : "", values: this.#values ? this.#values.read() : "{}" };
    if (this.#sending || Object.values(input).includes(undefined)) return;
    fill(this.#problem);
    if (input.values === "{}") input.values = "";
    if (!this.mayBeEmpty && input.text.trim() === "" && input.values === "") {
      this.message.refuse("Write a message first.");
      return;
    }
    this.#sending = true;
    try {
      await this.#send({ ...input, context: input.context.trim(), ...extra });
      this.#clear(input);
    } catch (error) {
      if (error.status === 422 && input.values && error.message.startsWith("at /")) this.#values.refuse(error.message);
      else fill(this.#problem, error instanceof Refusal ? sentence(error.message) : "The server cannot be reached. Send it again: it counts only once.");
    } finally {
      this.#sending = false;
    }
  }

  // clear keeps the context for the next run, and whatever was typed since the input left.
  #clear({ text, values }) {
    const box = this.message?.input;
    if (box?.value.startsWith(text)) box.value = box.value.slice(text.length);
    if (values) this.#drawValues();
  }

  #drawValues() {
    if (Object.keys(this.#schema.properties ?? {}).length === 0) return;
    this.#values = schemaEditor("Values", this.#schema);
    fill(this.#valuesBox, this.#values.element);
  }

  #sendOnEnter(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || !hasKeyboard.matches) return;
    event.preventDefault();
    this.submit();
  }
}
