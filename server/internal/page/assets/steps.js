// The list of a run's checkpoints, oldest first, of which one is chosen.

import { arrange, button, h, newID, write } from "./dom.js";
import { count } from "./format.js";
import { branchTo } from "./path.js";

export const nodesOf = (step) => step.next.map(({ node, count }) => (count > 1 ? `${node} ×${count}` : node)).join(", ");

// labelOf says what made a checkpoint. Its parent is undefined if that is not known.
export function labelOf(step, parent) {
  if (step.source === "step") return parent ? nodesOf(parent) : "A step";
  const label = { input: "Input", update: "Edit", fork: "Fork" }[step.source];
  return step.source === "fork" && parent ? `Fork from step ${parent.step}` : label;
}

const clock = (time) => new Date(time).toLocaleTimeString();

export class Steps {
  #name = newID();
  #list = h("div", { class: "picks steps scrolls", role: "radiogroup", "aria-label": "Checkpoints" });
  #damaged = h("p", { class: "problem" });
  #previous = button("Previous", () => this.#move(-1));
  #next = button("Next", () => this.#move(1));
  #earlier;
  #rows = new Map();
  #order = [];
  #chosen;
  #choose;

  // It calls choose with a checkpoint's id, and showEarlier for more of them.
  constructor(choose, showEarlier) {
    this.#choose = choose;
    this.#earlier = button("Show earlier checkpoints", showEarlier, "link");
    const heading = h("div", { class: "heading" }, h("h2", {}, "Checkpoints"), h("span", { class: "buttons compact" }, this.#previous, this.#next));
    this.element = h("section", {}, heading, this.#earlier, this.#list, this.#damaged);
  }

  update({ steps, more, damaged }, chosen) {
    const byID = new Map(steps.map((step) => [step.checkpoint, step]));
    const current = new Set(branchTo(steps, steps[0]));
    const before = this.#rows;
    this.#order = steps.map((step) => step.checkpoint).reverse();
    this.#rows = new Map(this.#order.map((id) => [id, before.get(id) ?? this.#row(byID.get(id))]));
    for (const [id, { element, input, label }] of this.#rows) {
      const step = byID.get(id);
      write(label, labelOf(step, byID.get(step.parent)) + (current.has(step) ? "" : " (other branch)"));
      element.classList.toggle("aside", !current.has(step));
      input.checked = step === chosen;
    }
    arrange(this.#list, [...this.#rows.values()].map(({ element }) => element));
    this.#earlier.hidden = !more;
    write(this.#damaged, damaged > 0 ? `${count(damaged, "checkpoint")} could not be read.` : "");
    if (chosen && chosen.checkpoint !== this.#chosen) this.#reveal(this.#rows.get(chosen.checkpoint).element);
    this.#chosen = chosen?.checkpoint;
    this.#previous.ariaDisabled = this.#chosen === this.#order[0];
    this.#next.ariaDisabled = this.#chosen === this.#order.at(-1);
  }

  #row({ checkpoint, step, time }) {
    const input = h("input", { type: "radio", name: this.#name, change: () => this.#choose(checkpoint) });
    const label = h("span", { class: "gist" });
    const element = h("label", {}, input, h("span", { class: "number" }, String(step)), label, h("time", { class: "quiet small", datetime: time }, clock(time)));
    return { element, input, label };
  }

  // reveal scrolls the list, and never the page.
  #reveal(row) {
    const list = this.#list;
    list.scrollTop = Math.min(Math.max(list.scrollTop, row.offsetTop + row.offsetHeight - list.clientHeight), row.offsetTop);
  }

  #move(by) {
    const id = this.#order[this.#order.indexOf(this.#chosen) + by];
    if (id) this.#choose(id);
  }
}
