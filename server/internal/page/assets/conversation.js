// A conversation shows the messages of one run, with each child run folded under
// the call that started it. Drawing again touches only what has changed.

import { callView } from "./call.js";
import { arrange, button, fill, h, prose, write } from "./dom.js";
import { showMessage } from "./message.js";

const pageSize = 100; // messages
const maxOthers = 50; // child runs that belong to no call

const parentOf = (namespace) => namespace.slice(0, Math.max(namespace.lastIndexOf("|"), 0));

export class Conversation {
  element = h("div", { class: "conversation" });
  #namespace;
  #speakers;
  #refresh;
  #limit = pageSize;
  #views = new Map(); // what is drawn, by key
  #folds = new Map(); // by namespace
  #loading = h("p", { class: "quiet" }, "Loading…");
  #none = h("p", { class: "quiet" }, "No messages.");
  #earlier = button("Show earlier messages", () => this.#showEarlier(), "link");

  // Speakers names the user and the assistant. Refresh asks for the thread to be read again.
  constructor(namespace, speakers, refresh) {
    this.#namespace = namespace;
    this.#speakers = speakers;
    this.#refresh = refresh;
  }

  // wanted returns how many messages to read of each run that is unfolded.
  wanted() {
    const open = [...this.#folds.values()].filter((fold) => fold.element.open);
    return Object.assign({ [this.#namespace]: this.#limit }, ...open.map((fold) => fold.conversation.wanted()));
  }

  #showEarlier() {
    this.#limit += pageSize;
    this.#refresh();
  }

  draw(thread, drafts) {
    const saved = thread.conversations[this.#namespace];
    if (!saved) {
      if (this.#views.size === 0) arrange(this.element, [this.#loading]);
      return;
    }
    const { messages, earlier } = saved;
    const before = this.#views;
    this.#views = new Map();
    const view = (key, source, make) => {
      const old = before.get(key);
      const same = old && (old.source === source || JSON.stringify(old.source) === JSON.stringify(source));
      this.#views.set(key, { ...(same ? old : make()), source });
      return this.#views.get(key);
    };

    const children = thread.children.filter((child) => parentOf(child.namespace) === this.#namespace);
    const newest = new Map(children.map((child) => [child.key, child]));
    const results = new Map(messages.filter((m) => m.role === "tool").map((m) => [m.call_id, m]));
    const called = new Set(messages.flatMap((m) => m.calls ?? []).map((call) => call.id));

    const nodes = earlier > 0 ? [this.#earlier] : [];
    write(this.#earlier, `Show earlier messages (${earlier.toLocaleString("en")})`);
    for (const message of messages) {
      if (message.role === "tool" && called.has(message.call_id)) continue;
      nodes.push(view(`message ${message.id}`, { ...message, calls: null }, () => this.#message(message)).element);
      for (const call of message.calls ?? []) {
        const child = newest.get(call.id);
        const { element, update } = view(`call ${message.id} ${call.id}`, call.id, callView);
        update(call, results.get(call.id), child && this.#fold(child, thread, drafts));
        nodes.push(element);
      }
    }
    // Subgraphs belong to no call. A child of the tools node does, even if that is not shown.
    const ofCall = ({ key, namespace }) => called.has(key) || (earlier > 0 && /(^|\|)tools:[^|]*$/.test(namespace));
    for (const child of children.filter((child) => !ofCall(child)).slice(-maxOthers)) {
      nodes.push(this.#fold(child, thread, drafts));
    }
    for (const [id, draft] of drafts) {
      if (draft.namespace !== this.#namespace || this.#views.has(`message ${id}`)) continue;
      const { element, update } = view(`draft ${id}`, id, () => this.#draft());
      update(draft);
      draft.drawn = true;
      nodes.push(element);
    }
    arrange(this.element, nodes.length > 0 ? nodes : [this.#none]);
  }

  #fold({ namespace, name }, thread, drafts) {
    if (!this.#folds.has(namespace)) {
      const conversation = new Conversation(namespace, { user: "Task", assistant: name }, this.#refresh);
      const summary = h("summary", {}, h("span", {}, "Transcript of ", h("bdi", {}, name)));
      const element = h("details", { class: "fold", toggle: this.#refresh }, summary, conversation.element);
      this.#folds.set(namespace, { element, conversation });
    }
    const { element, conversation } = this.#folds.get(namespace);
    conversation.draw(thread, drafts);
    return element;
  }

  #message(message) {
    return { element: showMessage(message, this.#speakers[message.role]) };
  }

  #draft() {
    const body = h("div", { class: "text" });
    const doing = h("p", { class: "quiet" });
    let shown = "";
    const update = ({ text, reasoning, calls }) => {
      if (text !== shown) fill(body, prose(text));
      shown = text;
      write(doing, calls.length > 0 ? `Calling ${calls.join(", ")}…` : reasoning && !text ? "Thinking…" : "");
    };
    const speaker = h("p", { class: "speaker" }, this.#speakers.assistant ?? "Assistant");
    return { element: h("div", { class: "message draft", "aria-busy": "true" }, speaker, body, doing), update };
  }
}
