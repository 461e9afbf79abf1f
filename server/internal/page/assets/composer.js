// Where a thread that exists gets new input, under the input that it has yet to take up.

import { post, repeatable } from "./api.js";
import { cancelButton } from "./controls.js";
import { arrange, button, fill, h, prose, redraw, write } from "./dom.js";
import { count, isOpen } from "./format.js";
import { InputForm } from "./input.js";
import { contexts } from "./start.js";
import { longText } from "./value.js";

// wordsFor returns the labels of the two ways to send, and what the first does.
function wordsFor({ status, asks }, chat) {
  if (status === "running" && chat) return ["Steer", "Stop and send", "The agent reads it before its next step."];
  if (status === "running") return ["Run next", "Stop and run", "It waits for the run at work."];
  if (status === "failed" || status === "stopped") return [chat ? "Send" : "Run", "", "It drops the unfinished work."];
  if (status !== "paused") return [chat ? "Send" : "Run", "", ""];
  const dropped = asks.some(isOpen) ? "the request" : "the wait";
  return [chat ? "Send" : "Run next", `Drop ${dropped} and ${chat ? "send" : "run"}`, "It is read once the pause is over."];
}

export class Composer {
  queued = h("div", { class: "conversation queued-inputs" });
  element = h("div", { class: "composer" });
  #id;
  #on;
  #form;
  #send;
  #replace;
  #hint = h("span", { class: "quiet small hint" });
  #note = h("p", { class: "quiet small" });
  #nudge;

  // It calls on.sent when input has been stored, on.changed after a cancel, and on.seek to show the cards.
  constructor(id, on) {
    this.#id = id;
    this.#on = on;
    this.#nudge = button("", on.seek, "link nudge");
  }

  update(thread, graph) {
    const queued = (thread.queued ?? []).filter(({ due }) => !due);
    redraw(this.queued, queued, () => queued.map((input) => this.#showQueued(input, thread.rights)));
    if (!graph || !thread.rights.work) {
      write(this.#note, whyNot(thread, graph));
      arrange(this.element, [this.#nudge, this.#note]);
      return;
    }
    this.#form ??= this.#makeForm(graph);
    const [send, replace, hint] = wordsFor(thread, graph.chat);
    write(this.#send, send);
    write(this.#replace, replace);
    write(this.#hint, hint);
    this.#replace.hidden = replace === "";
    arrange(this.element, [this.#nudge, this.#form.element]);
  }

  // pointTo offers a way to cards that may be out of sight.
  pointTo(waiting) {
    write(this.#nudge, `Show ${count(waiting, "waiting request")}`);
    this.#nudge.hidden = waiting === 0;
  }

  #makeForm(graph) {
    const send = repeatable(async (input, run) => {
      await post("input", { ...input, thread: this.#id, run });
      this.#on.sent();
    });
    const form = new InputForm(graph, send);
    form.context = contexts.get(this.#id) ?? "";
    form.message?.input.setAttribute("placeholder", "Write a message");
    this.#send = form.button("", "primary");
    this.#replace = form.button("", false, { replace: true });
    fill(form.buttons, this.#send, this.#replace, this.#hint);
    return form;
  }

  #showQueued({ run, text }, rights) {
    const withdraw = rights.control && cancelButton("Withdraw", this.#id, run, this.#on.changed);
    return h("div", { class: "message user pending" }, h("p", { class: "speaker" }, "Queued", withdraw), longText(text || "New input", "", prose));
  }
}

function whyNot({ rights }, graph) {
  if (!rights.control) return "This thread is not yours. You can read it and answer its approvals.";
  return graph ? "This is a background task, which gets its work from its parent." : "This server does not have the thread's graph, so it cannot run it.";
}
