// A card shows one approval or question and takes its answer. Only its user can
// change its size: what the server says is laid over the row of buttons.

import { get, post, Refusal, sleep } from "./api.js";
import { announce, button, fill, h, newID, notify } from "./dom.js";
import { count, isOpen, moment, outcomeOf, outcomes, threadLink } from "./format.js";
import { argsEditor, textEditor } from "./forms.js";
import { indent, quote, stringOf } from "./json.js";
import { longText, showValue } from "./value.js";

// What a card says in place of its buttons, when its user may not answer.
const deciders = {
  user: "This waits for the thread's owner.",
  reviewer: "This waits for a reviewer.",
  admin: "This waits for an admin.",
};

export class Card {
  settled = false; // it takes no answer
  queuedElsewhere = false; // another answer is on its way, and may yet be taken or given back
  #sending = false;
  #told = false; // it shows what became of an answer given here
  #sawTaken = false; // and the server has since agreed that it no longer waits
  #attempt = {};
  #thread;
  #ask;
  #changed;
  #form = h("div", { class: "form" });
  #problem = h("p", { class: "problem", role: "alert" });
  #buttons = h("div", { class: "buttons" });
  #outcome = h("p", { class: "outcome", tabindex: -1, hidden: true });

  // The card calls changed when it settles or opens again.
  constructor(thread, ask, { link, changed }) {
    this.#thread = thread.id;
    this.#ask = ask;
    this.#changed = changed;
    const { title, body } = ask.approval ? describeApproval(ask.approval) : describeQuestion(ask.question);
    const heading = h("h2", { id: newID() }, title);
    this.element = h(
      "article",
      { class: "card", "aria-labelledby": heading.id },
      h("header", {}, heading, link && h("a", { href: threadLink(thread.id) }, "Thread ", h("bdi", {}, thread.id))),
      thread.owner && h("p", { class: "quiet" }, "For ", h("bdi", {}, thread.owner)),
      thread.parent && h("p", { class: "quiet" }, "A background task of ", h("a", { href: threadLink(thread.parent) }, "thread ", h("bdi", {}, thread.parent))),
      ask.deadline && h("p", { class: "deadline" }, "Expires on ", h("time", { datetime: ask.deadline }, moment(ask.deadline))),
      body,
      this.#form,
      this.#problem,
      h("footer", {}, this.#buttons, this.#outcome),
    );
    if (ask.decider) this.#show(null, h("p", { class: "quiet" }, deciders[ask.decider] ?? deciders.admin));
    else if (ask.approval) this.#offerDecisions();
    else this.#offerAnswers();
  }

  // sync takes the server's latest summary of the thread.
  sync({ asks, decisions = [], last_run: lastRun, error }) {
    if (this.#sending) return;
    const ask = asks.find(({ id }) => id === this.#ask.id);
    const taken = !ask || !isOpen(ask);
    this.queuedElsewhere = !this.#told && Boolean(ask?.answered);
    if (this.#told && !taken && lastRun && lastRun === this.#attempt.run) {
      // The run that carried the answer has ended, and has given it back.
      this.#reopen();
      fill(this.#problem, `Your answer was not used. ${error ?? ""}`);
    } else if (this.#told && !this.#sawTaken) this.#sawTaken = taken; // a reply may be older than the answer
    else if (!taken && this.settled) this.#reopen();
    else if (taken && !this.#told) this.#settleElsewhere(ask, decisions.findLast(({ id }) => id === this.#ask.id));
  }

  #settleElsewhere(ask, decision) {
    let text = "No longer waiting";
    if (ask?.expired) text = outcomeOf({ stage: "expired" });
    else if (ask) text = "Another answer is queued";
    else if (decision && decision.stage !== "waiting") text = outcomeOf(decision, " elsewhere");
    else if (this.settled) return; // the summary has only the latest decisions
    if (!this.settled || text !== this.#outcome.textContent) this.#settle(text, "gone");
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
      editor.element.querySelector("textarea").focus();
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

  #offerAnswers() {
    const { choices, text, schema } = this.#ask.question;
    if (choices) {
      const label = (json) => ({ true: "Yes", false: "No" })[json] ?? (stringOf(json) || json);
      this.#show(null, choices.map((json) => button(label(json), () => this.#send({ json }))));
      return;
    }
    const editor = textEditor(text ? "Your answer" : "Your answer (JSON)", "", { json: !text, rows: 2 });
    if (!text && schema) {
      editor.element.append(h("details", {}, h("summary", {}, "Schema of the answer"), longText(indent(schema), "code")));
    }
    const submit = () => {
      const value = editor.read();
      if (value !== undefined) this.#send({ json: text ? quote(value) : value }, editor);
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
    const run = { thread: this.#thread, run: this.#attempt.run, interrupt: this.#ask.id };
    const pressed = document.activeElement;
    let queued = false;
    this.#sending = true;
    fill(this.#problem);
    this.#cover("Sending…", "gone");
    try {
      let receipt = await post("answer", { ...run, ...answer });
      queued = !receipt.accepted;
      if (queued) this.#cover("Your answer is queued until the thread is free.", "gone");
      while (!receipt.accepted) receipt = await receiptOf(run);
      this.#tell(outcomes[receipt.decision] ?? "Answer sent", receipt.decision === "reject" ? "declined" : "accepted");
    } catch (error) {
      if (error.status === 409) {
        this.#tell("Someone else got there first. Your answer was not used.", "lost");
        return;
      }
      if (error.status === 410) {
        this.#tell("It had expired. Your answer was not used.", "lost");
        return;
      }
      if (error.status < 500) this.#attempt = {};
      const hadFocus = document.activeElement === this.#outcome;
      this.#reopen();
      if (hadFocus) pressed.focus();
      if (queued) {
        notify(`Your answer was not used: ${error.message}`);
        setTimeout(notify, 15_000, "");
      } else if (error.status === 422 && editor) editor.refuse(error.message);
      else fill(this.#problem, error.message);
    } finally {
      this.#sending = false;
    }
  }

  #tell(text, kind) {
    this.#told = true;
    this.#settle(text, kind);
    announce(text);
  }

  #settle(text, kind) {
    this.settled = true;
    this.element.classList.add("settled");
    this.#cover(text, kind);
    this.#changed();
  }

  #cover(text, kind) {
    fill(this.#outcome, text).className = `outcome ${kind}`;
    this.#outcome.hidden = false;
    if (this.#buttons.contains(document.activeElement)) this.#outcome.focus({ preventScroll: true });
    this.#lock(true);
  }

  #reopen() {
    if (this.#told) this.#attempt = {};
    this.settled = this.#told = this.#sawTaken = false;
    this.element.classList.remove("settled");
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
    for (const input of this.#form.querySelectorAll("textarea")) input.readOnly = locked;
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

// crypto.randomUUID is missing on plain HTTP beyond loopback.
function uuid() {
  const digit = () => (crypto.getRandomValues(new Uint8Array(1))[0] % 16).toString(16);
  return "xxxxxxxx-xxxx-4xxx-8xxx-xxxxxxxxxxxx".replace(/x/g, digit);
}

function describeApproval({ agent, tool, args, diff, description, chain, in_doubt: inDoubt, starts }) {
  const delegates = [...chain.slice(1).map((link) => link.agent), agent];
  const delegation = (link, i) =>
    h(
      "li",
      {},
      h("p", {}, h("bdi", {}, link.agent), " delegated to ", h("bdi", {}, delegates[i])),
      link.description && longText(link.description, ""),
    );
  const warning = () =>
    h(
      "p",
      { class: "warning" },
      h("strong", {}, "This call may already have run. "),
      `It was started ${starts > 1 ? count(starts, "time") : "once"} and left no result. `,
      "Check whether it took effect before you run it again. If it did, respond with what it did.",
    );
  return {
    title: [h("bdi", {}, agent), h("span", { class: "quiet" }, " wants to run "), h("code", {}, tool)],
    body: [
      inDoubt && warning(),
      description && h("div", {}, longText(description, "")),
      chain.length > 0 && h("ol", { class: "chain", "aria-label": "Delegation" }, chain.map(delegation)),
      h("div", { class: "subject" }, showValue(args, diff)),
    ],
  };
}

function describeQuestion({ node, key, value }) {
  return {
    title: [h("bdi", {}, node), h("span", { class: "quiet" }, " asks "), h("code", {}, key)],
    body: !["", "null", "{}"].includes(value) && h("div", { class: "subject" }, showValue(value)),
  };
}
