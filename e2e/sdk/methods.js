// Calls each method of the SDK's client, checks what it did, and counts those that work.
// The list of methods comes from the SDK, so one with no check here counts as broken.
import assert from "node:assert/strict";
import { Client } from "@langchain/langgraph-sdk";

const client = new Client({ apiUrl: process.env.SERVER_URL });
const { assistants, threads, runs, crons, store } = client;
const same = assert.deepEqual;

const say = (content) => ({ input: { messages: [{ role: "user", content }] } });
const texts = (values) => values.messages.map((m) => m.content);
const gone = (promise) => assert.rejects(promise, { status: 404 });
const unique = () => ({ tag: crypto.randomUUID() });
const newThread = async (metadata) => (await threads.create({ metadata })).thread_id;
const stateOf = async (thread) => texts((await threads.getState(thread)).values);
const statusOf = async (run) => (await runs.get(run.thread_id, run.run_id)).status;
const save = async (options) => (await assistants.create({ graphId: "agent", context: { tone: "dry" }, ...options })).assistant_id;
const contextOf = async (assistant) => JSON.parse(texts(await runs.wait(null, assistant, say("settings")))[2]);
const yearly = (options) => crons.create("agent", { ...say("hi"), schedule: "0 9 1 1 *", ...options });
const start = async (text, options) => runs.create(await newThread(), "agent", { ...say(text), ...options });

async function talked(...prompts) {
  const thread = await newThread();
  for (const text of prompts) await runs.wait(thread, "agent", say(text));
  return thread;
}

async function collect(stream, isLast = () => false) {
  const events = [];
  for await (const event of stream) if (events.push(event) && isLast(event)) break;
  return events;
}

const checks = {
  async "assistants.create"() {
    same(await contextOf(await save({ config: { configurable: { tone: "warm", size: 2 } } })), { tone: "dry", size: 2 });
  },
  async "assistants.get"() {
    same((await assistants.get(await save({ name: "Dry" }))).name, "Dry");
  },
  async "assistants.update"() {
    const id = await save();
    same((await assistants.update(id, { context: { tone: "warm" } })).version, 2);
    same(await contextOf(id), { tone: "warm" });
  },
  async "assistants.delete"() {
    const id = await save();
    await assistants.delete(id);
    await gone(assistants.get(id));
  },
  async "assistants.search"() {
    const metadata = unique();
    for (const name of ["b", "a"]) await save({ name, metadata });
    same(await assistants.search({ metadata, sortBy: "name", sortOrder: "asc", select: ["name"] }), [{ name: "a" }, { name: "b" }]);
  },
  async "assistants.count"() {
    const before = await assistants.count();
    await save();
    same(await assistants.count({ graphId: "agent" }), before + 1);
  },
  async "assistants.getVersions"() {
    const id = await save({ name: "Old" });
    await assistants.update(id, { name: "New" });
    same((await assistants.getVersions(id)).map((v) => [v.version, v.name]), [[2, "New"], [1, "Old"]]);
  },
  async "assistants.setLatest"() {
    const id = await save();
    await assistants.update(id, { context: { tone: "warm" } });
    await assistants.setLatest(id, 1);
    same(await contextOf(id), { tone: "dry" });
  },
  async "assistants.getGraph"() {
    same((await assistants.getGraph(await save())).nodes.map((n) => n.id), ["__start__", "model", "tools", "__end__"]);
  },
  async "assistants.getSchemas"() {
    const { input_schema, state_schema } = await assistants.getSchemas("agent");
    same([input_schema.properties.messages.type, Object.keys(input_schema.properties)], ["array", ["files", "messages"]]);
    assert.ok(state_schema.properties.files.type.includes("object"));
  },
  async "assistants.getSubgraphs"() {
    assert.ok((await assistants.getSubgraphs("agent"))["tools:clerk"].state_schema.properties.messages);
    same(Object.keys(await assistants.getSubgraphs("agent", { namespace: "tools:billing" })), ["tools:billing"]);
  },

  async "threads.create"() {
    const { thread_id } = await threads.create({ threadId: "made", metadata: { a: 1 } });
    same([thread_id, (await threads.get("made")).metadata], ["made", { a: 1 }]);
  },
  async "threads.get"() {
    const { status, values } = await threads.get(await talked("hi"));
    same([status, texts(values)], ["idle", ["hi", "You said hi"]]);
  },
  async "threads.update"() {
    const thread = await newThread({ a: 1 });
    await threads.update(thread, { metadata: { b: 2 } });
    same((await threads.get(thread)).metadata, { a: 1, b: 2 });
  },
  async "threads.delete"() {
    const thread = await talked("hi");
    await threads.delete(thread);
    await gone(threads.get(thread));
  },
  async "threads.copy"() {
    const original = await talked("one");
    const { thread_id: copy } = await threads.copy(original);
    await runs.wait(copy, "agent", say("two"));
    same([await stateOf(original), await stateOf(copy)], [["one", "You said one"], ["one", "You said one", "two", "You said two"]]);
  },
  async "threads.prune"() {
    const [kept, deleted] = [await talked("one", "two"), await talked("hi")];
    same(await threads.prune([kept], { strategy: "keep_latest" }), { pruned_count: 1 });
    same((await threads.getHistory(kept)).map((s) => s.values.messages.length), [4]);
    await threads.prune([deleted]);
    await gone(threads.get(deleted));
  },
  async "threads.search"() {
    const metadata = unique();
    const thread = await newThread(metadata);
    same((await threads.search({ metadata })).map((t) => t.thread_id), [thread]);
  },
  async "threads.count"() {
    const metadata = unique();
    await Promise.all([newThread(metadata), newThread(metadata)]);
    same(await threads.count({ metadata }), 2);
  },
  async "threads.getState"() {
    const { values, next, interrupts } = await threads.getState(await talked("pay 1"));
    same([texts(values), next, interrupts.length], [["pay 1", "Paying."], ["tools"], 1]);
  },
  async "threads.updateState"() {
    const thread = await talked("hi");
    await threads.updateState(thread, { values: say("note").input });
    same(await stateOf(thread), ["hi", "You said hi", "note"]);
  },
  async "threads.patchState"() {
    const thread = await talked("hi");
    await threads.patchState(thread, { starred: true });
    same((await threads.getState(thread)).metadata.starred, true);
  },
  async "threads.getHistory"() {
    const thread = await talked("one", "two");
    const [, { run_id }] = await runs.list(thread);
    same((await threads.getHistory(thread, { metadata: { run_id } })).map((s) => texts(s.values)), [["one", "You said one"], ["one"]]);
  },
  async "threads.joinStream"() {
    const thread = await talked("one");
    let done = 0;
    const events = collect(threads.joinStream(thread, { lastEventId: "-" }), (e) => e.data.status === "run_done" && ++done === 2);
    await runs.create(thread, "agent", say("two"));
    same((await events).filter((e) => e.event === "values").map((e) => texts(e.data).at(-1)), ["one", "You said one", "two", "You said two"]);
  },
  async "threads.stream"() {
    const thread = threads.stream({ assistantId: "agent" });
    try {
      // These subscribe before the run starts. One that came after a quick run's ending would be paused at once.
      const results = Promise.all([thread.output, collect(thread.subagents, () => true), collect(thread.messages, () => true)]);
      await thread.run.start(say("ask hi"));
      const [output, [subagent], said] = await results;
      same([texts(output).at(-1), subagent.name, await said[0].text], ["Done: You said hi", "clerk", "Asking."]);
    } finally {
      await thread.close();
    }
  },

  async "runs.create"() {
    const run = await start("hi");
    same([run.kwargs.input, texts(await runs.join(run.thread_id, run.run_id))], [say("hi").input, ["hi", "You said hi"]]);
  },
  async "runs.createBatch"() {
    const [now, later] = await runs.createBatch([{ assistantId: "agent", ...say("now") }, { assistantId: "agent", ...say("later"), afterSeconds: 3600 }]);
    same([texts(await runs.join(now.thread_id, now.run_id)), later.waiting.reason], [["now", "You said now"], "start"]);
  },
  async "runs.wait"() {
    same(texts(await runs.wait(null, "agent", say("hi"))), ["hi", "You said hi"]);
  },
  async "runs.stream"() {
    const events = await collect(runs.stream(null, "agent", { ...say("a b"), streamMode: "messages-tuple" }));
    same(events.filter((e) => e.event === "messages").map((e) => e.data[0].content).join(""), "You said a b");
  },
  async "runs.get"() {
    const run = await start("fail");
    await runs.join(run.thread_id, run.run_id);
    same(await statusOf(run), "error");
  },
  async "runs.list"() {
    same((await runs.list(await talked("one", "two"))).map((run) => texts(run.kwargs.input)), [["two"], ["one"]]);
  },
  async "runs.join"() {
    const run = await start("soon", { afterSeconds: 0.05 });
    same(texts(await runs.join(run.thread_id, run.run_id)), ["soon", "You said soon"]);
  },
  async "runs.joinStream"() {
    const run = await start("hi", { streamMode: ["updates"] });
    same(texts((await collect(runs.joinStream(run.thread_id, run.run_id)))[1].data.model), ["You said hi"]);
  },
  async "runs.cancel"() {
    const run = await start("hold");
    await runs.cancel(run.thread_id, run.run_id, true);
    same(await statusOf(run), "interrupted");
  },
  async "runs.cancelMany"() {
    const run = await start("hold");
    await runs.cancelMany({ threadId: run.thread_id, runIds: [run.run_id] });
    await runs.join(run.thread_id, run.run_id);
    same(await statusOf(run), "interrupted");
  },
  async "runs.delete"() {
    const [run] = await runs.list(await talked("hi"));
    await runs.delete(run.thread_id, run.run_id);
    await gone(statusOf(run));
  },

  async "crons.create"() {
    const assistantId = await save();
    await crons.create(assistantId, { ...say("hi"), schedule: "0 9 1 1 *" });
    assert.match((await crons.search({ assistantId }))[0].next_run_date, /-01-01T09:00:00Z$/);
  },
  async "crons.createForThread"() {
    const threadId = await newThread();
    const { cron_id } = await crons.createForThread(threadId, "agent", { ...say("hi"), schedule: "@yearly" });
    same((await crons.search({ threadId })).map((c) => c.cron_id), [cron_id]);
  },
  async "crons.update"() {
    const metadata = unique();
    await crons.update((await yearly({ metadata })).cron_id, { schedule: "0 9 2 2 *" });
    assert.match((await crons.search({ metadata }))[0].next_run_date, /-02-02T09:00:00Z$/);
  },
  async "crons.delete"() {
    const { cron_id } = await yearly();
    await crons.delete(cron_id);
    await gone(crons.update(cron_id, { enabled: false }));
  },
  async "crons.search"() {
    const { cron_id } = await yearly({ enabled: false });
    same((await crons.search({ enabled: false })).map((c) => c.cron_id), [cron_id]);
  },
  async "crons.count"() {
    const before = await crons.count();
    await yearly();
    same(await crons.count(), before + 1);
  },

  async "store.putItem"() {
    for (const n of [1, 2]) await store.putItem(["put"], "k", { n });
    same((await store.getItem(["put"], "k")).value, { n: 2 });
  },
  async "store.getItem"() {
    await store.putItem(["get"], "k", { n: 1 });
    same([(await store.getItem(["get"], "k")).value, await store.getItem(["get"], "other")], [{ n: 1 }, null]);
  },
  async "store.deleteItem"() {
    await store.putItem(["delete"], "k", { n: 1 });
    await store.deleteItem(["delete"], "k");
    same(await store.getItem(["delete"], "k"), null);
  },
  async "store.searchItems"() {
    for (const n of [1, 2]) await store.putItem(["search"], `k${n}`, { n });
    same((await store.searchItems(["search"], { filter: { n: 2 } })).items.map((item) => item.key), ["k2"]);
  },
  async "store.listNamespaces"() {
    await store.putItem(["list", "a"], "k", {});
    same(await store.listNamespaces({ prefix: ["list"] }), { namespaces: [["list", "a"]] });
  },
};

// Each method is wrapped, so that a check which does not call its own method fails.
const called = new Set();
const methods = Object.entries({ assistants, threads, runs, crons, store }).flatMap(([group, part]) =>
  Object.getOwnPropertyNames(Object.getPrototypeOf(part)).filter((name) => name !== "constructor").map((name) => {
    const method = part[name].bind(part);
    part[name] = (...args) => (called.add(`${group}.${name}`), method(...args));
    return `${group}.${name}`;
  }),
);

const timeout = () => new Promise((_, reject) => setTimeout(reject, 60_000, new Error("it timed out")));
let working = 0;
for (const name of methods) {
  called.clear();
  try {
    assert.ok(checks[name], "it has no check");
    await Promise.race([checks[name](), timeout()]);
    assert.ok(called.has(name), "its check does not call it");
    working++;
  } catch (error) {
    console.log(`${name} does not work: ${error.message}`);
  }
}
console.log(`${working} of ${methods.length} methods work`);
process.exit();
