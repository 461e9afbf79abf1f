// The buttons that stop a thread's work, and continue it.

import { post, repeatable } from "./api.js";
import { button, h, warn, write } from "./dom.js";
import { isOpen, sentence, sleeps } from "./format.js";

// action returns a function that makes a request, one at a time, and then calls done.
function action(request, done) {
  let busy = false;
  return async () => {
    if (busy) return;
    busy = true;
    await request().catch((error) => warn(sentence(error.message)));
    busy = false;
    done();
  };
}

// cancelButton cancels one of a thread's runs.
export function cancelButton(label, thread, run, done) {
  return button(label, action(() => post("cancel", { thread, run }), done), "link");
}

// resumeLabel returns "" if a resume would do nothing.
function resumeLabel(thread) {
  if (!thread.unfinished) return "";
  if (thread.status === "failed") return "Retry";
  const atBreakpoint = thread.status === "paused" && !thread.asks.some(isOpen) && !sleeps(thread);
  return thread.status === "stopped" || atBreakpoint ? "Continue" : "";
}

// controls is one button, so that the focus stays on it when Cancel turns into Continue.
export function controls(id, done) {
  const send = repeatable((body, run) => post("resume", { ...body, run }));
  const resume = action(() => send({ thread: id }), done);
  const cancel = action(() => post("cancel", { thread: id }), done);
  let cancels = false;
  const control = button("", () => (cancels ? cancel() : resume()));
  control.hidden = true;
  return {
    element: h("span", {}, control),
    update(thread) {
      cancels = thread.cancelable;
      const label = cancels ? "Cancel run" : resumeLabel(thread);
      write(control, label);
      control.className = cancels ? "" : "primary";
      control.hidden = !thread.rights.control || label === "";
    },
  };
}
