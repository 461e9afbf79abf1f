// The SDK's own useStream hook, which most front ends are built on.
import assert from "node:assert/strict";
import test from "node:test";
import { Client } from "@langchain/langgraph-sdk";
import { useStream } from "@langchain/langgraph-sdk/react";
import { createElement } from "react";
import { create } from "react-test-renderer";

const apiUrl = process.env.SERVER_URL;
const newThread = async () => (await new Client({ apiUrl }).threads.create()).thread_id;

// mount renders a component that uses the hook, and returns ways to watch it.
function mount(t, options) {
  const view = { shown: [] };
  let rendered = () => {};
  function Chat() {
    view.stream = useStream({ apiUrl, assistantId: "agent", ...options });
    view.texts = view.stream.messages.map((m) => m.content);
    view.shown.push(...view.texts);
    rendered();
    return null;
  }
  view.until = (ready) =>
    new Promise((resolve) => {
      rendered = () => view.stream && !view.stream.isLoading && !view.stream.isThreadLoading && ready(view.stream) && resolve();
      rendered();
    });
  const root = create(createElement(Chat));
  t.after(() => root.unmount());
  return view;
}

const say = (content) => ({ messages: [{ type: "human", content }] });
const limit = { timeout: 120_000 };

test("an approval survives a reload, and is answered", limit, async (t) => {
  const threadId = await newThread();
  const first = mount(t, { threadId, filterSubagentMessages: true });
  await first.until(() => true);
  await first.stream.submit(say("refund 7"), { streamSubgraphs: true });
  await first.until((s) => s.interrupt);
  assert.deepEqual(first.texts, ["refund 7", "On it."]);
  const calls = () => [...first.stream.subagents.values()].flatMap((s) => s.messages.at(-1).tool_calls);
  await first.until(() => calls().length > 0); // which the hook parses on a timer
  assert.deepEqual(calls().map((call) => call.args), [{ order: 7 }]);

  const view = mount(t, { threadId, fetchStateHistory: true, filterSubagentMessages: true });
  await view.until((s) => s.interrupt);
  assert.deepEqual(view.stream.interrupt.value.actionRequests[0].args, { order: 7 });
  await view.stream.submit(null, { command: { resume: { decisions: [{ type: "approve" }] } }, streamSubgraphs: true });
  await view.until((s) => s.messages.length === 4 && !s.interrupt);
  assert.deepEqual(view.texts, ["refund 7", "On it.", "Done: refunded 7", "Done: Done: refunded 7"]);
  assert.deepEqual(view.shown.filter((text) => !view.texts.some((whole) => whole.startsWith(text))), [], "text was doubled");
});

test("a later approval needs its interrupt's id, or its checkpoint", limit, async (t) => {
  const view = mount(t, { threadId: await newThread(), fetchStateHistory: true });
  await view.until(() => true);
  const approve = { decisions: [{ type: "approve" }] };
  const refund = async (order, options) => {
    await view.stream.submit(say(`refund ${order}`));
    await view.until((s) => s.interrupt);
    await view.stream.submit(null, options(view.stream));
    await view.until((s) => s.error || !s.interrupt);
    return String(view.stream.error ?? view.texts.at(-1));
  };
  const bare = () => ({ command: { resume: approve } });
  assert.match(await refund(0, bare), /refunded 0/);
  assert.match(await refund(0, (s) => ({ command: { resume: { [s.interrupt.id]: approve } } })), /refunded 0/);
  assert.match(await refund(0, (s) => ({ ...bare(), checkpoint: s.history.at(-1).checkpoint })), /refunded 0/);
  assert.match(await refund(100, bare), /409.*names no interrupt/);
});

test("editing a prompt makes a branch", limit, async (t) => {
  const view = mount(t, { threadId: await newThread(), fetchStateHistory: true });
  await view.until(() => true);
  for (const [i, text] of ["one", "two"].entries()) {
    await view.stream.submit(say(text));
    await view.until((s) => s.history.length === 2 * (i + 1));
  }
  const { firstSeenState } = view.stream.getMessagesMetadata(view.stream.messages[2]);
  await view.stream.submit(say("2"), { checkpoint: firstSeenState.parent_checkpoint });
  await view.until((s) => s.getMessagesMetadata(s.messages[2])?.branchOptions?.length === 2);
  assert.deepEqual(view.texts, ["one", "You said one", "2", "You said 2"]);
});

test("editing the first prompt makes a branch too", limit, async (t) => {
  const view = mount(t, { threadId: await newThread(), fetchStateHistory: true });
  await view.until(() => true);
  await view.stream.submit(say("one"));
  await view.until((s) => s.history.length === 2);
  const first = () => view.stream.getMessagesMetadata(view.stream.messages[0]);
  await view.stream.submit(say("1"), { checkpoint: first().firstSeenState.parent_checkpoint });
  await view.until(() => first()?.branchOptions?.length === 2);
  assert.deepEqual(view.texts, ["1", "You said 1"]);
  view.stream.setBranch(first().branchOptions.find((branch) => branch !== first().branch));
  await view.until((s) => s.messages[0].content === "one");
  assert.deepEqual(view.texts, ["one", "You said one"]);
});

test("two calls of one reply are answered together, with no id", limit, async (t) => {
  const view = mount(t, { threadId: await newThread(), fetchStateHistory: true });
  await view.until(() => true);
  await view.stream.submit(say("pay 10 40000 200"));
  await view.until((s) => s.interrupt);
  assert.equal(view.stream.interrupts.length, 1);
  const decisions = view.stream.interrupt.value.actionRequests.map(({ args }) => ({ type: args.order < 1000 ? "approve" : "reject" }));
  await view.stream.submit({}, { command: { resume: { decisions } } });
  await view.until((s) => s.error || s.messages.length === 6);
  assert.deepEqual([view.stream.error, view.texts[2], view.texts[4]], [undefined, "refunded 10", "refunded 200"]);
});

test("subagents have their transcripts after a reload, finished or paused", limit, async (t) => {
  const threadId = await newThread();
  for (const text of ["ask one", "ask two", "refund 5"]) await new Client({ apiUrl }).runs.wait(threadId, "agent", { input: say(text) });
  const view = mount(t, { threadId, fetchStateHistory: true, filterSubagentMessages: true });
  const transcripts = () => [...view.stream.subagents.values()].map((s) => s.messages.map((m) => m.content));
  await view.until(() => transcripts().length === 3 && transcripts().every((texts) => texts.length));
  assert.deepEqual(transcripts(), [["one", "You said one"], ["two", "You said two"], ["5", ""]]);
});

test("a failure is shown", limit, async (t) => {
  const view = mount(t, { threadId: await newThread() });
  await view.until(() => true);
  await view.stream.submit(say("fail"));
  await view.until((s) => s.error);
  assert.match(String(view.stream.error), /out of ink/);
});

test("a thread that waits for a signal shows no interrupt, and makes no more requests", limit, async (t) => {
  const client = new Client({ apiUrl });
  const threadId = await newThread();
  let requests = 0;
  const callerOptions = { fetch: (...args) => (requests++, fetch(...args)) };
  const first = mount(t, { threadId, callerOptions });
  await first.until(() => true);
  const submitted = first.stream.submit(say("track"));
  while (!(await client.threads.get(threadId)).waits);
  const before = requests;

  for (const fetchStateHistory of [false, true]) {
    const reloaded = mount(t, { threadId, fetchStateHistory });
    await reloaded.until((s) => s.messages.length === 2);
    assert.deepEqual([reloaded.stream.interrupt, reloaded.stream.interrupts, reloaded.stream.error], [undefined, [], undefined]);
  }
  assert.deepEqual([first.stream.interrupt, requests], [undefined, before]);

  const steering = mount(t, { threadId });
  await steering.until((s) => s.messages.length === 2);
  const steered = steering.stream.submit(say("hurry"), { multitaskStrategy: "steer" });
  while ((await client.runs.list(threadId)).length < 2);
  const headers = { "x-api-key": process.env.LANGGRAPH_API_KEY };
  await fetch(`${apiUrl}/threads/${threadId}/signals/shipped`, { method: "POST", headers, body: '{"value":"by air"}' });
  await Promise.all([submitted, steered]);
  for (const view of [first, steering]) {
    await view.until((s) => s.messages.length === 5);
    assert.deepEqual(view.texts, ["track", "Tracking.", "by air", "hurry", "You said hurry"]);
  }
});
