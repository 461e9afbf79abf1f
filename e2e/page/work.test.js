// Working on a graph: starting, steering, finding, drawing and forking.

import assert from "node:assert/strict";
import { call, eventually, fitsPhone, follow, nested, press, refund, scenario, sees, shot, tabTo } from "./kit.js";

const header = (page) => page.locator(".thread > header");
const said = (page) => page.locator(".chat > .conversation > .message:not(.draft) .text").allTextContents();
const attributes = (page, selector, name) => page.locator(selector).evaluateAll((all, name) => all.map((e) => e.getAttribute(name)).sort(), name);
const nodes = (page, status) => attributes(page, `.node.${status}`, "data-node");
const steps = (page) => page.locator(".steps .gist").allTextContents();

async function say(page, text) {
  await page.getByLabel("Message").fill(text);
  await page.keyboard.press("Enter");
}

// order starts the workflow over the API, as the given server's caller.
async function order(world, thread, input, server = 0) {
  const body = JSON.stringify({ assistant_id: "order", if_not_exists: "create", input });
  assert((await fetch(`${world.urls[server]}threads/${thread}/runs/wait`, { method: "POST", body })).ok);
}

scenario("a chat is started, streamed, steered, cancelled and continued", async (world) => {
  await world.learn({ Hello: [{ text: "Let me| look.", gate: "first", calls: [call("look", {})] }, { text: "Noted." }, { text: "Slow|ly.", gate: "second" }] });
  const page = await world.open({ server: 3 });
  await follow(page, "New thread");
  await page.getByRole("radio", { name: "support" }).check();
  await page.getByLabel("Message").press("Enter");
  await sees(page, "Write a message first.");
  await say(page, "Hello");
  await eventually(() => page.locator(".draft .text").allTextContents(), ["Let me"]);

  await page.getByLabel("Message").fill("Forget this");
  await press(page, "Steer");
  await press(page.locator(".pending"), "Withdraw");
  await page.locator(".pending").waitFor({ state: "detached" });
  await say(page, "Make it quick");
  await sees(page.locator(".pending"), "Make it quick");
  await shot(page, "steer");
  await world.control("release", { gate: "first" });
  await eventually(() => said(page), ["Hello", "Let me look.", "Make it quick", "Noted."]);

  await say(page, "And then?");
  await sees(page.locator(".draft"), "Slow");
  await press(page, "Cancel run");
  await sees(header(page), "Stopped");
  await world.control("release", { gate: "second" });
  await press(page, "Continue");
  await eventually(async () => (await said(page)).slice(4), ["And then?", "Slowly."]);
  await sees(header(page), "for user3");
});

scenario("a message waits behind a request or drops it, and counts once if it is sent again", async (world) => {
  await world.ask("t", refund(1));
  const page = await world.open({ hash: "#thread=t" });
  await sees(page, "wants to run");
  await page.route("**/page/input", (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await say(page, "Is that all?");
  await sees(page, "Send it again: it counts only once.");
  await press(page, "Send");
  await eventually(() => page.getByLabel("Message").inputValue(), "");
  await eventually(() => page.locator(".pending .text").allTextContents(), ["Is that all?"]);
  await sees(header(page), "Waiting");

  await page.getByLabel("Message").fill("Never mind");
  await press(page, "Drop the request and send");
  await sees(page, "Heard: Never mind");
  await sees(page.getByRole("article"), "Withdrawn with no answer");
  assert.deepEqual(await page.locator(".call .badge").allTextContents(), ["Withdrawn"]);
  assert.deepEqual(await world.effects(), []);
});

scenario("a workflow takes a form, shows its path, opens its subgraph, takes a signal and is retried", async (world) => {
  const page = await world.open({ hash: "#new", viewport: { width: 1400, height: 1000 } });
  await page.getByLabel("customer").fill("flaky");
  assert.equal(await page.getByLabel("total").count(), 0);
  await page.getByLabel("quantity").fill("2,5");
  await press(page, "Start");
  await sees(page, "Enter a whole number");
  await page.getByText("Context", { exact: true }).click();
  await page.getByLabel("Context (JSON)").fill('"Leeds"');
  await shot(page, "start");
  await page.getByLabel("quantity").fill("2");
  await press(page, "Edit as JSON");
  const json = page.getByLabel("Values (JSON)");
  const values = await json.inputValue();
  await json.fill('{"quantity": "two"}');
  await press(page, "Start");
  await sees(page, "quantity: This must be a whole number.");
  await json.fill(values);
  await press(page, "Start");

  await eventually(() => nodes(page, "waiting"), ["review"]);
  assert.deepEqual(await nodes(page, "visited"), ["__start__", "price", "reserve", "validate"]);
  assert.deepEqual(await attributes(page, ".edge.taken", "data-edge"), ["__start__|validate", "price|review", "reserve|review", "validate|price", "validate|reserve"]);
  await sees(page.locator(".changes"), "900");
  await shot(page, "graph");
  await page.getByRole("button", { name: "Open review" }).press("Enter");
  await eventually(() => nodes(page, "waiting"), ["sign_off"]);
  assert.deepEqual(await steps(page), ["Input", "score"]);
  await shot(page, "subgraph");
  await press(page, "Yes");
  await sees(page.locator(".outcome"), "Answered by you · Yes");
  await eventually(() => nodes(page, "visited"), ["__end__", "__start__", "score", "sign_off"]);
  await press(page.locator(".trail"), "order");
  await eventually(() => nodes(page, "sleeping"), ["await_payment"]);

  await sees(page, "Waits for the signal paid until");
  await page.getByLabel("cents").fill("0");
  await press(page.locator(".signal[open]"), "Send signal");
  await sees(page, "This must be at least 1.");
  await shot(page, "signal");
  await page.getByLabel("cents").fill("900");
  await press(page.locator(".signal[open]"), "Send signal");
  await eventually(() => nodes(page, "failed"), ["ship"]);
  await sees(page.locator(".failure"), "the carrier refused the parcel");
  await shot(page, "graph-failed");
  await press(page, "Retry");
  await eventually(world.effects, ["refused", 'ship 2 to flaky from "Leeds"']);
  await follow(page, "State");
  await eventually(() => page.locator(".pane h2").allTextContents(), ["customer", "notes", "quantity", "total"]);
  await shot(page, "state");

  await follow(page, "New run");
  await page.getByLabel("quantity").fill("0");
  await press(page, "Run");
  await eventually(() => nodes(page, "visited"), ["__end__", "__start__", "decline", "validate"]);
});

scenario("checkpoints show what they changed, by keyboard, and one can be forked", async (world) => {
  await order(world, "t", { customer: "ana", quantity: 2 });
  const page = await world.open({ hash: "#thread=t", colorScheme: "dark" });
  const changes = () => page.locator(".channel").allTextContents();
  await eventually(() => steps(page), ["Input", "validate", "price, reserve"]);
  await eventually(changes, ["notesItem 2After: The stock is reserved.", "totalAfter: 900"]);
  await page.locator(".steps input:checked").focus();
  await page.keyboard.press("ArrowUp");
  await eventually(changes, ["notesItem 1After: The order is complete."]);
  assert.deepEqual(await nodes(page, "next"), ["price", "reserve"]);

  await page.getByRole("button", { name: "Fork from here" }).press("Enter");
  await sees(page.locator(".fork"), "a list gets more items");
  await tabTo(page, "quantity");
  await page.keyboard.type("10");
  await shot(page, "fork");
  await press(page, "Fork");
  await sees(page, "Accept an order of 4500 cents?");
  await eventually(() => steps(page), ["Input", "validate", "price, reserve (other branch)", "Fork from step 1", "price, reserve"]);
  await press(page, "Previous");
  await eventually(changes, ["quantityBefore: 2After: 10"]);
  await shot(page, "forked");
});

scenario("an agent's graph opens on its subagents, and a conversation forks with another message", async (world) => {
  await world.start("t", "Refund order 7", nested({ calls: [refund(5)] }));
  const page = await world.open({ hash: "#thread=t&tab=graph" });
  await eventually(() => nodes(page, "waiting"), ["tools"]);
  await shot(page, "agent-graph");
  for (const [agent, text] of [["billing", "It was paid twice."], ["clerk", "refund 5"]]) {
    await page.getByRole("button", { name: "Open tools" }).click();
    await sees(page.locator(".changes"), text);
    assert.equal(await page.getByRole("group", { name: /^The graph/ }).getAttribute("aria-label"), `The graph ${agent}`);
  }

  await world.start("chat", "Hi", {});
  await page.goto(`${world.urls[0]}#thread=chat`);
  await sees(page, "Heard: Hi");
  await say(page, "One way");
  await sees(page, "Heard: One way");
  await follow(page, "Graph");
  await page.locator(".steps input").nth(1).check();
  await press(page, "Fork from here");
  await say(page, "Another way");
  await follow(page, "Conversation");
  await eventually(() => said(page), ["Hi", "Heard: Hi", "Another way", "Heard: Another way"]);
});

scenario("threads are found by id, text, status and owner", async (world) => {
  await world.start("greeting", "Hello", { Hello: [{ text: "Your parcel left the DÉPÔT on Monday." }] });
  await world.ask("held", refund(1));
  await order(world, "order-7041", { customer: "Grace", quantity: 0 }, 3);
  const page = await world.open({ hash: "#threads" });
  const found = () => page.locator(".rows a").evaluateAll((all) => all.map((a) => a.hash.replace("#thread=", "")));
  const search = async (label, text, want) => {
    await page.getByLabel(label).fill(text);
    await page.keyboard.press("Enter");
    await eventually(found, want);
  };
  await eventually(found, ["order-7041", "held", "greeting"]);
  await shot(page, "threads");
  await search("Text or id", "dépôt", ["greeting"]);
  await sees(page, "Your parcel left the DÉPÔT on Monday.");
  await shot(page, "search");
  await search("Text or id", "grace", ["order-7041"]);
  await search("Text or id", ".*", []);
  await sees(page, "No thread matches.");
  await search("Text or id", "7041", ["order-7041"]);
  await search("Text or id", "", ["order-7041", "held", "greeting"]);
  await page.getByLabel("Status").selectOption("waiting");
  await eventually(found, ["held"]);
  await page.getByLabel("Status").selectOption("done");
  await search("Owner", "user3", ["order-7041"]);
});

scenario("files, todos and timers can be read, and a delayed run cancelled", async (world) => {
  const todos = [{ content: "Read the ticket", status: "completed" }, { content: "Write <b>it</b> up", status: "in_progress" }];
  const write = (path, content) => call("write_file", { file_path: path, content });
  await world.ask("t", call("write_todos", { todos }), write("/a.md", "# Notes\n<script>1</script>\n"), write("/b.md", "Second"));
  const page = await world.open({ hash: "#thread=t" });
  await eventually(() => page.locator(".todos li").allTextContents(), ["Done: Read the ticket", "In progress: Write <b>it</b> up"]);
  const delayed = { assistant_id: "support", input: { messages: ["Follow up"] }, after_seconds: 86_400 };
  assert((await fetch(`${world.urls[0]}threads/t/runs`, { method: "POST", body: JSON.stringify(delayed) })).ok);
  await sees(page.locator(".waits"), "Follow up");
  await follow(page, "Files");
  await sees(page.locator(".files"), "<script>1</script>");
  await shot(page, "files");
  await page.getByRole("radio", { name: "/b.md" }).check();
  await sees(page.locator(".files"), "Second");
  await press(page.locator(".waits"), "Cancel");
  await sees(header(page), "Done");
});

scenario("each role is offered only what it may do", async (world) => {
  await order(world, "mine", { quantity: 1 }, 3);
  await world.ask("theirs", refund(1));
  const user = await world.open({ server: 3, hash: "#threads" });
  await eventually(() => user.getByRole("listitem").count(), 1);
  assert.equal(await user.getByLabel("Owner").isVisible(), false);
  await user.getByRole("listitem").getByRole("link").click();
  await sees(user, "Fork from here");
  assert.deepEqual(await user.locator(".signal > summary").allTextContents(), ["Send paid"]);
  await user.getByRole("button", { name: "Open review" }).click();
  await sees(user.locator(".changes"), "The risk is low.");
  assert.equal(await user.getByRole("button", { name: "Fork from here" }).count(), 0);

  const reviewer = await world.open({ server: 2, hash: "#thread=theirs" });
  await sees(reviewer, "This thread is not yours.");
  await follow(reviewer, "Graph");
  await sees(reviewer.locator(".changes"), "refund");
  assert.deepEqual(await reviewer.locator("main button:visible").allTextContents(), ["Approve", "Edit", "Reject", "Respond", "Previous", "Next"]);
});

scenario("the drawing keeps nodes apart and edges out of them, whatever the graph", async (world) => {
  const page = await world.open();
  const faults = await page.evaluate(async () => {
    const { layOut } = await import("./assets/layout.js");
    let seed = 7;
    const below = (n) => (seed = (seed * 48271) % 2147483647) % n;
    const faults = [];
    for (let round = 0; round < 300; round++) {
      const nodes = Array.from({ length: 3 + below(14) }, (_, name) => ({ name, width: 60 + below(140), height: 44 }));
      const edges = Array.from({ length: below(3 * nodes.length) }, () => ({ from: below(nodes.length - 1), to: 1 + below(nodes.length - 1) }));
      const whole = layOut(nodes, edges);
      const inside = (node, { x, y }, width = 0) => Math.abs(node.x - x) < (node.width + width) / 2 - 0.01 && Math.abs(node.y - y) <= node.height / 2;
      for (const node of nodes) {
        if (!(node.x >= node.width / 2 && node.x + node.width / 2 <= whole.width && node.y < whole.height)) faults.push(`${round}: outside`);
        if (nodes.some((other) => other !== node && inside(node, other, other.width))) faults.push(`${round}: overlap`);
      }
      for (const { from, to, points } of edges.filter(({ from, to }) => from !== to)) {
        if (!inside(nodes[from], points[0]) || !inside(nodes[to], points.at(-1))) faults.push(`${round}: loose end`);
        if (points.slice(1, -1).some((point) => nodes.some((node) => inside(node, point)))) faults.push(`${round}: through a node`);
      }
    }
    return faults;
  });
  assert.deepEqual(faults, []);
});

scenario("the workbench fits a phone", async (world) => {
  await order(world, "order", { customer: "W".repeat(200), quantity: 2 });
  await world.ask("chat", call("write_file", { file_path: `/${"W".repeat(100)}`, content: "W".repeat(200) }), refund(48.5));
  const page = await world.open({ hash: "#new", viewport: { width: 360, height: 740 }, hasTouch: true, isMobile: true });
  await sees(page, "quantity");
  await fitsPhone(page, "phone-new");
  const places = { "order&tab=graph": "The stock is reserved.", "order&tab=state": "quantity", "chat": "About chat", "chat&tab=files": "200 bytes", "chat&tab=decisions": "Waiting for an answer" };
  for (const [place, text] of Object.entries(places)) {
    await page.goto(`${world.urls[0]}#thread=${place}`);
    await sees(page.locator(".pane"), text);
    await fitsPhone(page, `phone-${place.replace("&tab=", "-")}`);
  }
});
