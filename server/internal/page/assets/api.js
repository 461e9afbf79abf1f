// Requests to the server. URLs are relative, so the page works under any prefix.

import { fill, notify } from "./dom.js";
import { sentence } from "./format.js";

// A Refusal is an error that the server sent.
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

const tokenKey = `deepgraph token ${location.pathname}`;
const dialog = document.getElementById("sign-in");
const input = dialog.querySelector("input");
const problem = dialog.querySelector(".problem");
let signingIn;

// signIn asks for the token, once for all the requests that need it.
function signIn(refused) {
  signingIn ??= new Promise((resolve) => {
    fill(problem, refused && "The server did not accept that token.");
    sessionStorage.removeItem(tokenKey);
    dialog.onclose = () => signingIn && dialog.showModal(); // nothing works without it
    dialog.onsubmit = (event) => {
      event.preventDefault();
      const token = input.value.trim();
      if (!/^[ -~]+$/.test(token)) {
        fill(problem, "A token has only ASCII letters, digits and punctuation.");
        return;
      }
      sessionStorage.setItem(tokenKey, token);
      input.value = "";
      signingIn = undefined;
      dialog.close();
      resolve();
    };
    dialog.showModal();
  });
  return signingIn;
}

export const hasToken = () => sessionStorage.getItem(tokenKey) !== null;

// signOut also forgets all that the page has read.
export function signOut() {
  sessionStorage.removeItem(tokenKey);
  location.reload();
}

async function request(path, init) {
  for (;;) {
    await signingIn;
    const token = sessionStorage.getItem(tokenKey);
    const headers = { ...init.headers, ...(token && { Authorization: `Bearer ${token}` }) };
    const signal = init.signal ?? AbortSignal.timeout(60_000); // a connection can die silently
    const response = await fetch(`page/${path}`, { ...init, headers, signal }).catch((cause) => {
      throw new Error("The server cannot be reached.", { cause });
    });
    if (response.ok) return response;
    if (response.status !== 401) {
      const body = await response.json().catch(() => ({}));
      throw new Refusal(response.status, body.detail ?? `The server answered with status ${response.status}.`);
    }
    if (token === sessionStorage.getItem(tokenKey)) await signIn(token !== null);
  }
}

export async function get(path, query) {
  return (await request(`${path}?${new URLSearchParams(query)}`, {})).json();
}

export async function post(path, body) {
  const headers = { "Content-Type": "application/json" };
  return (await request(path, { method: "POST", headers, body: JSON.stringify(body) })).json();
}

// crypto.randomUUID is missing on plain HTTP beyond loopback.
export function uuid() {
  const digit = () => (crypto.getRandomValues(new Uint8Array(1))[0] % 16).toString(16);
  return "xxxxxxxx-xxxx-4xxx-8xxx-xxxxxxxxxxxx".replace(/x/g, digit);
}

// repeatable returns a function that calls send with a request and an id. A request that
// may have arrived keeps its id when it is made again, so that it counts once.
export function repeatable(send) {
  let attempt = {};
  return async (body) => {
    const key = JSON.stringify(body);
    if (attempt.key !== key) attempt = { key, id: uuid() };
    try {
      const result = await send(body, attempt.id);
      attempt = {};
      return result;
    } catch (error) {
      if (error.status < 500) attempt = {};
      throw error;
    }
  };
}

// stream yields the values of a response that has one on each line.
export async function* stream(path, query, signal) {
  const response = await request(`${path}?${new URLSearchParams(query)}`, { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    for (const line of lines) yield JSON.parse(line);
  }
}

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// poll calls refresh again and again, never twice at once, until signal aborts.
// It returns a function that brings the next call forward.
export function poll(refresh, signal) {
  let wake, hurried, failed;
  const hurry = () => {
    hurried = true;
    wake?.();
  };
  document.addEventListener("visibilitychange", hurry, { signal });
  queueMicrotask(async () => {
    while (!signal?.aborted) {
      hurried = false;
      try {
        await refresh();
        if (failed) notify("");
        failed = false;
      } catch (error) {
        notify(`${sentence(error.message)} Trying again…`);
        failed = true;
      }
      await sleep(200);
      if (!hurried) {
        await new Promise((resolve) => {
          wake = resolve;
          setTimeout(resolve, document.hidden ? 15_000 : 1500);
        });
      }
    }
    if (failed) notify("");
  });
  return hurry;
}
