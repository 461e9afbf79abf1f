// The view that starts a thread, beside a drawing of the graph that will run.

import { poll, post, repeatable } from "./api.js";
import { arrange, fill, h } from "./dom.js";
import { drawGraph } from "./drawing.js";
import { threadLink } from "./format.js";
import { InputForm } from "./input.js";
import { describeGraph, session } from "./session.js";

// contexts has the context that each thread was started with here, for its next run.
export const contexts = new Map();

const start = repeatable(async (input, id) => {
  await post("input", { ...input, thread: id, run: id });
  contexts.set(id, input.context);
  location.hash = threadLink(id);
});

function pane(graph) {
  const form = new InputForm(graph, (input) => start({ ...input, graph: graph.name }));
  fill(form.buttons, form.button("Start", "primary"));
  const drawing = h("div", { class: "canvas" }, drawGraph(graph.outlines[0]));
  return h("div", { class: "starter" }, h("div", { class: "panel" }, form.element), drawing);
}

export function startView() {
  const body = h("div", {});
  const panes = new Map(); // by graph, so that looking at another loses nothing
  let chosen = session.graphs[0];
  let hurry;

  function choice(name) {
    const change = () => {
      chosen = name;
      hurry();
    };
    return h("label", {}, h("input", { type: "radio", name: "graph", checked: name === chosen, change }), h("bdi", {}, name));
  }

  async function refresh() {
    const graph = await describeGraph(chosen);
    if (!graph) return;
    if (!panes.has(graph.name)) panes.set(graph.name, pane(graph));
    arrange(body, [panes.get(graph.name)]);
  }

  const picker = h("div", { class: "pills", role: "radiogroup", "aria-label": "Graph" }, session.graphs.map(choice));
  return {
    name: "New thread",
    element: h("section", { class: "medium" }, h("div", { class: "heading" }, h("h1", { tabindex: -1 }, "New thread")), picker, body),
    enter(signal) {
      hurry = poll(refresh, signal);
    },
  };
}
