// A graph, drawn in SVG.

import { h, svg } from "./dom.js";
import { count } from "./format.js";
import { layOut } from "./layout.js";
import { edgeKey, end, start } from "./path.js";

const maxNodes = 300;
const maxLabel = 28; // characters
const arrow = 6;

const ruler = document.createElement("canvas").getContext("2d");
ruler.font = `600 13px ${getComputedStyle(document.documentElement).getPropertyValue("--mono")}`;

function box(name) {
  if (name === start || name === end) return { name, label: name === start ? "start" : "end", width: 56, height: 24, isEnd: true };
  const letters = [...name];
  const label = letters.length > maxLabel ? `${letters.slice(0, maxLabel - 1).join("")}…` : name;
  return { name, label, width: Math.max(ruler.measureText(label).width + 48, 108), height: 44 };
}

// curve joins points with lines that leave and arrive upright, and stops short for the arrow.
function curve(points) {
  const last = points.at(-1);
  const down = Math.sign(last.y - points.at(-2).y);
  const all = [...points.slice(0, -1), { x: last.x, y: last.y - down * arrow }];
  const parts = all.slice(1).map(({ x, y }, i) => `C${all[i].x},${(all[i].y + y) / 2} ${x},${(all[i].y + y) / 2} ${x},${y}`);
  return { line: `M${all[0].x},${all[0].y}${parts.join("")}`, head: `M${last.x},${last.y}l-4,${-down * (arrow + 1)}h8z` };
}

function loop([from, far, to]) {
  return { line: `M${from.x},${from.y}C${far.x + 4},${from.y - 10} ${far.x + 4},${to.y} ${to.x + arrow},${to.y}`, head: `M${to.x},${to.y}l${arrow + 1},-4v8z` };
}

function drawEdge(edge, taken) {
  const { line, head } = edge.from === edge.to ? loop(edge.points) : curve(edge.points);
  const kind = `edge ${edge.kind}${taken ? " taken" : ""}`;
  return svg("g", { class: kind, "data-edge": edgeKey(edge) }, svg("path", { class: "line", d: line }), svg("path", { class: "head", d: head }));
}

function drawNode({ name, label, x, y, width, height, isEnd }, { status, note, open }) {
  const shape = (kind, shift) => svg("rect", { class: kind, x: -width / 2 + shift, y: -height / 2 + shift, width, height, rx: isEnd ? height / 2 : 9 });
  const said = [isEnd ? label : name, note].filter(Boolean).join(", ");
  const keydown = (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    open();
  };
  const role = open ? { role: "button", tabindex: 0, "aria-label": `Open ${said}`, click: open, keydown } : { role: "img", "aria-label": said };
  return svg(
    "g",
    { class: `node ${status}${isEnd ? " end" : ""}`, transform: `translate(${x},${y})`, "data-node": name, ...role },
    svg("title", {}, said),
    open && shape("behind", 4),
    shape("face", 0),
    svg("text", { class: "label", y: note ? -7 : 0 }, label),
    note && svg("text", { class: "note", y: 10 }, note),
    open && svg("path", { class: "chevron", d: `M${width / 2 - 15},-4l4,4l-4,4` }),
  );
}

// stateOf returns the class of a node, and the words under its name.
function stateOf(name, { finished, ended }, next) {
  if (name === start || name === end) return { status: (name === start ? finished.size > 0 : ended) ? "visited" : "" };
  const now = next.find(({ node }) => node === name);
  if (now) {
    const status = now.status ?? "next";
    const tasks = now.having < now.count ? `${now.having} of ${now.count}` : count(now.count, "task");
    return { status, note: now.count > 1 ? `${status} · ${tasks}` : status };
  }
  const times = finished.get(name);
  return times ? { status: "visited", note: times > 1 ? `ran ${count(times, "time")}` : "ran" } : { status: "" };
}

const noPath = { finished: new Map(), taken: new Map(), ended: false };

// drawGraph marks a path, and the nodes that come next. Opener returns the function that
// opens a node, or nothing if it has nothing inside.
export function drawGraph(outline, { path = noPath, next = [], opener = () => undefined } = {}) {
  // A thread may have run nodes that the graph no longer has.
  const names = new Set([start, ...outline.nodes.map(({ name }) => name), ...path.finished.keys(), ...next.map(({ node }) => node), end]);
  if (names.size - 2 > maxNodes) return h("p", { class: "quiet" }, `A graph of over ${maxNodes} nodes is not drawn.`);
  const nodes = [...names].map(box);
  const edges = [...new Map([...path.taken, ...outline.edges.map((edge) => [edgeKey(edge), edge])]).values()].map((edge) => ({ ...edge }));
  edges.sort((a, b) => edgeKey(a).localeCompare(edgeKey(b))); // so that stepping moves nothing
  const { width, height } = layOut(nodes, edges);

  const isTaken = (edge) => path.taken.has(edgeKey(edge));
  const drawing = svg(
    "svg",
    { class: "drawing", viewBox: `0 0 ${width} ${height}`, width, role: "group", "aria-label": `The graph ${outline.name}` },
    svg("g", { "aria-hidden": "true" }, edges.toSorted((a, b) => isTaken(a) - isTaken(b)).map((edge) => drawEdge(edge, isTaken(edge)))),
    nodes.toSorted((a, b) => a.y - b.y || a.x - b.x).map((node) => drawNode(node, { ...stateOf(node.name, path, next), open: opener(node.name) })),
  );
  drawing.style.minWidth = `${width * 0.75}px`; // smaller than this, it scrolls instead
  return drawing;
}
