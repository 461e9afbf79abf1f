// The way that a run took, worked out from its checkpoints. Each says which nodes came after
// it, but not who chose them, so an edge counts as taken if it joins one step to the next.

export const start = "__start__";
export const end = "__end__";

export const edgeKey = ({ from, to }) => `${from}|${to}`;

// branchTo returns the steps that lead to one, oldest first, as far back as they are known.
export function branchTo(steps, step) {
  const byID = new Map(steps.map((s) => [s.checkpoint, s]));
  const branch = [];
  for (let s = step; s; s = byID.get(s.parent)) branch.push(s);
  return branch.reverse();
}

// runTo is branchTo for only the run that the step is in.
export function runTo(steps, step) {
  const branch = branchTo(steps, step);
  return branch.slice(Math.max(branch.findLastIndex(({ source }) => source === "input"), 0));
}

// pathOf returns how many tasks each node has finished, the edges that were taken by key,
// and whether the run has ended. Those that the outline lacks come from an undeclared Goto.
export function pathOf(outline, run) {
  const finished = new Map();
  const taken = new Map();
  const take = (edge) => taken.set(edgeKey(edge), edge);
  const ended = run.length > 0 && run.at(-1).next.length === 0;

  run.forEach((step, i) => {
    if (step.source !== "input" && (step.source !== "step" || i === 0)) return; // nothing ran
    const ran = step.source === "input" ? [{ node: start, count: 1 }] : run[i - 1].next;
    for (const { node, count } of ran) finished.set(node, (finished.get(node) ?? 0) + count);
    const justRan = ran.map(({ node }) => node);
    const next = step.next.map(({ node }) => node);

    for (const to of next) {
      const arriving = outline.edges.filter((edge) => edge.to === to && finished.has(edge.from));
      const direct = arriving.filter((edge) => edge.kind === "join" || justRan.includes(edge.from));
      const wasDeferred = arriving.some((edge) => edge.kind === "always");
      direct.forEach(take);
      if (direct.length === 0 && !wasDeferred && justRan.length === 1) take({ from: justRan[0], to, kind: "choice" });
    }
    for (const from of justRan) {
      const wentOn = next.some((to) => taken.has(edgeKey({ from, to })));
      const leaving = outline.edges.filter((edge) => edge.from === from);
      leaving.filter((edge) => (edge.to === end ? !wentOn : edge.kind !== "choice")).forEach(take);
    }
  });
  return { finished, taken, ended };
}
