// A card shows one approval or question and takes its answer. Only its user can
// change its size: what the server says is laid over the row of buttons.

import { get, post, Refusal, sleep, uuid } from "./api.js";
import { describeAsk } from "./ask.js";
import { attemptAt, remember } from "./attempts.js";
import { isMine, outcomeOf, untilFree, verbOf } from "./decision.js";
import { announce, button, fill, h, newID, warn, write } from "./dom.js";
import { argsEditor, schemaEditor } from "./fields.js";
import { isOpen, moment, sentence, span, threadLink } from "./format.js";
import { textEditor } from "./forms.js";
import { quote, stringOf } from "./json.js";
import { longText, showValue } from "./value.js";

// What a card says in place of its buttons, when its user may not answer.
const deciders = {
  user: "This waits for the thread's owner.",
  reviewer: "This waits for a reviewer.",
  admin: "This waits for an admin.",
};

const unreachable = "The server cannot be reached, so your answer may not have arrived.";

const toneOf = (decision) => (decision === "reject" ? "declined" : "accepted");

export class Card {
  settled = false; // it takes no answer
  #sending = false;
  #told = false; // it shows what became of an answer given here
  #sawTaken = false; // and the server has since agreed that it no longer waits
  #sentForm = false; // the latest answer given here is what its form holds
  #attempt = {};
  #thread;
  #ask;
  #changed;
  #age = h("span", {});
  #form = h("div", { class: "form" });
  #problem = h("p", { class: "problem", role: "alert" });
  #buttons = h("div", { class: "buttons" });
  #verdict = h("span", {});
  #gist = h("span", {});
  #outcome = h("p", { class: "outcome", tabindex: -1, hidden: true }, h("span", {}, this.#verdict, this.#gist));

  // The card calls changed when it settles or opens again.
  constructor(thread, ask, { link, changed }) {
    this.#thread = thread.id;
    this.#ask = ask;
    this.#changed = changed;
    const { title, body } = describeAsk(ask);
    const heading = h("h2", { id: newID() }, title);
    const item = ask.item && h("p", { class: "item", id: newID() }, "For ", h("code", {}, ask.item));
    this.element = h(
      "article",
      { class: "card", "aria-labelledby": item ? `${heading.id} ${item.id}` : heading.id },
      h("header", {}, heading, link && h("a", { href: threadLink(thread.id) }, "Thread ", h("bdi", {}, thread.id))),
      item,
      h("p", { class: "about" }, this.#age, thread.owner && [" · For ", h("bdi", {}, thread.owner)]),
      thread.parent && h("p", { class: "quiet" }, "A background task of ", h("a", { href: threadLink(thread.parent) }, "thread ", h("bdi", {}, thread.parent))),
      ask.deadline && h("p", { class: "deadline" }, "Expires on ", h("time", { datetime: ask.deadline }, moment(ask.deadline))),
      thread.request && h("div", { class: "request" }, h("p", {}, "The user asked"), longText(thread.request, "")),
      body,
      this.#form,
      this.#problem,
      h("footer", {}, this.#buttons, this.#outcome),
    );
    if (ask.decider) this.#show(null, h("p", { class: "quiet" }, deciders[ask.decider] ?? deciders.admin));
    else if (ask.approval) this.#offerDecisions();
    else if (ask.to_user) this.#offerChoices();
    else this.#offerAnswers();
    this.#showQueued(thread.decisions?.findLast(({ id }) => id === ask.id));
  }

  // sync takes the server's latest summary of the thread.
  sync({ asks, decisions = [], last_run: lastRun, error }) {
    write(this.#age, `Asked ${span(this.#ask.asked)} ago`);
    if (this.#sending) return;
    const ask = asks.find(({ id }) => id === this.#ask.id);
    const taken = !ask || !isOpen(ask);
    const decision = decisions.findLast(({ id }) => id === this.#ask.id);
    const unconfirmed = attemptAt(this.#ask.id)?.arrived === false;
    if (taken && unconfirmed) this.#confirm();
    else if (this.#told && !taken && lastRun && lastRun === this.#attempt.run) {
      // The run that carried the answer has ended, and has given it back.
      this.#reopen();
      fill(this.#problem, `Your answer was not used. ${error ? sentence(error) : ""}`);
    } else if (this.#told && !this.#sawTaken) this.#sawTaken = taken; // a reply may be older than the answer
    else if (!taken && this.settled) this.#reopen();
    else if (taken && !this.#told) this.#settleElsewhere(ask, decision);
    else if (unconfirmed && this.#problem.textContent === unreachable) fill(this.#problem, "Your answer has not arrived. Send it again.");
    if (this.settled && decision) this.#showStored(decision);
  }

  // showStored keeps an answered card from showing values that were not used as though they were.
  #showStored({ decision, gist }) {
    write(this.#gist, gist ? ` · ${gist}` : "");
    this.element.classList.toggle("replaced", decision === "edit");
  }

  // showQueued adds what the queued answer says, to a card that is made while it waits.
  #showQueued(decision) {
    if (decision?.stage !== "queued" || !(decision.answer || decision.message)) return;
    const said = decision.answer ? showValue(decision.answer) : longText(decision.message, "");
    this.#form.before(h("div", { class: "subject queued" }, h("p", { class: "speaker" }, "The queued answer"), said));
  }

  #settleElsewhere(ask, decision) {
    let text = "No longer waiting";
    if (ask?.expired) text = outcomeOf({ stage: "expired" });
    else if (decision?.stage === "queued") text = `${outcomeOf(decision)}, and queued`;
    else if (decision && decision.stage !== "waiting") text = outcomeOf(decision, " elsewhere");
    else if (ask) text = "Another answer is queued";
    else if (this.settled) return; // the summary has only the latest decisions
    const isStored = decision?.answered && decision.stage !== "queued";
    if (!this.settled || text !== this.#verdict.textContent) this.#settle(text, isStored && isMine(decision) ? toneOf(decision.decision) : "gone");
  }

  #offerDecisions() {
    const { args, decisions, in_doubt: inDoubt } = this.#ask.approval;
    const editors = {}; // kept, so that Cancel loses nothing
    const open = (decision, label, key, make, kind = "primary") => {
      const editor = (editors[decision] ??= make());
      const submit = () => {
        const value = editor.read();
        if (value !== undefined) this.#send({ decision, [key]: value }, editor);
      };
      const cancel = () => {
        offer();
        offered[decision].focus();
      };
      this.#show(editor, button(label, submit, kind), button("Cancel", cancel));
      this.element.onkeydown = (event) => {
        if (event.key === "Escape" && !event.isComposing && !this.#locked) cancel();
      };
      editor.element.querySelector("textarea, input").focus();
    };
    const reason = () => textEditor("Reason, for the agent (optional)", "", { rows: 2 });
    const result = () => textEditor("What the agent gets as the result. The tool does not run.", "", { rows: 2 });
    const offered = {
      approve: button(inDoubt ? "Run again" : "Approve", () => this.#send({ decision: "approve" }), !inDoubt && "primary"),
      edit: button("Edit", () => open("edit", "Approve with changes", "json", () => argsEditor(args))),
      reject: button("Reject", () => open("reject", "Reject call", "text", reason, "danger")),
      respond: button("Respond", () => open("respond", "Send response", "text", result)),
    };
    const offer = () => {
      this.element.onkeydown = null;
      this.#show(null, decisions.map((decision) => offered[decision]));
    };
    offer();
  }

  #offerChoices() {
    const { choices = [], free_text: freeText } = this.#ask.to_user;
    const picks = choices.map((choice) => button(choice, () => this.#send({ json: quote(choice) })));
    if (!freeText) {
      this.#show(null, picks);
      return;
    }
    const editor = textEditor(picks.length > 0 ? "Or write your own answer" : "Your answer", "", { rows: 2 });
    editor.element.prepend(h("div", { class: "buttons choices" }, picks));
    this.#show(editor, button("Send answer", () => this.#send({ json: quote(editor.read()) }, editor), "primary"));
  }

  #offerAnswers() {
    const { choices, schema } = this.#ask.question;
    if (choices) {
      const label = (json) => ({ true: "Yes", false: "No" })[json] ?? (stringOf(json) || json);
      this.#show(null, choices.map((json) => button(label(json), () => this.#send({ json }))));
      return;
    }
    const editor = schemaEditor("Your answer", JSON.parse(schema || "{}"));
    const submit = () => {
      const json = editor.read();
      if (json !== undefined) this.#send({ json }, editor);
    };
    this.#show(editor, button("Send answer", submit, "primary"));
  }

  #show(editor, ...buttons) {
    fill(this.#form, editor?.element);
    fill(this.#problem);
    fill(this.#buttons, buttons);
  }

  get #locked() {
    return this.#sending || this.settled;
  }

  async #send(answer, editor) {
    if (this.#locked) return;
    // The same answer keeps its run id, so trying again after a lost reply is safe.
    const key = JSON.stringify(answer);
    if (this.#attempt.key !== key) this.#attempt = { key, run: uuid() };
    const { run } = this.#attempt;
    this.#sentForm = Boolean(editor);
    remember(this.#ask.id, { run, arrived: false });
    await this.#follow(run, (about) => post("answer", { ...about, ...answer }), editor);
  }

  // confirm finds out whether what took the request was an answer whose reply was lost.
  async #confirm() {
    const { run } = attemptAt(this.#ask.id);
    this.#attempt = { run };
    await this.#follow(run, (about) => get("answer", about));
  }

  // follow shows what becomes of the answer that a run carries. First gives its first receipt.
  async #follow(run, first, editor) {
    const about = { thread: this.#thread, run, interrupt: this.#ask.id };
    const pressed = document.activeElement;
    let queued = false;
    this.#sending = true;
    fill(this.#problem);
    this.#cover("Sending…", "gone");
    try {
      let receipt = await first(about);
      remember(about.interrupt, { run, arrived: true });
      queued = !receipt.accepted;
      if (queued) this.#cover(`Your answer is ${untilFree}.`, "gone");
      while (!receipt.accepted) receipt = await receiptOf(about);
      this.#tell(`${verbOf(receipt.decision)} by you`, toneOf(receipt.decision));
    } catch (error) {
      const isFinal = error.status < 500;
      if (isFinal) remember(about.interrupt, undefined);
      if (error.status === 409) this.#tell("Someone else got there first. Your answer was not used.", "lost");
      else if (error.status === 410) this.#tell("It had expired. Your answer was not used.", "lost");
      else {
        if (isFinal) this.#attempt = {};
        const hadFocus = document.activeElement === this.#outcome;
        this.#reopen();
        if (hadFocus) pressed.focus();
        this.#refuse(error, queued, editor);
      }
    } finally {
      this.#sending = false;
    }
  }

  #refuse(error, wasQueued, editor) {
    if (wasQueued) {
      // The card may be out of sight by now, and the notice does not last.
      warn(`Your answer was not used: ${error.message}`);
      fill(this.#problem, sentence(error.message));
    } else if (error.status === 422 && editor) editor.refuse(error.message);
    else if (error.status === 404) fill(this.#problem, "Your answer was not used.");
    else fill(this.#problem, error instanceof Refusal ? sentence(error.message) : unreachable);
  }

  #tell(text, kind) {
    this.#told = true;
    this.#settle(text, kind);
    announce(text);
  }

  #settle(text, kind) {
    this.settled = true;
    this.element.classList.add("settled");
    this.#form.classList.toggle("unused", !(this.#told && this.#sentForm && kind !== "lost"));
    fill(this.#problem);
    this.#cover(text, kind);
    this.#changed();
  }

  #cover(text, kind) {
    fill(this.#verdict, text);
    this.#outcome.className = `outcome ${kind}`;
    this.#outcome.hidden = false;
    if (document.activeElement.matches("button") && this.element.contains(document.activeElement)) this.#outcome.focus({ preventScroll: true });
    this.#lock(true);
  }

  #reopen() {
    if (this.#told) this.#attempt = {};
    if (this.settled) remember(this.#ask.id, undefined);
    this.element.querySelector(".queued")?.remove();
    this.settled = this.#told = this.#sawTaken = false;
    this.element.classList.remove("settled");
    this.#form.classList.remove("unused");
    this.#showStored({});
    this.#lock(false);
    if (document.activeElement === this.#outcome) {
      // Not to a button, where a key that is already on its way would approve.
      this.element.tabIndex = -1;
      this.element.focus({ preventScroll: true });
    }
    this.#outcome.hidden = true;
    this.#changed();
  }

  #lock(locked) {
    this.#buttons.classList.toggle("covered", locked);
    for (const input of this.#form.querySelectorAll("textarea, input")) input.readOnly = locked;
    for (const control of this.#form.querySelectorAll("button, select")) control.disabled = locked;
  }
}

// receiptOf asks whether a queued answer has now been taken up. It throws if
// that will never happen.
async function receiptOf(run) {
  await sleep(1000);
  try {
    return await get("answer", run);
  } catch (error) {
    if (error instanceof Refusal && error.status < 500) throw error;
    return { accepted: false };
  }
}
