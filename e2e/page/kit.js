// What the tests share: a browser, and a fresh world for each (see world_test.go).

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { chromium } from "playwright-core";

const patience = 30_000;

const executablePath =
  process.env.CHROMIUM ??
  process.env.PATH.split(delimiter)
    .flatMap((dir) => ["chromium", "chromium-browser", "google-chrome"].map((name) => join(dir, name)))
    .find(existsSync);
assert(executablePath, "Chromium is not on PATH: install it, or set CHROMIUM");

const browser = await chromium.launch({
  executablePath,
  args: ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"],
});
after(() => browser.close());

// eventually waits for read to give want.
export async function eventually(read, want) {
  const deadline = Date.now() + patience;
  while (Date.now() < deadline && !isDeepStrictEqual(await read(), want)) await sleep(50);
  assert.deepEqual(await read(), want);
}

export const call = (name, args, id = "") => ({ id, name, args: typeof args === "string" ? args : JSON.stringify(args) });
export const task = (to, description, id) => call("task", { subagent_type: to, description }, id);
export const refund = (amount) => call("refund", { amount });

// Both task calls have one id, as they do with models that number their calls.
export const nested = (last) => ({
  "Refund order 7": [{ text: "Billing can do that.", calls: [task("billing", "Look into order 7", "call_0")] }],
  "Look into order 7": [{ text: "It was paid twice.", calls: [task("clerk", "Return the second payment", "call_0")] }],
  "Return the second payment": [last],
});

export const focused = (page) => page.evaluate(() => document.activeElement.labels?.[0]?.textContent ?? document.activeElement.textContent);

export async function tabTo(page, text) {
  for (let i = 0; i < 40 && !(await focused(page)).startsWith(text); i++) await page.keyboard.press("Tab");
  assert.equal(await page.evaluate(() => getComputedStyle(document.activeElement).outlineStyle), "solid");
  assert((await focused(page)).startsWith(text), `Tab does not reach ${text}`);
}

export const follow = (scope, name) => scope.getByRole("link", { name, exact: true }).click();
export const press = (scope, name) => scope.getByRole("button", { name, exact: true }).click();
export const sees = (scope, text) => scope.getByText(text).filter({ visible: true }).first().waitFor();
export const cardOf = (page, thread) => page.getByRole("article").filter({ has: page.getByRole("link", { name: `Thread ${thread}`, exact: true }) });

export async function shot(page, name) {
  if (process.env.PAGE_SHOTS) await page.screenshot({ path: join(process.env.PAGE_SHOTS, `${name}.png`), fullPage: await page.evaluate(() => scrollY === 0) });
}

// fitsPhone fails if the page scrolls sideways, or a box that clips has lost something.
export async function fitsPhone(page, name) {
  await shot(page, name);
  const beyond = await page.evaluate(() => ({
    scroll: document.documentElement.scrollWidth > document.documentElement.clientWidth,
    clipped: [...document.querySelectorAll(".card, .text, .diff, .top")].filter((e) => e.scrollWidth > e.clientWidth + 1).length,
  }));
  assert.deepEqual(beyond, { scroll: false, clipped: 0 }, name);
}

// The page refreshes at once when it becomes visible, so the tests need not wait for its timer.
const refreshOften = () => setInterval(() => document.dispatchEvent(new Event("visibilitychange")), 300);

// scenario is a test with a world. It fails if the page throws, breaks its own
// content policy, or asks for anything outside the server's prefix.
export function scenario(name, run, settings = {}) {
  test(name, async (t) => {
    const control = async (action, body) => {
      const init = { method: "POST", body: JSON.stringify({ world: name, ...body }) };
      const response = await fetch(`${process.env.PAGE_CONTROL}/${action}`, init);
      const text = await response.text();
      assert(response.ok, text);
      return JSON.parse(text);
    };
    const urls = await control("new", settings);
    const faults = [];
    const world = {
      urls,
      control,
      effects: () => control("effects"),
      start: (thread, text, scripts, graph = "support") => control("start", { thread, text, scripts, graph }),
      learn: (scripts) => control("learn", { scripts }),
      // ask starts a thread whose agent makes the given calls.
      ask: (thread, ...calls) => world.start(thread, `About ${thread}`, { [`About ${thread}`]: [{ calls }] }),

      async tab(options) {
        const context = await browser.newContext({ viewport: { width: 1200, height: 900 }, ...options });
        t.after(() => context.close());
        context.setDefaultTimeout(patience);
        return context.newPage();
      },

      // With patient, the page is left to refresh at its own pace.
      async open({ server = 0, hash = "", patient = false, ...options } = {}) {
        const page = await world.tab(options);
        if (!patient) await page.addInitScript(refreshOften);
        page.on("pageerror", (error) => faults.push(error.stack));
        page.on("console", (m) => /Content.Security.Policy|Trusted/i.test(m.text()) && faults.push(m.text()));
        page.on("request", (r) => r.url().startsWith(urls[server]) || faults.push(`a request for ${r.url()}`));
        await page.goto(urls[server] + hash);
        return page;
      },
    };
    try {
      await run(world, t);
    } finally {
      assert.deepEqual(faults, []);
    }
  });
}
