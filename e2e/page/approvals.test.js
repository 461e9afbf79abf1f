import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { call, cardOf, eventually, fitsPhone, focused, nested, press, refund, scenario, sees, shot, tabTo, task } from "./kit.js";

const lost = "Someone else got there first. Your answer was not used.";
const boxes = (locator) => locator.evaluateAll((all) => all.map((e) => JSON.stringify(e.getBoundingClientRect())));

scenario("every decision reaches the agent", async (world) => {
  await world.ask("approve", refund(1));
  await world.ask("edit", call("refund", '{"order":9007199254740993,"amount":2,"note":"a\\r\\nb","to":"x"}'));
  await world.ask("reject", refund(3));
  await world.ask("respond", refund(4));
  await world.ask("limited", call("publish", {}));
  const page = await world.open();
  await eventually(() => page.title(), "(5) Approvals · deepgraph");
  assert.deepEqual(await cardOf(page, "limited").getByRole("button").allTextContents(), ["Approve", "Reject"]);

  await cardOf(page, "approve").getByRole("button", { name: "Approve" }).dblclick();
  await sees(cardOf(page, "approve"), /^Approved by you$/);
  await eventually(world.effects, ['refund {"amount":1}']);

  let card = cardOf(page, "edit");
  await sees(card, "9007199254740993");
  await press(card, "Edit");
  const amount = card.getByLabel("amount");
  await amount.fill("20,5");
  await press(card, "Approve with changes");
  await sees(card, "Enter a number, such as 20 or 20.5.");
  await amount.fill("900");
  await press(card, "Approve with changes");
  const description = () => amount.evaluate((e) => document.getElementById(e.getAttribute("aria-describedby")).textContent);
  await eventually(description, "This must be at most 500.");
  assert.equal(await focused(page), "amount");
  await shot(page, "decisions");
  await amount.fill("20");
  await card.getByLabel("to", { exact: true }).fill('say "y"');
  await press(card, "Edit as JSON");
  await press(card, "Approve with changes");
  await sees(card, /^Edited and approved by you$/);
  await eventually(
    async () => (await world.effects()).slice(1),
    ['refund {"order":9007199254740993,"amount":20,"note":"a\\r\\nb","to":"say \\"y\\""}'],
  );

  card = cardOf(page, "reject");
  await press(card, "Reject");
  await card.getByLabel("Reason").fill("Too old");
  await press(card, "Reject call");
  await sees(card, "Rejected");

  card = cardOf(page, "respond");
  await press(card, "Respond");
  await press(card, "Send response");
  await sees(card, "write what the agent should get");
  await card.getByRole("textbox").fill("Paid by hand");
  await press(card, "Send response");
  await sees(card, "Answered by you");

  await cardOf(page, "respond").getByRole("link").click();
  await sees(page, "Heard: Paid by hand");
  await page.goBack();
  await cardOf(page, "reject").getByRole("link").click();
  await sees(page, /Heard: .*declined.*Too old/);
  await sees(page.locator(".call"), "Rejected by you");
  await sees(page.locator(".usage"), "test:scripted");
  await sees(page.locator(".usage"), "0.005");
  await page.goBack();
  await cardOf(page, "edit").getByRole("link").click();
  await page.locator(".call summary").filter({ hasText: "Done, edited" }).click();
  await sees(page.locator(".call"), "The model had asked for");
  await shot(page, "decided");
  await page.goBack();
  await press(page, "Clear 4 answered");
  assert.equal(await page.getByRole("article").count(), 1);
  assert.equal((await world.effects()).length, 2);
});

scenario("a card shows the delegation, and a file edit as a diff", async (world) => {
  await world.start("t", "Refund order 7", nested({ calls: [refund(5)] }));
  await world.ask("file", call("edit_file", { file_path: "/a", old_string: "a\nb\nc\nd\n", new_string: "a\nc\nX\nd\nY\n" }));
  await world.ask("long", call("publish", { text: `Harmless${"\n".repeat(99)}and the catch` }));
  const page = await world.open();
  await sees(cardOf(page, "t"), "clerk wants to run refund");
  assert.deepEqual(await cardOf(page, "t").getByRole("listitem").allTextContents(), [
    "support delegated to billingLook into order 7",
    "billing delegated to clerkReturn the second payment",
  ]);
  await eventually(() => page.locator(".diff > *").allTextContents(), ["a", "Removed: b", "c", "Added: X", "d", "Added: Y"]);
  await press(cardOf(page, "long"), "Show 89 more characters");
  await sees(page, "and the catch");
});

scenario("JSON loses nothing", async (world) => {
  const page = await world.open();
  const cases = await page.evaluate(async () => {
    const { indent, members, object } = await import("./assets/json.js");
    let seed = 1;
    const pick = (from) => from[(seed = (seed * 48271) % 2147483647) % from.length];
    const some = (make) => Array.from({ length: pick([0, 1, 2, 3, 6]) }, make);
    const word = () => some(() => pick(["a", "\\", '"', "}", "[", ",", ":", " ", "\u202E", "\ud800", "😀"])).join("");
    const record = (depth) => Object.fromEntries(some(() => [word(), value(depth - 1)]));
    const value = (depth) => pick([word, () => -1.5e30, () => null, ...(depth ? [() => some(() => value(depth - 1)), () => record(depth)] : [])])();
    return Array.from({ length: 300 }, () => {
      const json = JSON.stringify(record(3), null, pick([0, 1]));
      return { json, indented: indent(json), rebuilt: object(members(json)) };
    });
  });
  for (const { json, indented, rebuilt } of cases) {
    assert.deepEqual([JSON.parse(indented), JSON.parse(rebuilt)], [JSON.parse(json), JSON.parse(json)]);
  }
  const large = await page.evaluate(async () => {
    const { members } = await import("./assets/json.js");
    return members(JSON.stringify({ content: "\n".repeat(8e6) }))[0].json.length;
  });
  assert.equal(large, 16e6 + 2);
});

scenario("of two browsers that answer at once, one wins and the other is told", async (world) => {
  const rounds = [1, 2, 3, 4];
  for (const n of rounds) await world.ask(`t${n}`, refund(n));
  const pages = [await world.open(), await world.open({ server: 1 })];
  for (const n of rounds) {
    // Neither request leaves until both buttons have been pressed.
    const held = [];
    for (const page of pages) {
      await page.route("**/page/answer", (route) => held.push(route), { times: 1 });
      await press(cardOf(page, `t${n}`), "Approve");
    }
    await eventually(() => held.length, 2);
    await Promise.all(held.map((route) => route.continue()));
    const outcomes = () => Promise.all(pages.map((page) => cardOf(page, `t${n}`).locator(".outcome").textContent()));
    await eventually(async () => (await outcomes()).sort(), ["Approved by you", lost]);
  }
  await eventually(async () => (await world.effects()).sort(), rounds.map((n) => `refund {"amount":${n}}`));
});

scenario("an answer whose reply was lost can be sent again", async (world) => {
  await world.ask("t", refund(1));
  const page = await world.open();
  await sees(page, "wants to run");
  await page.route("**/page/waiting*", (route) => route.abort());
  await sees(page, "The server cannot be reached. Trying again…");
  await page.route("**/page/answer", (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await press(page, "Approve");
  await sees(cardOf(page, "t"), "The server cannot be reached, so");
  await press(page, "Approve");
  await sees(page, /^Approved by you$/);
  await page.unroute("**/page/waiting*");
  await page.getByText("Trying again").waitFor({ state: "detached" });
  await eventually(world.effects, ['refund {"amount":1}']);
});

scenario("an answer to a thread that is still running waits its turn", async (world) => {
  await world.ask("t", refund(1), call("look", { gate: "slow" }));
  const [mine, other] = [await world.open(), await world.open({ server: 1 })];
  await sees(other, "wants to run");
  await press(mine, "Approve");
  await sees(mine, "Your answer is queued");
  await sees(other, "Approved by user0, and queued");
  assert.deepEqual(await world.effects(), ['look {"gate":"slow"}']);
  await world.control("release", { gate: "slow" });
  await sees(mine, /^Approved by you$/);
  await sees(other, /^Approved by user0$/);
  await eventually(async () => (await world.effects()).slice(1), ['refund {"amount":1}']);
});

scenario("a call in doubt comes with a warning", async (world) => {
  await world.ask("t", call("publish", { gate: "never" }));
  const page = await world.open();
  await press(page, "Approve");
  await eventually(async () => (await world.effects()).length, 1);
  await world.control("restart");
  const card = page.getByRole("article").filter({ hasText: "This call may already have run." });
  await card.waitFor();
  assert.deepEqual(await card.getByRole("button").allTextContents(), ["Run again", "Reject", "Respond"]);
  assert.equal(await card.getByText("may already have run").count(), 1);
  await shot(page, "doubt");
  await press(card, "Respond");
  await card.getByRole("textbox").fill("It went out");
  await press(card, "Send response");
  await sees(card, "Answered by you");
  assert.equal((await world.effects()).length, 1);
});

scenario("a workflow's own questions can be answered", async (world) => {
  await world.start("t", "Begin", {}, "survey");
  const page = await world.open();
  const card = (key) => page.getByRole("article", { name: `ask asks ${key}` });
  await sees(card("sure"), "Go ahead?");
  await press(card("sure"), "Yes");
  await card("name").getByLabel("Your answer").fill('A "plan"');
  await press(card("name"), "Send answer");
  await card("plan").getByLabel("days").fill("0");
  await press(card("plan"), "Send answer");
  await sees(card("plan"), "This must be at least 1.");
  await shot(page, "questions");
  await press(card("plan"), "Edit as JSON");
  const box = card("plan").getByLabel("Your answer (JSON)");
  const overflow = '{"days": 99999999999999999999}';
  await box.fill(overflow);
  await press(card("plan"), "Send answer");
  await sees(card("plan"), "number 99999999999999999999 does not fit in int");
  assert.equal(await box.inputValue(), overflow);
  await box.fill('{"days": 2}');
  await press(card("plan"), "Send answer");
  await eventually(world.effects, ['survey true "A \\"plan\\"" 2']);
});

scenario("the cards of a map step name their items", async (world) => {
  const refunds = { "Refund ana": [{ calls: [refund(5)] }], "Refund bo": [{ calls: [refund(5)] }] };
  await world.start("t", `Refund ana,Refund bo,a.pdf,<b>\u202e${"W".repeat(200)}`, refunds, "triage");
  const page = await world.open();
  const card = (item) => page.getByRole("article", { name: item });
  await eventually(() => page.getByRole("article").count(), 4);
  await sees(card('jobs[0]="Refund ana"'), "wants to run");
  await sees(card('jobs[1]="Refund bo"'), "wants to run");
  await sees(card("jobs[3]"), "U+202E");
  await fitsPhone(page, "items");
  await press(card('jobs[2]="a.pdf"'), "Yes");
  await eventually(world.effects, ["kept a.pdf"]);
});

scenario("a refresh moves no card, and keeps focus and typing", async (world) => {
  for (const thread of ["a", "b", "c"]) await world.ask(thread, refund(1));
  const page = await world.open({ viewport: { width: 360, height: 2000 } });
  const other = await world.open({ server: 1 });
  await eventually(() => page.getByRole("article").count(), 3);
  await press(cardOf(page, "b"), "Reject");
  await page.keyboard.type("Half a thou");
  const before = await boxes(page.getByRole("article"));

  await press(cardOf(other, "a"), "Approve");
  await press(cardOf(other, "b"), "Approve");
  await world.ask("d", refund(1));
  for (const thread of ["a", "b"]) await sees(cardOf(page, thread), "Approved by user1");
  await sees(cardOf(page, "d"), "wants to run");
  assert.deepEqual((await boxes(page.getByRole("article"))).slice(0, 3), before);
  assert.equal(await page.evaluate(() => document.activeElement.value), "Half a thou");
  assert.equal(await cardOf(page, "a").getByRole("button").count(), 0);

  await page.getByRole("link", { name: "Threads" }).click();
  await eventually(() => page.getByRole("listitem").count(), 4);
  await world.ask("e", refund(1));
  await sees(page, "Show 1 new thread");
  assert.equal(await page.getByRole("listitem").count(), 4);
  await press(page, "Show 1 new thread");
  await sees(page.getByRole("listitem").first(), "About e");
  await page.goBack();
  assert.equal(await cardOf(page, "b").getByRole("textbox").inputValue(), "Half a thou");
});

scenario("it works by keyboard alone", async (world) => {
  await world.start("t", "Refund order 7", nested({ calls: [refund(5)] }));
  const page = await world.open();
  await sees(page, "wants to run");
  await tabTo(page, "Reject");
  await page.keyboard.press("Enter");
  assert.match(await focused(page), /^Reason/);
  await page.keyboard.press("Escape");
  assert.equal(await focused(page), "Reject");
  await page.keyboard.press("Shift+Tab");
  await page.keyboard.press("Space");
  await page.keyboard.press("ControlOrMeta+a");
  await page.keyboard.type("7");
  await tabTo(page, "Approve with changes");
  await page.keyboard.press("Enter");
  await sees(page.getByRole("status"), "Edited and approved by you");
  await eventually(() => focused(page), "Edited and approved by you · amount: 7");
  await eventually(world.effects, ['refund {"amount":7}']);

  await page.keyboard.press("Shift+Tab");
  await tabTo(page, "Thread t");
  await page.keyboard.press("Enter");
  await sees(page, "Transcript of billing");
  assert.equal(await focused(page), "Refund order 7");
  await tabTo(page, "Transcript of billing");
  await page.keyboard.press("Enter");
  await sees(page, "It was paid twice.");
  assert.equal(await focused(page), "Transcript of billing");
});

scenario("a phone needs no sideways scrolling, in light or dark", async (world) => {
  const long = "W".repeat(200);
  const edit = call("edit_file", { file_path: `/${long}`, old_string: long, new_string: `${long}!` });
  await world.start(long, "Refund order 7", nested({ text: long, calls: [call("refund", { amount: 5, [long]: [long] }), edit] }));
  const backgrounds = new Set();
  for (const colorScheme of ["light", "dark"]) {
    const page = await world.open({ colorScheme, viewport: { width: 320, height: 640 }, hasTouch: true });
    const fits = (name) => fitsPhone(page, `phone-${name}-${colorScheme}`);
    await eventually(() => page.getByRole("article").count(), 2);
    await press(page.getByRole("article", { name: "refund" }), "Edit");
    await fits("approvals");
    await page.getByRole("link", { name: "Threads" }).tap();
    await sees(page, "Refund order 7");
    await fits("threads");
    await page.getByText("Refund order 7").tap();
    await page.getByText("Transcript of billing").tap();
    await page.getByText("Transcript of clerk").tap();
    await page.locator("summary", { hasText: "edit_file" }).tap();
    await fits("thread");
    backgrounds.add(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
  }
  assert.equal(backgrounds.size, 2);
});

scenario("text from models and tools stays text", async (world) => {
  const text = `<img src="x"><script>document.title="ran"</script><b>&amp; a\u202Egpj.exe \u001B[2J`;
  const shown = `<img src="x"><script>document.title="ran"</script><b>&amp; aU+202Egpj.exe U+001B[2J`;
  const thread = "../<b>a&b=#?%2F";
  await world.start(thread, text, {
    [text]: [{ text, calls: [task("billing", `${text}!`)] }],
    [`${text}!`]: [{ calls: [call("refund", { amount: 1, [text]: text, to: "a\u200Bb\u{E0041}", list: [text] })] }],
  });
  const page = await world.open();
  const isText = async () => {
    assert.equal(await page.locator("main").locator("img, script, b").count(), 0);
    assert.doesNotMatch(await page.locator("body").textContent(), /[\u202E\u001B]/);
    assert.match(await page.title(), /deepgraph$/);
  };
  const card = cardOf(page, thread);
  await sees(card, `${shown}!`);
  assert.deepEqual(await card.locator("dt").allTextContents(), ["amount", shown, "to", "list"]);
  assert.deepEqual((await card.locator("dd").allTextContents()).slice(0, 3), ["1", shown, "aU+200BbU+E0041"]);
  await press(card, "Edit");
  assert.equal(await card.getByLabel("to (JSON)").inputValue(), '"a\\u200bb\\udb40\\udc41"');
  await shot(page, "text");
  await isText();

  await card.getByRole("link").click();
  await eventually(() => page.getByRole("heading", { level: 1 }).textContent(), shown);
  await press(page, "Approve");
  await page.getByText("Transcript of billing").click();
  await sees(page.locator(".fold"), "Heard: ran");
  await isText();
  await page.getByRole("link", { name: "Threads" }).click();
  await sees(page.getByRole("listitem"), shown);
  await isText();
});

scenario(
  "it asks for the token, under a prefix",
  async (world) => {
    await world.ask("t", refund(1));
    const page = await world.open();
    const urls = [];
    page.on("request", (request) => urls.push(request.url()));
    const enter = async (token) => {
      await page.getByRole("dialog").getByLabel("Token").fill(token);
      await page.keyboard.press("Enter");
    };
    await enter("wrong");
    await sees(page, "The server did not accept that token.");
    await shot(page, "token");
    await enter("clé");
    await sees(page, "only ASCII");
    await page.keyboard.press("Escape");
    await enter(" open-sesame ");
    await sees(page, "wants to run");
    await page.reload();
    await press(page, "Approve");
    await sees(page, /^Approved by you$/);
    assert.deepEqual(urls.filter((url) => url.includes("sesame")), []);
    assert.deepEqual(await page.context().storageState(), { cookies: [], origins: [] });

    const second = await page.context().newPage();
    await second.goto(world.urls[0]);
    await sees(second, "This server needs a token");
    await page.bringToFront();
    await press(page, "Sign out");
    await sees(page, "This server needs a token");
  },
  { token: "open-sesame", prefix: "/team/agents" },
);

scenario("a reviewer is offered only what their role may decide", async (world) => {
  await world.start("chat", "Hello", {});
  await world.ask("theirs", refund(1));
  await world.ask("higher", call("publish", {}));
  const page = await world.open({ server: 2 });
  await sees(cardOf(page, "higher"), "This waits for an admin.");
  assert.equal(await cardOf(page, "higher").getByRole("button").count(), 0);
  await shot(page, "roles");
  await press(cardOf(page, "theirs"), "Approve");
  await sees(cardOf(page, "theirs"), /^Approved by you$/);
  await eventually(world.effects, ['refund {"amount":1}']);
  await sees(await world.open({ server: 2, hash: "#thread=chat" }), /no thread/);

  await fetch(`${world.urls[0]}threads`, { method: "POST", body: '{"thread_id":"owned"}' });
  await world.ask("owned", refund(2));
  await sees(cardOf(page, "owned"), "For user0");
});

scenario("the thread view is live", async (world) => {
  await world.start("t", "Refund order 7", nested({ text: "Paying it| back now.", gate: "clerk", calls: [refund(5)] }));
  const page = await world.open({ hash: "#threads", patient: true });
  await page.getByRole("link", { name: "Refund order 7" }).click();
  await page.getByText("Transcript of billing").click();
  await page.getByText("Transcript of clerk").click();
  const clerk = page.locator(".call .fold .call .fold");
  await eventually(() => clerk.locator(".draft .text").allTextContents(), ["Paying it"]);
  assert.equal(await page.locator(".draft").count(), 1);
  await sees(page.locator(".thread > header"), "Running");
  await shot(page, "live");

  // A new attempt writes something else, and the first one's words must go.
  await world.start("other", "Hello", { "Return the second payment": [{ text: "On second| thoughts.", gate: "clerk", calls: [refund(5)] }] });
  await world.control("restart");
  await eventually(() => clerk.locator(".draft .text").allTextContents(), ["On second"]);
  await world.control("release", { gate: "clerk" });
  await eventually(() => clerk.locator(".message .text").allTextContents(), ["Return the second payment", "On second thoughts."]);
  await sees(page.locator(".thread > header"), "Waiting");
  await press(page, "Approve");
  await sees(page.locator(".thread > header"), "Done");
  await sees(page, /^Heard: Heard: Heard: ran/);
  const row = (name) => page.getByRole("row", { name }).getByRole("cell").allTextContents();
  assert.deepEqual(await row("billing"), ["2", "2,000", "100", "0.005"]);
  assert.deepEqual((await row("Total")).slice(1), ["6,000", "300", "0.015"]);
});

scenario("a long conversation shows its end first", async (world) => {
  const turns = Array.from({ length: 55 }, (_, i) => ({ text: `Turn ${i}.`, calls: [call("look", { i })] }));
  await world.start("t", "Look around", { "Look around": turns });
  const page = await world.open({ hash: "#thread=t" });
  await sees(page, 'Heard: ran {"i":54}');
  assert.equal(await page.getByText("Turn 0.").count(), 0);
  await press(page, "Show earlier messages (11)");
  await sees(page, "Turn 0.");
});

scenario("the thread view shows a failure, or that there is no thread", async (world) => {
  await world.start("t", "Hello", { Hello: [{ error: "the model is away" }] });
  const page = await world.open({ hash: "#thread=t" });
  await sees(page, /the model is away/);
  await sees(page, "Failed");
  await shot(page, "failed");
  await page.goto(`${world.urls[0]}#thread=nope`);
  await sees(page, 'there is no thread "nope"');
});

scenario("a page on another origin can neither read nor approve", async (world, t) => {
  await world.ask("t", refund(1));
  const page = await world.open();
  await sees(page, "wants to run");
  const base = world.urls[0];
  const summaries = await fetch(`${base}page/summaries`, { method: "POST", body: '{"threads":["t"]}' });
  const body = JSON.stringify({ thread: "t", run: "r", interrupt: (await summaries.json())[0].asks[0].id, decision: "approve" });

  const site = createServer((_, response) => response.writeHead(200, { "Content-Type": "text/html" }).end(`<iframe src="${base}"></iframe>`));
  await once(site.listen(0, "127.0.0.1"), "listening");
  t.after(() => site.close().closeAllConnections());
  const foreign = await world.tab();
  await foreign.goto(`http://127.0.0.1:${site.address().port}/`);
  const got = await foreign.evaluate(
    async ({ base, body }) => {
      const attempt = (path, init) => fetch(base + path, init).then((response) => response.text(), () => "");
      return [
        await attempt("page/threads"),
        await attempt("page/summaries", { method: "POST", body: '{"threads":["t"]}' }),
        await attempt("page/answer", { method: "POST", body, headers: { "Content-Type": "application/json" } }),
        await attempt("page/answer", { method: "POST", body, mode: "no-cors" }),
      ];
    },
    { base, body },
  );
  assert.deepEqual(got, ["", "", "", ""]);
  assert.equal(await foreign.frames()[1].getByText("deepgraph").count(), 0);
  assert.equal((await fetch(`${base}page/answer?thread=t&run=r`)).status, 404);
  assert.deepEqual(await world.effects(), []);

  // The same request works from the server's own page, so it was the origin that stopped it.
  await page.evaluate((body) => fetch("page/answer", { method: "POST", body }), body);
  await eventually(world.effects, ['refund {"amount":1}']);
});

scenario("a card has its deadline, and an expired call is drawn as expired", async (world) => {
  const page = await world.open();
  const stale = await world.open();
  await world.ask("patient", call("offer", { discount: 10 }));
  await world.ask("hasty", call("bid", { amount: 5 }));
  await sees(cardOf(stale, "hasty"), /^Expires on /);
  await stale.route("**/page/{waiting*,summaries}", () => {}); // This tab hears no more.

  const deadline = await cardOf(page, "patient").locator("time").getAttribute("datetime");
  assert.equal(Math.round((new Date(deadline) - Date.now()) / 3_600_000), 48);
  await sees(cardOf(page, "hasty"), "Expired with no answer");
  await eventually(() => page.title(), "(1) Approvals · deepgraph");
  await shot(page, "deadlines");
  await press(cardOf(stale, "hasty"), "Approve");
  await sees(cardOf(stale, "hasty"), "It had expired. Your answer was not used.");

  const thread = await world.open({ hash: "#thread=hasty" });
  await sees(thread, /^Heard: The request to approve this call expired/);
  assert.deepEqual(await thread.locator(".call .badge").allTextContents(), ["Expired"]);
  await sees(thread, /^Expired with no answer, /);
  await shot(thread, "expired");
  assert.deepEqual(await world.effects(), []);
});

scenario("threads say what they wait for, and ask nothing", async (world) => {
  await world.ask("asleep", call("nap", {}), call("track", {}));
  await world.ask("patient", call("offer", {}));
  const delayed = { assistant_id: "support", if_not_exists: "create", input: { messages: ["Later"] }, after_seconds: 86_400 };
  assert.equal((await fetch(`${world.urls[0]}threads/delayed/runs`, { method: "POST", body: JSON.stringify(delayed) })).status, 200);
  const page = await world.open();
  await eventually(() => page.title(), "(1) Approvals · deepgraph");
  await page.getByRole("link", { name: "Threads" }).click();
  const row = (id) => page.getByRole("listitem").filter({ hasText: id });
  await sees(row("asleep"), /^Sleeping$/);
  await sees(row("asleep"), /^Sleeps \(follow-up\) until .*2200.*, and 1 more$/);
  await sees(row("patient"), /^Approval of offer expires on /);
  await sees(row("delayed"), /^A run starts on /);
  await sees(row("delayed"), /^Scheduled$/);
  await shot(page, "waits-list");

  await row("asleep").getByRole("link").click();
  await sees(page, "Waits for the signal shipped");
  assert.equal(await page.getByRole("article").count(), 0);
  await shot(page, "waits-thread");
  assert.equal((await fetch(`${world.urls[0]}threads/asleep/signals/shipped`, { method: "POST", body: '{"value":"by air"}' })).status, 202);
  await eventually(() => page.locator(".call .badge").allTextContents(), ["Sleeping", "Done"]);
});
