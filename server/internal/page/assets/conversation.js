// A conversation shows the messages of one run, with each child run folded under
// the call that started it. Drawing again touches only what has changed.

import { arrange, button, fill, h, prose, write } from "./dom.js";
import { count, isOpen, outcomeOf, sleeps, when } from "./format.js";
import { members, stringOf } from "./json.js";
import { longText, showValue } from "./value.js";

const pageSize = 100; // messages
const maxOthers = 50; // child runs that belong to no call

const none = [];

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
    const asks = thread.asks.filter(isOpen);
    const status = sleeps(thread) ? "sleeping" : thread.status;

    const nodes = earlier > 0 ? [this.#earlier] : [];
    write(this.#earlier, `Show earlier messages (${earlier.toLocaleString("en")})`);
    for (const message of messages) {
      if (message.role === "tool" && called.has(message.call_id)) continue;
      nodes.push(view(`message ${message.id}`, { ...message, calls: null }, () => this.#message(message)).element);
      for (const call of message.calls ?? []) {
        const child = newest.get(call.id);
        const own = (ask) => ask.namespace === this.#namespace && ask.approval?.call_id === call.id;
        const waits = asks.some((ask) => own(ask) || (child && ask.namespace.startsWith(child.namespace)));
        const { element, update } = view(`call ${message.id} ${call.id}`, [call.name, call.args], () => callView(call));
        update(results.get(call.id), call.decisions ?? none, waits ? "waiting" : status, child && this.#fold(child, thread, drafts));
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

  #speaker(role) {
    return h("p", { class: "speaker" }, this.#speakers[role] ?? { system: "System", tool: "Tool result" }[role] ?? role);
  }

  #message({ role, text, reasoning, notes, images }) {
    const element = h(
      "div",
      { class: role === "user" ? "message user" : "message" },
      this.#speaker(role),
      reasoning && h("details", {}, h("summary", {}, "Reasoning"), longText(reasoning, "quiet", prose)),
      text && (role === "assistant" ? h("div", { class: "text" }, prose(text)) : longText(text, "", prose)),
      imageNote(images),
      showNotes(notes),
    );
    return { element };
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
    return { element: h("div", { class: "message draft", "aria-busy": "true" }, this.#speaker("assistant"), body, doing), update };
  }
}

// An image is never loaded: its address could tell someone that it was looked at.
const imageNote = (n) => n > 0 && h("p", { class: "quiet" }, `${count(n, "image")}, not shown`);

const showNotes = (notes = []) => notes.map((note) => [h("p", { class: "speaker" }, "Note to the model"), longText(note, "quiet", prose)]);

function showDecision(decision) {
  const { stage, message, ran } = decision;
  const time = stage === "expired" ? decision.deadline : decision.answered;
  if (stage === "waiting") return null;
  const sequel = { started: "It was started, and has no result.", finished: "It ran." }[stage];
  return [
    h("p", { class: "speaker" }, "Decision"),
    h("p", {}, outcomeOf(decision), time && `, ${when(time)}`, ". ", sequel),
    message && longText(message, "quiet"),
    ran && [h("p", { class: "speaker" }, "Arguments that it was started with"), showValue(ran)],
  ];
}

// gist returns a few words to know a call by.
function gist(args) {
  const values = (members(args) ?? []).map(({ json }) => stringOf(json) ?? json);
  return values.join(" · ").slice(0, 200).replace(/[\r\n\t]+/g, " ");
}

// badgeOf returns the class and text of a call's badge. A decision outranks the
// result, whose text may say anything.
function badgeOf(message, decision, pending) {
  if (decision?.stage === "expired") return ["", "Expired"];
  if (decision?.decision === "reject") return ["failed", "Rejected"];
  if (decision?.decision === "respond") return ["", "Answered by a person"];
  if (message && decision?.stage === "dropped") return ["", "Withdrawn"];
  const edited = decision?.decision === "edit" ? ", edited" : "";
  if (message) return message.is_error ? ["failed", `Error${edited}`] : ["done", `Done${edited}`];
  if (pending === "waiting") return ["waiting", "Waiting"];
  if (pending === "sleeping") return ["", "Sleeping"];
  return pending === "running" ? ["running", `Running${edited}`] : ["", "No result"];
}

function callView({ name, args, diff }) {
  const badge = h("span", {});
  const result = h("div", { class: "result" });
  const summary = h("summary", {}, h("code", {}, name), h("span", { class: "gist quiet" }, gist(args)), badge);
  const details = h("details", {}, summary, h("div", { class: "inside" }, showValue(args, diff), result));
  const element = h("div", { class: "call" }, details);
  let shown;
  const update = (message, decisions, pending, fold) => {
    const [kind, label] = badgeOf(message, decisions.at(-1), pending);
    badge.className = `badge ${kind}`;
    write(badge, label);
    if (message !== shown?.message || decisions !== shown?.decisions) {
      const text = JSON.stringify([message, decisions]);
      if (text !== shown?.text) fill(result, decisions.map(showDecision), message && showResult(message));
      shown = { message, decisions, text };
    }
    arrange(element, fold ? [details, fold] : [details]);
  };
  return { element, update };
}

function showResult({ text = "", images, notes }) {
  return [h("p", { class: "speaker" }, "Result"), longText(text, "code", prose), imageNote(images), showNotes(notes)];
}
