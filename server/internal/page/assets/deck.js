// A deck is a column of cards. A refresh only ever adds to its end: a card that
// has been answered keeps its place until the user clears it.

import { Card } from "./card.js";
import { button, h, write } from "./dom.js";
import { isOpen } from "./format.js";
import { isDeleted } from "./summaries.js";

// A Date keeps only milliseconds, and a busy server asks several times in one.
const fraction = (time) => Number(time.match(/\.\d+/)?.[0] ?? 0);
const byAge = (a, b) => new Date(a) - new Date(b) || fraction(a) - fraction(b);

export class Deck {
  element = h("div", { class: "deck", tabindex: -1 });
  clearButton = button("Clear answered", () => this.#clearByHand(), "link covered");
  #threads = new Map(); // of cards, by thread and then by interrupt
  #cleared = new Set(); // of interrupts
  #options;

  // With link, cards lead to their threads, and come longest-waiting first. Otherwise they are
  // in the order of their calls. Changed is called when a count may have.
  constructor({ link = false, changed } = {}) {
    this.#options = {
      link,
      changed: () => {
        const settled = this.size - this.waiting;
        this.clearButton.classList.toggle("covered", settled === 0);
        write(this.clearButton, `Clear ${settled} answered`);
        changed?.();
      },
    };
  }

  get #cards() {
    return [...this.#threads.values()].flatMap((cards) => [...cards.values()]);
  }

  get size() {
    return this.#cards.length;
  }

  get waiting() {
    return this.#cards.filter((card) => !card.settled).length;
  }

  // threads are those that have cards.
  get threads() {
    return [...this.#threads.keys()];
  }

  // sync brings the cards of the given threads up to date, and drops those of deleted ones.
  // It adds one for each new ask that wants picks, and returns how many wait.
  sync(summaries, wants = () => true) {
    const fresh = [];
    for (const thread of summaries) {
      const cards = this.#threads.get(thread.id) ?? new Map();
      for (const card of cards.values()) {
        if (isDeleted(thread)) card.element.remove();
        else card.sync(thread);
      }
      if (isDeleted(thread)) this.#threads.delete(thread.id);
      const asks = thread.asks.filter((ask) => !ask.expired && !cards.has(ask.id) && !this.#wasCleared(ask) && wants(ask));
      fresh.push(...asks.map((ask) => ({ thread, ask })));
    }
    if (this.#options.link) fresh.sort((a, b) => byAge(a.ask.asked, b.ask.asked));
    for (const { thread, ask } of fresh) {
      const card = new Card(thread, ask, this.#options);
      card.sync(thread);
      this.#threads.set(thread.id, (this.#threads.get(thread.id) ?? new Map()).set(ask.id, card));
      this.element.append(card.element);
    }
    this.#options.changed();
    return fresh.filter(({ ask }) => isOpen(ask)).length;
  }

  #wasCleared(ask) {
    return ask.answered && this.#cleared.has(ask.id);
  }

  // showWaiting goes to the first card that takes an answer.
  showWaiting() {
    const element = this.#cards.find((card) => !card.settled)?.element;
    element?.setAttribute("tabindex", -1);
    element?.focus();
  }

  #clearByHand() {
    this.element.focus({ preventScroll: true });
    this.clear();
  }

  // clear removes the cards that have been answered.
  clear() {
    for (const [thread, cards] of this.#threads) {
      for (const [id, card] of cards) {
        if (!card.settled) continue;
        card.element.remove();
        cards.delete(id);
        this.#cleared.add(id);
      }
      if (cards.size === 0) this.#threads.delete(thread);
    }
    this.#options.changed();
  }
}
