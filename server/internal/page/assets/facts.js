// The panels beside a thread that only show: its todos, background tasks and cost.

import { h, prose, redraw } from "./dom.js";
import { threadLink } from "./format.js";

const number = (n) => n.toLocaleString("en");
const money = (n) => n.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: n < 1 ? 6 : 2 });

// usageTable shows accounts by name. Cost has a column only if some model has a price.
function usageTable(heading, accounts, total) {
  const columns = [["Calls", "calls", number], ["Tokens in", "input", number], ["Tokens out", "output", number]];
  if (total.cost > 0) columns.push(["Cost", "cost", money]);
  const rows = Object.entries(accounts);
  const row = ([name, used]) => h("tr", {}, h("th", { scope: "row" }, name), columns.map(([, key, show]) => h("td", {}, show(used[key]))));
  return h(
    "table",
    {},
    h("thead", {}, h("tr", {}, [heading, ...columns.map(([name]) => name)].map((name) => h("th", { scope: "col" }, name)))),
    h("tbody", {}, rows.map(row)),
    rows.length > 1 && h("tfoot", {}, row(["Total", total])),
  );
}

function showUsage([usage, run]) {
  if (Object.keys(usage.agents).length === 0) return null;
  return [usageTable("Agent", usage.agents, usage), Object.keys(run.models).length > 0 && usageTable("Model, latest run", run.models, run)];
}

const progress = { pending: "To do", in_progress: "In progress", completed: "Done" };

function showTodos(todos) {
  const item = ({ content, status }) => h("li", { class: status in progress && status }, h("span", { class: "unseen" }, `${progress[status] ?? status}: `), prose(content));
  return todos && h("ul", { class: "todos" }, todos.map(item));
}

function showTasks(tasks) {
  const item = ({ thread, subagent }) => h("li", {}, h("a", { href: threadLink(thread) }, subagent), " ", h("span", { class: "quiet" }, thread));
  return tasks && h("ul", { class: "tasks" }, tasks.map(item));
}

// panel is hidden while show returns nothing for what pick takes from the thread.
function panel(name, title, pick, show) {
  const body = h("div", {});
  const element = h("section", { class: `panel ${name}`, hidden: true }, h("h2", {}, title), body);
  function update(thread) {
    redraw(body, pick(thread), () => show(pick(thread)));
    element.hidden = !body.hasChildNodes();
  }
  return { element, update };
}

export const factPanels = () => [
  panel("plan", "Todos", (thread) => thread.todos, showTodos),
  panel("background", "Background tasks", (thread) => thread.tasks, showTasks),
  panel("usage", "Usage", (thread) => [thread.usage, thread.run_usage], showUsage),
];
