// The tab that draws a thread's graph and steps through its checkpoints. Opening a node goes
// one level down, to a run of the graph inside it.

import { CheckpointPanel } from "./checkpoint.js";
import { button, h, redraw } from "./dom.js";
import { drawGraph } from "./drawing.js";
import { branchTo, pathOf, runTo } from "./path.js";
import { Steps } from "./steps.js";

const pageSize = 100; // checkpoints
const maxSteps = 2000; // the most that the server lists

const noSteps = { steps: [], more: false, damaged: 0 };

// A level has the runs that it can show, each {label, namespace, outline}. The namespace is
// undefined for a graph that has not run, and the outline's index for one that is not declared.
const level = (name, runs) => ({ name, runs, run: runs[0], limit: pageSize, chosen: undefined });

export class Explorer {
  #levels = [level("", [{ namespace: "", outline: 0 }])];
  #trail = h("nav", { class: "trail", "aria-label": "Subgraphs", tabindex: -1 });
  #canvas = h("div", { class: "canvas" });
  #steps = new Steps((checkpoint) => this.#choose(checkpoint), () => this.#showEarlier());
  #checkpoint;
  #refresh;
  #thread;
  #graph;

  constructor(id, refresh) {
    this.#refresh = refresh;
    this.#checkpoint = new CheckpointPanel(id, () => this.#goUp(0, { follow: true }));
    const beside = h("div", { class: "stack" }, this.#steps.element, this.#checkpoint.element);
    this.element = h("div", { class: "explorer" }, h("div", { class: "picture" }, this.#trail, this.#canvas), beside);
  }

  get #level() {
    return this.#levels.at(-1);
  }

  wanted() {
    const { run, limit } = this.#level;
    return run.namespace === undefined ? {} : { namespace: run.namespace, steps: limit };
  }

  update(thread, { graph }) {
    this.#thread = thread;
    this.#graph = graph;
    this.#draw();
  }

  #draw() {
    const here = this.#level;
    const { namespace, outline: index } = here.run;
    if (namespace !== undefined && this.#thread.history?.namespace === namespace) here.run.history = this.#thread.history;
    const history = here.run.history ?? noSteps;
    const step = history.steps.find(({ checkpoint }) => checkpoint === here.chosen) ?? history.steps[0];
    const outline = this.#graph?.outlines[index] ?? { name: here.name, nodes: [], edges: [] };
    const run = runTo(history.steps, step);
    const opener = (name) => {
      const runs = this.#runsIn(name, outline, branchTo(history.steps, step));
      return runs.length > 0 && (() => this.#open(name, runs));
    };
    const focused = this.#canvas.querySelector(":focus")?.dataset.node;
    redraw(this.#canvas, [outline, namespace, run], () => drawGraph(outline, { path: pathOf(outline, run), next: step?.next, opener }));
    this.#focusNode(focused);
    redraw(this.#trail, [this.#thread.graph, this.#levels.map(({ name, runs }) => [name, runs.length])], () => this.#showTrail());
    this.#steps.element.hidden = !step;
    this.#steps.update(history, step);
    this.#checkpoint.update(step, namespace, this.#thread, this.#graph);
  }

  // runsIn returns a node's child runs on a branch, newest first, and then its graphs that have none.
  #runsIn(name, outline, branch) {
    const calls = outline.nodes.find((node) => node.name === name)?.calls ?? [];
    const nameOf = (index) => this.#graph.outlines[index].name;
    const runs = branch.toReversed().flatMap(({ step, next }) => {
      const children = next.find(({ node }) => node === name)?.children ?? [];
      return children.map((child, i) => ({
        label: `${child.name}, step ${step + 1}${children.length > 1 ? ` (${i + 1} of ${children.length})` : ""}`,
        namespace: child.namespace,
        outline: calls.find((index) => nameOf(index) === child.name) ?? (calls.length === 1 ? calls[0] : undefined),
      }));
    });
    const unused = calls.filter((index) => !runs.some((run) => run.outline === index));
    return [...runs, ...unused.map((index) => ({ label: `${nameOf(index)}, not run`, outline: index }))];
  }

  #showTrail() {
    const here = this.#level;
    const crumb = ({ name }, i) => {
      const label = name || this.#thread.graph || "Thread";
      return i < this.#levels.length - 1 ? [button(label, () => this.#goUp(i), "link"), h("span", { class: "quiet" }, "/")] : h("strong", {}, label);
    };
    const change = (event) => {
      Object.assign(here, { run: here.runs[event.target.selectedIndex], chosen: undefined });
      this.#moved();
    };
    const options = here.runs.map((run) => h("option", { selected: run === here.run }, run.label));
    const picker = here.runs.length > 1 ? h("select", { "aria-label": "Run", change }, options) : h("span", { class: "quiet small" }, here.run.label);
    return [this.#levels.map(crumb), picker];
  }

  #open(name, runs) {
    this.#levels.push(level(name, runs));
    this.#moved();
    this.#trail.focus({ preventScroll: true });
  }

  #goUp(depth, { follow = false } = {}) {
    const left = this.#levels.splice(depth + 1)[0];
    if (follow) this.#level.chosen = undefined;
    this.#moved();
    this.#focusNode(left?.name);
  }

  #focusNode(name) {
    const nodes = [...this.#canvas.querySelectorAll("[role=button]")];
    nodes.find((node) => node.dataset.node === name)?.focus({ preventScroll: true });
  }

  #moved() {
    this.#draw();
    this.#refresh();
  }

  // Choosing the newest checkpoint follows the run from there.
  #choose(checkpoint) {
    const here = this.#level;
    here.chosen = checkpoint === here.run.history.steps[0].checkpoint ? undefined : checkpoint;
    this.#draw();
  }

  #showEarlier() {
    this.#level.limit = Math.min(this.#level.limit + pageSize, maxSteps);
    this.#refresh();
  }
}
