// The answers that this tab has sent, by interrupt. They outlive a view and a reload, so that
// the page knows its user's own decisions even where the server has no name for them.

const key = `deepgraph answers ${location.pathname}`;
const kept = 200;
const attempts = new Map(JSON.parse(sessionStorage.getItem(key) ?? "[]"));

// attemptAt returns {run, arrived}, or undefined if no answer was sent.
export const attemptAt = (interrupt) => attempts.get(interrupt);

// remember takes undefined for an answer that was not used.
export function remember(interrupt, attempt) {
  attempts.delete(interrupt);
  if (attempt) attempts.set(interrupt, attempt);
  sessionStorage.setItem(key, JSON.stringify([...attempts].slice(-kept)));
}
