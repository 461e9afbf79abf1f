// The panel about the chosen checkpoint: what it changed, and a way to fork from it.

import { get, post, repeatable } from "./api.js";
import { showChanges } from "./changes.js";
import { announce, arrange, button, fill, h, write } from "./dom.js";
import { sentence } from "./format.js";
import { InputForm } from "./input.js";
import { nodesOf } from "./steps.js";

export class CheckpointPanel {
  #title = h("h2", {});
  #next = h("p", { class: "quiet" });
  #errors = h("p", { class: "problem" });
  #changes = h("div", { class: "changes" });
  #fork = h("div", {});
  #offer = button("Fork from here", () => this.#openFork(), "compact");
  #forms = new Map(); // by place, so that stepping away loses nothing
  #thread;
  #forked;
  #place = "";
  #shown;

  element = h("section", { class: "panel checkpoint" }, h("div", { class: "heading" }, this.#title, this.#offer), this.#next, this.#errors, this.#fork, this.#changes);

  constructor(thread, forked) {
    this.#thread = thread;
    this.#forked = forked;
  }

  update(step, namespace, { rights }, graph) {
    this.element.hidden = !step;
    if (!step) return;
    this.#shown = { step, namespace, graph };
    write(this.#title, `Step ${step.step}`);
    write(this.#next, step.next.length > 0 ? `Next: ${nodesOf(step)}` : "The run ends here.");
    write(this.#errors, step.next.filter(({ error }) => error).map(({ node, error }) => `${node}: ${error}`).join("\n"));
    const place = `${step.checkpoint} ${step.time} ${namespace}`;
    if (place !== this.#place) this.#load((this.#place = place));
    const form = this.#forms.get(place);
    arrange(this.#fork, form ? [form] : []);
    const mayFork = graph && (namespace === "" ? rights.work : rights.inside && step.next.length > 0);
    this.#offer.hidden = !mayFork || Boolean(form);
  }

  async #load(place) {
    const { step, namespace } = this.#shown;
    this.#changes.ariaBusy = true;
    let content;
    try {
      content = showChanges(await get("changes", { thread: this.#thread, namespace, checkpoint: step.checkpoint }));
    } catch (error) {
      content = [h("p", { class: "problem" }, sentence(error.message)), button("Try again", () => this.#load(place), "link")];
    }
    if (place !== this.#place) return;
    fill(this.#changes, content).ariaBusy = false;
  }

  #openFork() {
    const { step, namespace, graph } = this.#shown;
    const place = this.#place;
    const close = () => {
      this.#forms.delete(place);
      fill(this.#fork);
      this.#offer.hidden = false;
      this.#offer.focus();
    };
    const send = repeatable(async (input, run) => {
      await post("fork", { ...input, thread: this.#thread, run, namespace, checkpoint: step.checkpoint });
      close();
      announce("The thread has been forked.");
      this.#forked();
    });
    const begins = step.next.length === 0;
    const takes = namespace === "" ? graph : { input: {} };
    const message = takes.chat && (begins || step.source === "input");
    const form = new InputForm(takes, send, { message, context: begins, mayBeEmpty: !(begins && takes.chat) });
    fill(form.buttons, form.button("Fork", "primary"), button("Cancel", close));
    const what = begins ? "A new run begins from this state" : `The thread runs ${nodesOf(step)} again from this state`;
    const note = h("p", {}, `${what}, with any input below. That replaces a plain value, while a list gets more items and a reducer folds it in. Work in progress is dropped. The later steps stay as another branch, and what they did is not undone.`);
    const element = h("div", { class: "fork", role: "group", tabindex: -1, "aria-label": "Fork" }, note, form.element);
    this.#forms.set(place, element);
    fill(this.#fork, element);
    this.#offer.hidden = true;
    element.focus();
  }
}
