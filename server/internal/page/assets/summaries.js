// Listing threads is cheap and reading them is not, so each is read again only
// when its version has changed.

import { post } from "./api.js";

const batch = 50; // the most that the server reads for one request

export const isDeleted = (summary) => summary.version === "" && !summary.unreadable;

export class Summaries {
  #known = new Map();
  #used = new Map();

  // read returns a summary for each {id, version}. Of one with no version, it asks the server
  // whether it has changed. A thread that has been deleted has the version "".
  async read(threads) {
    const stale = threads.filter(({ id, version }) => !version || this.#versionOf(id) !== version);
    for (let i = 0; i < stale.length; i += batch) {
      const ids = stale.slice(i, i + batch).map(({ id }) => id);
      const versions = Object.fromEntries(ids.map((id) => [id, this.#versionOf(id)]));
      for (const summary of await post("summaries", { threads: ids, versions })) {
        if (!summary.unchanged) this.#known.set(summary.id, summary);
      }
    }
    const summaries = threads.map(({ id }) => this.#known.get(id));
    for (const summary of summaries) this.#used.set(summary.id, summary);
    return summaries;
  }

  // versionOf returns that of a summary, or "" if it may be out of date whatever its version.
  #versionOf(id) {
    const known = this.#known.get(id);
    // A queued run can be cancelled, or a process die, with no change of version.
    if (!known || known.unreadable || known.status === "running") return "";
    // So can a deadline come, or a delayed run be cancelled.
    const overdue = known.asks.some((ask) => ask.deadline && !ask.expired && new Date(ask.deadline) <= new Date());
    return overdue || known.waits?.some(({ kind }) => kind === "start") ? "" : known.version;
  }

  // sweep forgets the threads that were not asked for since the last sweep.
  sweep() {
    this.#known = this.#used;
    this.#used = new Map();
  }
}
