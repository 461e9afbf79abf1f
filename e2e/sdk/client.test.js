// The server and its scripted agent are in sdk_test.go.
import assert from "node:assert/strict";
import test from "node:test";
import { HumanMessage } from "@langchain/core/messages";
import { Client } from "@langchain/langgraph-sdk";

const apiUrl = process.env.SERVER_URL;
const client = new Client({ apiUrl }); // which takes the token from its environment

const say = (content) => ({ input: { messages: [{ role: "user", content }] } });
const texts = (values) => values.messages.map((m) => m.content);
const newThread = async (options) => (await client.threads.create(options)).thread_id;

async function collect(stream) {
  const events = [];
  for await (const event of stream) events.push(event);
  return events;
}

// spoken joins up messages by id, each after its agent's name.
function spoken(events) {
  const byID = new Map();
  for (const { data } of events.filter((e) => e.event.split("|")[0] === "messages")) {
    const [message, metadata] = data;
    byID.set(message.id, (byID.get(message.id) ?? `${metadata.lc_agent_name}: `) + message.content);
  }
  return [...byID.values()];
}

test("a subagent's approval is streamed, answered and kept in the history", async () => {
  const thread = await newThread();
  const streaming = { streamMode: ["messages-tuple", "updates", "values"], streamSubgraphs: true };
  let created;
  let events = await collect(client.runs.stream(thread, "agent", { ...say("refund 70"), ...streaming, onRunCreated: (r) => (created = r) }));
  assert.deepEqual(created, { thread_id: thread, run_id: events[0].data.run_id });
  assert.deepEqual(spoken(events), ["desk: On it.", "billing: "]);
  assert.ok(events.some((e) => e.event.startsWith("updates|tools:")));

  const [interrupt] = events.findLast((e) => e.event === "updates").data.__interrupt__;
  assert.deepEqual(interrupt.value.action_requests.map((r) => [r.agent, r.name, r.args]), [["billing", "refund", { order: 70 }]]);
  assert.deepEqual(interrupt.value.review_configs[0].allowed_decisions, ["approve", "edit", "reject", "respond"]);
  const paused = await client.threads.getState(thread, undefined, { subgraphs: true });
  assert.deepEqual(paused.tasks[0].interrupts, [interrupt]);
  assert.deepEqual(texts(paused.tasks[0].state.values), ["70", ""]);
  assert.deepEqual((await client.threads.search({ status: "interrupted" })).map((t) => t.thread_id), [thread]);

  const decisions = [{ type: "edit", editedAction: { name: "refund", args: { order: 7 } } }];
  const command = { resume: { [interrupt.id]: { decisions } } };
  events = await collect(client.runs.stream(thread, "agent", { command, ...streaming }));
  assert.match(spoken(events).at(-1), /^desk: Done: Done: .*refunded 7/s);
  await assert.rejects(client.runs.wait(thread, "agent", { command }), { status: 409 });

  const history = await client.threads.getHistory(thread);
  assert.deepEqual(history.map((s) => s.next), [[], ["model"], ["tools"], ["model"]]);
  assert.deepEqual(history[0].values.messages.map((m) => m.type), ["human", "ai", "tool", "ai"]);
  assert.deepEqual(history[0].parent_checkpoint, history[1].checkpoint);
  const older = await client.threads.getHistory(thread, { before: { configurable: history[1].checkpoint } });
  assert.deepEqual(older, history.slice(2));
  assert.equal((await client.threads.getHistory(thread, { checkpoint: paused.tasks[0].checkpoint })).length, 4);
});

test("a stream that keeps breaking loses and repeats nothing", async () => {
  const flaky = new Client({ apiUrl, defaultHeaders: { "X-Flaky": "1" } });
  let reconnects = 0;
  const options = { streamMode: "messages-tuple", reconnectDelayMs: () => 0, onReconnect: () => reconnects++ };
  const events = await collect(flaky.runs.stream(await newThread(), "agent", { ...say("a b c d e f g h"), ...options }));
  assert.deepEqual(spoken(events), ["desk: You said a b c d e f g h"]);
  assert.ok(reconnects >= 2);
});

test("assistants", async () => {
  const [assistant, ...others] = await client.assistants.search();
  assert.deepEqual([assistant.graph_id, others, await client.assistants.count()], ["agent", [], 1]);
  assert.deepEqual(await client.assistants.get(assistant.assistant_id), assistant);
  assert.deepEqual((await client.assistants.getGraph("agent")).nodes.map((n) => n.id), ["__start__", "model", "tools", "__end__"]);
  assert.equal((await client.assistants.getSchemas("agent")).graph_id, "agent");
  assert.deepEqual(texts(await client.runs.wait(null, assistant.assistant_id, say("hi"))), ["hi", "You said hi"]);
});

test("LangChain's message objects", async () => {
  const input = { messages: [new HumanMessage("hi")] };
  assert.deepEqual(texts(await client.runs.wait(null, "agent", { input })), ["hi", "You said hi"]);
});

test("a message comes back as it was sent", async () => {
  const image = { type: "image", mimeType: "image/png", data: "iVBORw0KGgo=", metadata: { name: "cat.png" } };
  const sent = { id: "m", type: "human", content: [{ type: "text", text: "see" }, image], additional_kwargs: { hidden: true }, response_metadata: {} };
  const { messages } = await client.runs.wait(null, "agent", { input: { messages: [sent], locale: "fr" } });
  assert.deepEqual([messages[0], messages[1].content], [sent, "You said see"]);
});

test("threads", async () => {
  const thread = await newThread({ threadId: "ticket/7", metadata: { team: "a", rank: 1 } });
  assert.deepEqual((await client.threads.update(thread, { metadata: { rank: 2 } })).metadata, { team: "a", rank: 2 });
  assert.equal(await client.threads.count({ metadata: { rank: 2 } }), 1);
  await client.runs.wait(thread, "agent", say("one"));
  const { checkpoint } = await client.threads.getState(thread);
  await client.threads.updateState(thread, { values: { messages: [{ type: "human", content: "note" }] } });
  assert.deepEqual(texts((await client.threads.get(thread)).values), ["one", "You said one", "note"]);
  assert.equal((await client.threads.getState(thread, checkpoint)).values.messages.length, 2);
  assert.equal((await client.threads.getState(thread, checkpoint.checkpoint_id)).values.messages.length, 2);
  assert.deepEqual(texts(await client.runs.wait(thread, "agent", { ...say("two"), checkpoint })), ["one", "You said one", "two", "You said two"]);
  await client.threads.delete(thread);
  await assert.rejects(client.threads.get(thread), { status: 404 });
});

test("background runs", async () => {
  const thread = await newThread();
  const status = async (run) => (await client.runs.get(thread, run.run_id)).status;
  const held = await client.runs.create(thread, "agent", say("hold"));
  await assert.rejects(client.runs.create(thread, "agent", { ...say("x"), multitaskStrategy: "reject" }), { status: 409 });
  const next = await client.runs.create(thread, "agent", { ...say("next"), multitaskStrategy: "rollback", streamMode: ["updates"] });
  assert.deepEqual(texts(await client.runs.join(thread, next.run_id)), ["next", "You said next"]);
  await assert.rejects(status(held), { status: 404 });
  const events = await collect(client.runs.joinStream(thread, next.run_id, { lastEventId: "-1" }));
  assert.deepEqual(events.map((e) => e.event), ["metadata", "updates", "end"]);

  const [a, b] = [await client.runs.create(thread, "agent", say("hold")), await client.runs.create(thread, "agent", say("x"))];
  await client.runs.cancelMany({ threadId: thread, runIds: [b.run_id] });
  await client.runs.cancel(thread, a.run_id, true);
  assert.deepEqual((await client.runs.list(thread)).map((r) => r.status), ["interrupted", "interrupted", "success"]);
  await client.runs.delete(thread, a.run_id);
  await assert.rejects(status(a), { status: 404 });
});

test("a delayed run blocks nothing", async () => {
  const thread = await newThread();
  const never = await client.runs.create(thread, "agent", { ...say("never"), afterSeconds: 3600 });
  assert.deepEqual([never.status, never.waiting.reason, (await client.threads.get(thread)).status], ["pending", "start", "idle"]);
  await client.runs.wait(thread, "agent", { ...say("now"), multitaskStrategy: "reject" });
  const events = await collect(client.runs.stream(thread, "agent", { ...say("soon"), afterSeconds: 0.2 }));
  assert.deepEqual(texts(events.at(-2).data), ["now", "You said now", "soon", "You said soon"]);
  await client.runs.cancel(thread, never.run_id, true);
  assert.equal((await client.threads.get(thread)).waits, undefined);
});

test("steering joins a run that waits for a signal, or starts the next", async () => {
  const thread = await newThread();
  const steer = (text) => ({ ...say(text), multitaskStrategy: "steer" });
  const first = await client.runs.create(thread, "agent", say("track"));
  while (!(await client.runs.get(thread, first.run_id)).waiting);
  const second = await client.runs.create(thread, "agent", steer("hurry"));
  assert.equal(second.steering, "pending");
  const headers = { "x-api-key": process.env.LANGGRAPH_API_KEY };
  assert.equal((await fetch(`${apiUrl}/threads/${thread}/signals/shipped`, { method: "POST", headers, body: '{"value":"by air"}' })).status, 202);
  assert.deepEqual(texts(await client.runs.join(thread, second.run_id)), ["track", "Tracking.", "by air", "hurry", "You said hurry"]);
  const joined = await client.runs.get(thread, second.run_id);
  assert.deepEqual([joined.status, joined.steering, joined.joined_run_id], ["success", "joined", first.run_id]);
  assert.equal((await collect(client.runs.stream(thread, "agent", steer("thanks")))).at(-1).data.steering, "started");
});

test("failures say why, and are not retried", async () => {
  await assert.rejects(client.runs.wait(null, "agent", say("fail")), /out of ink/);
  assert.match((await collect(client.runs.stream(null, "agent", say("fail")))).find((e) => e.event === "error").data.message, /out of ink/);
  await assert.rejects(client.runs.create(null, "agent", { ...say("x"), webhook: "/hook" }), /serve --notify/);
  await assert.rejects(new Client({ apiUrl, apiKey: "wrong" }).threads.search(), { status: 401 });

  let requests = 0;
  const counted = new Client({ apiUrl, callerOptions: { fetch: (...args) => (requests++, fetch(...args)) } });
  await assert.rejects(counted.threads.patchState("t", { a: 1 }), /not supported by this server: changing a checkpoint/);
  assert.equal(requests, 1);
});

test("crons are made, found, changed and deleted", async () => {
  const thread = await newThread();
  const own = await client.crons.create("agent", { ...say("hi"), schedule: "0 9 1 1 *", timezone: "Asia/Tokyo", metadata: { team: "ops" } });
  assert.match(own.next_run_date, /-01-01T00:00:00Z$/);
  assert.equal(own.on_run_completed, "delete");
  assert.equal(own.payload.config.configurable.cron_id, own.cron_id);
  const shared = await client.crons.createForThread(thread, "agent", { ...say("hi"), schedule: "@yearly", enabled: false });
  assert.deepEqual(await client.crons.search({ threadId: thread, select: ["cron_id"] }), [{ cron_id: shared.cron_id }]);
  assert.equal(await client.crons.count({ assistantId: own.assistant_id }), 2);

  const changed = await client.crons.update(own.cron_id, { ...say("bye"), onRunCompleted: "keep", endTime: "2999-01-01T00:00:00Z" });
  assert.deepEqual([texts(changed.payload.input), changed.on_run_completed, changed.metadata], [["bye"], "keep", { team: "ops" }]);
  await assert.rejects(client.crons.update(own.cron_id, { schedule: "0 0 30 2 *" }), { status: 422 });
  await client.crons.delete(own.cron_id);
  await client.threads.delete(thread);
  assert.deepEqual(await client.crons.search(), []);
});

test("the store keeps, finds and deletes items", async () => {
  const ana = ["users", "ana@example%2Ecom", "notes"];
  assert.equal(await client.store.getItem(ana, "coffee"), null);
  await client.store.putItem(ana, "coffee", { text: "Black coffee", cups: 9 }, { ttl: 60 });
  await client.store.putItem(ana, "tea", { text: "Green tea", cups: 10 }, { index: false });
  await client.store.putItem(["users", "bo", "notes"], "milk", { text: "Coffee with milk", cups: 11 });

  const item = await client.store.getItem(ana, "coffee", { refreshTtl: true });
  assert.deepEqual([item.namespace, item.key, item.value], [ana, "coffee", { text: "Black coffee", cups: 9 }]);
  assert.ok(Date.parse(item.createdAt) < Date.parse(item.expires_at));

  const keys = async (prefix, options) => (await client.store.searchItems(prefix, options)).items.map((i) => i.key);
  assert.deepEqual(await keys(ana), ["tea", "coffee"]);
  assert.deepEqual(await keys([], { filter: { cups: { $gte: 10 } } }), ["milk", "tea"]);
  assert.deepEqual(await keys(["users"], { query: "black coffee" }), ["coffee", "milk"]);
  assert.deepEqual(await client.store.listNamespaces({ suffix: ["notes"], maxDepth: 2 }), { namespaces: [ana.slice(0, 2), ["users", "bo"]] });

  await client.store.deleteItem(ana, "coffee");
  assert.deepEqual(await keys(ana), ["tea"]);
  await assert.rejects(client.store.searchItems([], { filter: { cups: { $near: 1 } } }), { status: 422 });
});
