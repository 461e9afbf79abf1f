// Listing threads is cheap and reading them is not, so each is read again only
// when its version has changed.

import { get, post } from "./api.js";

const batch = 50; // the most that the server reads for one request

export class Summaries {
  #known = new Map();
  #used = new Map();

  // page returns the summaries of one page of a list, and the cursor of the next.
  async page(list, after = "") {
    const { threads, next } = await get("threads", { list, after });
    return { summaries: await this.read(threads), next };
  }

  // read returns a summary for each {id, version}.
  async read(threads) {
    const stale = threads.filter(({ id, version }) => {
      const known = this.#known.get(id);
      // A queued run can be cancelled, or a process die, with no change of version.
      if (!known || known.unreadable || known.version !== version || known.status === "running") return true;
      // So can a deadline come, or a delayed run be cancelled.
      const overdue = known.asks.some((ask) => ask.deadline && !ask.expired && new Date(ask.deadline) <= new Date());
      return overdue || known.waits?.some(({ kind }) => kind === "start");
    });
    for (let i = 0; i < stale.length; i += batch) {
      const ids = stale.slice(i, i + batch).map(({ id }) => id);
      for (const summary of await post("summaries", { threads: ids })) this.#known.set(summary.id, summary);
    }
    const summaries = threads.map(({ id }) => this.#known.get(id));
    for (const summary of summaries) this.#used.set(summary.id, summary);
    return summaries;
  }

  // sweep forgets the threads that were not asked for since the last sweep.
  sweep() {
    this.#known = this.#used;
    this.#used = new Map();
  }
}
