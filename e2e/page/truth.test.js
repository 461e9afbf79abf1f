// What the page says has happened is what the thread's stored decisions say.

import assert from "node:assert/strict";
import { call, cardOf, eventually, fitsPhone, follow, nested, press, refund, scenario, sees, shot } from "./kit.js";

const headings = (scope) => scope.locator(".call > details > summary").allTextContents();

async function edit(card, amount) {
  await press(card, "Edit");
  await card.getByLabel("amount").fill(amount);
  await press(card, "Approve with changes");
}

scenario("an edited call shows what ran and who changed it, at any depth and after a crash", async (world) => {
  await world.start("t", "Refund order 7", nested({ calls: [call("refund", { amount: 48.5, gate: "never" })] }));
  await edit(await world.open(), "20");
  await eventually(world.effects, ['refund {"amount":20,"gate":"never"}']);
  const page = await world.open({ server: 1, hash: "#thread=t" });
  await page.getByText("Transcript of billing").click();
  await page.getByText("Transcript of clerk").click();
  const clerk = page.locator(".fold .fold");
  await eventually(() => headings(clerk), ["refund20 · neverRunning, edited"]);
  await sees(clerk, /^Edited and approved by user0, .*\d:\d\d/);

  await world.control("restart");
  await eventually(() => headings(clerk), ["refund20 · neverWaiting, edited"]);
  await sees(clerk, "may have taken effect");
  await world.control("release", { gate: "never" });
  await press(page, "Run again");
  await eventually(() => headings(clerk), ["refund20 · neverDone, edited"]);
  assert.deepEqual((await clerk.locator(".decision").allTextContents()).map((text) => text.split(",")[0]), ["Edited and approved by user0", "Approved by you"]);
  await clerk.locator(".call summary").click();
  assert.deepEqual(await clerk.locator(".inside dd").allTextContents(), ["20", "never", "48.5", "never"]);
  await shot(page, "edited");
});

scenario("a call that was started and then dropped has no result, and is not withdrawn", async (world) => {
  await world.ask("t", call("refund", { amount: 5, gate: "never" }));
  const page = await world.open({ hash: "#thread=t" });
  await press(page, "Approve");
  await eventually(world.effects, ['refund {"amount":5,"gate":"never"}']);
  await press(page, "Cancel run");
  await sees(page.locator(".composer"), "It drops the unfinished work.");
  await page.getByLabel("Message").fill("Never mind");
  await press(page, "Send");
  await sees(page, "Heard: Never mind");
  assert.deepEqual(await headings(page), ["refund5 · neverNo result"]);
  await sees(page, "may have taken effect");
});

scenario("an answered card shows the answer that counts, and strikes out the rest", async (world) => {
  for (const thread of ["edited", "unsent", "mine"]) await world.ask(thread, refund(48.5));
  await world.ask("asked", call("ask_user", { question: "Which size?", choices: ["Small", "<b>Large</b>"] }));
  const page = await world.open();
  const other = await world.open({ server: 1 });
  const outcome = (thread) => cardOf(page, thread).locator(".outcome").textContent();
  const struck = (thread) =>
    cardOf(page, thread)
      .locator("dd .text, input")
      .evaluateAll((all) => all.filter((e) => getComputedStyle(e).textDecorationLine === "line-through").map((e) => e.value ?? e.textContent));
  await press(cardOf(page, "unsent"), "Edit");
  await cardOf(page, "unsent").getByLabel("amount").fill("3");
  await edit(cardOf(page, "mine"), "10");
  const height = async () => (await page.locator(".deck").boundingBox()).height;
  const before = await height();

  await edit(cardOf(other, "edited"), "20");
  await press(cardOf(other, "unsent"), "Approve");
  await press(cardOf(page, "asked"), "<b>Large</b>");
  await eventually(() => outcome("edited"), "Edited and approved by user1 · amount: 20");
  await eventually(() => outcome("unsent"), "Approved by user1");
  await eventually(() => outcome("mine"), "Edited and approved by you · amount: 10");
  await eventually(() => outcome("asked"), "Answered by you · <b>Large</b>");
  assert.deepEqual(await Promise.all(["edited", "unsent", "mine"].map(struck)), [["48.5"], ["3"], ["48.5"]]);
  assert.equal(await height(), before);
  await shot(page, "answered");
  await page.setViewportSize({ width: 360, height: 740 });
  await fitsPhone(page, "phone-answered");
});

scenario("a node says how many of its tasks wait", async (world) => {
  await world.ask("t", refund(1), call("look", {}), call("look", {}));
  const page = await world.open({ hash: "#thread=t&tab=graph" });
  await eventually(() => page.locator(".node.waiting .note").allTextContents(), ["waiting · 1 of 3"]);
});

scenario("a call that no one was asked about names the decision that allowed it", async (world) => {
  await world.start("t", "Refund both", { "Refund both": [{ calls: [refund(1)] }, { calls: [refund(2)] }] });
  const page = await world.open({ hash: "#thread=t" });
  await sees(page, "Approve");
  const { interrupts } = await (await fetch(`${world.urls[0]}command/show?thread=t`)).json();
  const body = JSON.stringify({ thread: "t", replies: [{ id: interrupts[0].ID, decision: "approve", always: true }] });
  assert.equal((await fetch(`${world.urls[0]}command/resume`, { method: "POST", body })).status, 200);
  await eventually(() => headings(page), ["refund1Done", "refund2Done"]);
  const rulings = await page.locator(".ruling").allTextContents();
  assert.match(rulings[0], /^Approved, and always allowed by you, /);
  assert.match(rulings[1], /^Allowed without asking: always allowed by you, /);
});

scenario("a response and a rejection are not drawn as results", async (world) => {
  await world.ask("t", refund(1), refund(2));
  const page = await world.open({ hash: "#thread=t" });
  const [first, second] = ["amount1", "amount2"].map((hasText) => page.getByRole("article").filter({ hasText }));
  await press(first, "Respond");
  await first.getByRole("textbox").fill("Paid by hand");
  await press(first, "Send response");
  await press(second, "Reject");
  await second.getByRole("textbox").fill("Too old");
  await press(second, "Reject call");
  await eventually(() => headings(page), ["refund1Answered by a reviewer", "refund2Rejected"]);
  const rulings = await page.locator(".ruling").allTextContents();
  assert.match(rulings[0], /^Answered by you, .*Paid by handThe call did not run\.$/);
  assert.match(rulings[1], /^Rejected by you, .*Too oldThe call did not run\.$/);
  await shot(page, "declined");
  await follow(page, "Decisions");
  await eventually(() => page.locator(".record .said").allTextContents().then((all) => all.sort()), ["Paid by hand", "Too old"]);
  await shot(page, "record");
});

scenario("a queued decision is still there after a reload", async (world) => {
  await world.ask("t", refund(48.5), call("look", { gate: "slow" }));
  const page = await world.open({ hash: "#thread=t" });
  await edit(page, "20");
  await sees(page, "Your answer is queued");
  await page.reload();
  await sees(page.getByRole("article"), "Edited and approved by you, and queued");
  await sees(page.locator(".ruling"), "and queued until the thread is free");
  assert.deepEqual(await page.locator(".card .queued dd").allTextContents(), ["20"]);
  assert.deepEqual(await headings(page), ["refund20Answer queued, edited", "lookslowRunning"]);
  await shot(page, "queued");
  await follow(page, "Approvals");
  await sees(cardOf(page, "t"), "by you, and queued");
  await world.control("release", { gate: "slow" });
  await sees(cardOf(page, "t"), /^Edited and approved by you$/);
});

scenario("your own answer is yours, though its reply was lost or the server has no name for you", async (world) => {
  for (const thread of ["lost", "inside", "other", "unsent"]) await world.ask(thread, refund(1));
  const page = await world.open({ server: 4 });
  await page.route("**/page/answer", (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await press(cardOf(page, "lost"), "Approve");
  await sees(cardOf(page, "lost"), /^Approved by you$/);

  await cardOf(page, "inside").getByRole("link").click();
  await press(page.locator(".thread"), "Approve");
  await sees(page, /^Approved by you$/);
  await page.goBack();
  await sees(cardOf(page, "inside"), /^Approved by you$/);
  assert.equal(await page.getByText("cannot be reached").count(), 0);

  // An answer that never left does not make someone else's decision yours.
  for (const thread of ["other", "unsent"]) {
    await page.route("**/page/answer", (route) => route.abort(), { times: 1 });
    await press(cardOf(page, thread), "Approve");
    await sees(cardOf(page, thread), "Your answer has not arrived. Send it again.");
  }
  await press(cardOf(await world.open({ server: 4 }), "other"), "Approve");
  await sees(cardOf(page, "other"), /^Approved elsewhere$/);
});

scenario("of 69 approvals the longest-waiting come first", async (world) => {
  // The oldest thread asks last, and the newest of the rest has just been written to.
  await world.start("late", "Think", { Think: [{ text: "Hm|", gate: "late", calls: [refund(68)] }] });
  const total = async () => (await (await fetch(`${world.urls[0]}page/waiting?limit=1`)).json()).total;
  for (let i = 0; i < 68; i++) {
    await world.ask(`t${i}`, refund(i));
    await eventually(total, i + 1);
  }
  await world.control("release", { gate: "late" });
  await eventually(total, 69);
  assert((await fetch(`${world.urls[0]}threads/t0`, { method: "PATCH", body: '{"metadata":{"seen":"yes"}}' })).ok);

  const page = await world.open();
  const amounts = async () => (await page.locator(".card dd").allTextContents()).map(Number);
  const upTo = (n) => Array.from({ length: n }, (_, i) => i);
  await eventually(amounts, upTo(50));
  assert.equal(await page.title(), "(69) Approvals · deepgraph");
  await press(page, "Show more (19 newer)");
  await eventually(amounts, upTo(69));
  await follow(page, "Threads");
  await press(page, "Show older threads");
  await eventually(() => page.getByRole("listitem").count(), 69);
});

scenario("Back keeps the place and what was typed, and deleted threads go away", async (world) => {
  for (let i = 0; i < 8; i++) await world.ask(`t${i}`, refund(i));
  const page = await world.open();
  const card = cardOf(page, "t6");
  await sees(card, "Asked less than a minute ago");
  assert.equal(await card.locator(".request").textContent(), "The user askedAbout t6");
  await card.getByRole("link").evaluate((link) => link.scrollIntoView({ block: "center" }));
  const place = await page.evaluate(() => scrollY);
  assert(place > 0);
  await card.getByRole("link").click();
  await press(page.locator(".thread"), "Edit");
  await page.getByLabel("amount").fill("20");
  await page.getByLabel("Message").fill("Half a thought");
  await page.goBack();
  await eventually(() => page.evaluate(() => scrollY), place);
  await page.goForward();
  assert.deepEqual([await page.getByLabel("amount").inputValue(), await page.getByLabel("Message").inputValue()], ["20", "Half a thought"]);

  const list = await world.open({ hash: "#threads" });
  await eventually(() => list.getByRole("listitem").count(), 8);
  assert((await fetch(`${world.urls[0]}threads/t6`, { method: "DELETE" })).ok);
  await sees(page, "This thread has been deleted.");
  assert.equal(await page.getByText("About t6").count(), 0);
  await eventually(() => list.getByRole("listitem").count(), 7);
  await page.goBack();
  await eventually(() => page.getByRole("article").count(), 7);
});

scenario("an agent's question has a card, with its choices and a box", async (world) => {
  const ask = (question, more) => call("ask_user", { question, ...more });
  await world.ask("free", ask("How should <b>we</b> pay you back?", { choices: ["Voucher", "Bank transfer"] }));
  await world.ask("picked", ask("Which size?", { choices: ["Small", "Large"] }));
  await world.ask("only", ask("Keep it?", { choices: ["Keep", "Return"], choices_only: true }));
  const page = await world.open();
  const free = cardOf(page, "free");
  await sees(free, "support has a question");
  await sees(free, "How should <b>we</b> pay you back?");
  await sees(cardOf(page, "only"), "Keep it?");
  assert.equal(await cardOf(page, "only").getByRole("textbox").count(), 0);
  await press(free, "Send answer");
  await sees(free, "The answer is empty.");
  await shot(page, "ask-user");
  await free.getByLabel("Or write your own answer").fill("In cash");
  await press(free, "Send answer");
  await press(cardOf(page, "picked"), "Large");
  await press(cardOf(page, "only"), "Return");
  for (const [thread, answer] of [["free", "In cash"], ["picked", "Large"], ["only", "Return"]]) {
    await sees(cardOf(page, thread), "Answered by you");
    await cardOf(page, thread).getByRole("link").click();
    await sees(page, `Heard: ${answer}`);
    await sees(page.locator(".ruling"), "Answered by you");
    await page.goBack();
  }
});
