// Who is calling, and the graphs that the server has.

import { get } from "./api.js";

export const session = { name: "", role: "", graphs: [] };

export async function loadSession() {
  Object.assign(session, await get("session", {}));
}

const graphs = new Map();

// describeGraph returns a graph's outlines, input and signals, or null if the server lacks
// it. It asks again only with fresh, as a deploy may have changed the graph.
export async function describeGraph(name, fresh = false) {
  if (fresh || !graphs.has(name)) {
    try {
      const latest = await get("graph", { name });
      if (JSON.stringify(latest) !== JSON.stringify(graphs.get(name))) graphs.set(name, latest);
    } catch (error) {
      if (error.status !== 404) throw error;
      graphs.set(name, null);
    }
  }
  return graphs.get(name);
}
