// A thread's timers and signals: what it waits for besides answers, and how to end that.

import { post, repeatable } from "./api.js";
import { cancelButton } from "./controls.js";
import { announce, arrange, button, h, redraw, write } from "./dom.js";
import { schemaEditor } from "./fields.js";
import { describeWait } from "./format.js";

function signalForm(thread, { name, schema }, done) {
  const editor = schemaEditor("Value", schema);
  const receipt = h("span", { class: "quiet small" });
  const send = repeatable((body, id) => post("signal", { ...body, id }));
  let sending = false;
  async function submit() {
    const json = editor.read();
    if (json === undefined || sending) return;
    sending = true;
    write(receipt, "");
    try {
      await send({ thread, signal: name, json });
      write(receipt, "Sent.");
      announce(`The signal ${name} was sent.`);
      done();
    } catch (error) {
      editor.refuse(error.message.replace(/^.*?(?=at \/|got |missing |unknown property)/, ""));
    }
    sending = false;
  }
  const summary = h("summary", {}, "Send ", h("code", {}, name));
  return h("details", { class: "signal" }, summary, editor.element, h("div", { class: "buttons" }, button("Send signal", submit), receipt));
}

export function waitsPanel(id, done) {
  const list = h("ul", { class: "waits" });
  const signals = h("div", {});
  const element = h("section", { class: "panel", hidden: true }, h("h2", {}, "Timers and signals"), list, signals);
  const forms = new Map();
  let awaited = new Set();

  function showWait(wait, { rights, queued = [] }, graph) {
    const delayed = wait.kind === "start";
    const text = queued.find(({ run }) => run === wait.key)?.text;
    const barred = wait.kind === "signal" && graph?.signals.some(({ name, allowed }) => name === wait.key && !allowed);
    return h(
      "li",
      {},
      h("p", {}, describeWait(wait), delayed && rights.control && [" ", cancelButton("Cancel", id, wait.key, done)]),
      delayed && text && h("p", { class: "quiet gist" }, text.slice(0, 200)),
      barred && h("p", { class: "quiet" }, "Only an admin may send it."),
    );
  }

  function update(thread, graph) {
    const { waits = [], rights } = thread;
    redraw(list, [waits, thread.queued, rights], () => waits.map((wait) => showWait(wait, thread, graph)));
    const offered = rights.control && graph ? graph.signals.filter(({ allowed }) => allowed) : [];
    const before = awaited;
    awaited = new Set(waits.filter(({ kind }) => kind === "signal").map(({ key }) => key));
    for (const signal of offered) {
      if (!forms.has(signal.name)) forms.set(signal.name, signalForm(id, signal, done));
      if (awaited.has(signal.name) !== before.has(signal.name)) forms.get(signal.name).open = awaited.has(signal.name);
    }
    arrange(signals, offered.map(({ name }) => forms.get(name)));
    element.hidden = waits.length + offered.length === 0;
  }

  return { element, update };
}
