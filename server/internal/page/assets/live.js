// Live follows a thread's current run, and holds the replies that models are
// part-way through.

import { stream } from "./api.js";

export class Live {
  drafts = new Map(); // by message id: {namespace, task, text, reasoning, calls, ended, drawn}
  #thread;
  #run = "";
  #after = 0;
  #attempt = 0;
  #connection;
  #on;

  // It calls on.token when drafts have changed, and on.saved when the thread may have.
  constructor(thread, signal, on) {
    this.#thread = thread;
    this.#on = on;
    signal.addEventListener("abort", () => this.#connection?.abort());
    // A browser has few connections to one server, so a hidden tab gives its own up.
    document.addEventListener("visibilitychange", () => document.hidden && this.#connection?.abort(), { signal });
  }

  // follow takes the run that is executing, or "". It also mends a lost connection.
  follow(run) {
    if (run !== this.#run) {
      this.#connection?.abort();
      this.drafts.clear();
      [this.#run, this.#after, this.#attempt] = [run, 0, 0];
    }
    if (run && !document.hidden && (this.#connection?.signal.aborted ?? true)) this.#connect();
  }

  // finished returns the ids of the drafts that the next reading of the thread replaces.
  finished() {
    return [...this.drafts].filter(([, draft]) => draft.ended).map(([id]) => id);
  }

  async #connect() {
    const connection = (this.#connection = new AbortController());
    try {
      const query = { thread: this.#thread, run: this.#run, after: this.#after };
      for await (const event of stream("live", query, connection.signal)) {
        if (connection.signal.aborted) return;
        this.#take(event);
      }
    } catch {
      // The next refresh reports a server that is away, and connects again.
    } finally {
      connection.abort();
    }
  }

  #take({ seq, attempt, kind, namespace = "", task, message, delta }) {
    this.#after = seq;
    if (attempt > this.#attempt) this.drafts.clear(); // these will never be finished
    this.#attempt = attempt;
    if (kind === "token" && delta.withdraw) {
      this.drafts.delete(message);
    } else if (kind === "token") {
      const draft = this.drafts.get(message) ?? { namespace, task, text: "", reasoning: "", calls: [] };
      if (delta.kind === "text" || delta.kind === "reasoning") draft[delta.kind] += delta.text ?? "";
      if (delta.name) draft.calls.push(delta.name);
      this.drafts.set(message, draft);
    } else {
      for (const [id, draft] of this.drafts) {
        if (kind !== "end" && (kind !== "task end" || draft.task !== task)) continue;
        // One that is on screen stays until its saved form arrives.
        if (draft.drawn) draft.ended = true;
        else this.drafts.delete(id);
      }
      this.#on.saved();
    }
    this.#on.token();
  }
}
