// A deck is a column of cards. A refresh only ever adds to its end: a card that
// has been answered keeps its place until the user clears it.

import { Card } from "./card.js";
import { button, h, write } from "./dom.js";
import { isOpen } from "./format.js";

export class Deck {
  element = h("div", { class: "deck", tabindex: -1 });
  clearButton = button("Clear answered", () => this.#clear(), "link covered");
  #threads = new Map(); // of cards, by thread and then by interrupt
  #options;

  // With link, cards lead to their threads. Changed is called when a count may have.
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

  // threads are those with a card whose outcome is not yet known.
  get threads() {
    const open = (card) => !card.settled || card.queuedElsewhere;
    return [...this.#threads].filter(([, cards]) => [...cards.values()].some(open)).map(([id]) => id);
  }

  // sync brings the cards of the given threads up to date, and returns how many it added.
  sync(summaries) {
    let added = 0;
    for (const thread of summaries) {
      const cards = this.#threads.get(thread.id) ?? new Map();
      for (const card of cards.values()) card.sync(thread);
      for (const ask of thread.asks) {
        if (!isOpen(ask) || cards.has(ask.id)) continue;
        const card = new Card(thread, ask, this.#options);
        this.#threads.set(thread.id, cards.set(ask.id, card));
        this.element.append(card.element);
        added++;
      }
    }
    this.#options.changed();
    return added;
  }

  #clear() {
    this.element.focus({ preventScroll: true });
    for (const [thread, cards] of this.#threads) {
      for (const [id, card] of cards) {
        if (!card.settled) continue;
        card.element.remove();
        cards.delete(id);
      }
      if (cards.size === 0) this.#threads.delete(thread);
    }
    this.#options.changed();
  }
}
