// The useStream hook of @langchain/react, which speaks the thread protocol.
import assert from "node:assert/strict";
import test from "node:test";
import { setImmediate } from "node:timers/promises";
import { Client } from "@langchain/langgraph-sdk";
import { useMessages, useStream } from "@langchain/react";
import { createElement, useState } from "react";
import { create } from "react-test-renderer";
import { observing, overlapping } from "./connections.js";

const apiUrl = process.env.SERVER_URL;
const client = new Client({ apiUrl });

// mount renders a chat with a panel for each subagent, which starts closed, and returns ways to watch it.
function mount(t, options) {
  const view = { shown: [], panels: new Map() };
  const connections = observing();
  let rendered = () => {};
  function Panel({ stream, subagent }) {
    view.panels.set(subagent.id, useMessages(stream, subagent).map((m) => m.text));
    rendered();
    return null;
  }
  function Chat() {
    const stream = (view.stream = useStream({ apiUrl, assistantId: "agent", fetch: connections.fetch, ...options }));
    const [expanded, setExpanded] = useState(false);
    view.expand = () => setExpanded(true);
    view.texts = stream.messages.map((m) => m.text);
    view.shown.push(...view.texts);
    rendered();
    return expanded && [...stream.subagents.values()].map((subagent) => createElement(Panel, { key: subagent.id, stream, subagent }));
  }
  view.when = (ready) =>
    new Promise((resolve) => {
      rendered = () => view.stream && !view.stream.isThreadLoading && ready(view.stream) && resolve();
      rendered();
    });
  // The hook mistakes what arrives late of one run for the next one's, so this also waits for its connections.
  view.until = async (ready) => {
    const idle = (s) => !s.isLoading && ready(s);
    do {
      await view.when(idle);
      while (!t.signal.aborted && !connections.isQuiet()) await setImmediate();
      await setImmediate();
    } while (!t.signal.aborted && !(idle(view.stream) && connections.isQuiet()));
  };
  // The hook freezes a panel that is still subscribing as a run's ending arrives, so this waits for that.
  view.ended = async () => {
    while (!t.signal.aborted && !connections.isOpen()) await setImmediate();
    await view.until(() => true);
  };
  view.transcripts = () => [...view.panels.values()];
  const root = create(createElement(Chat));
  t.after(() => {
    if (t.signal.aborted) t.diagnostic(JSON.stringify([view.texts, view.transcripts(), view.stream.isLoading, view.stream.interrupts, String(view.stream.error)]));
    root.unmount();
  });
  return view;
}

const say = (content) => ({ messages: [{ type: "human", content }] });
const limit = { timeout: 120_000 };
const approve = { type: "approve" };

test("a conversation starts its own thread, and goes on after a reload", limit, async (t) => {
  const first = mount(t, {});
  await first.until(() => true);
  for (const [i, text] of ["one two three", "four"].entries()) {
    await first.stream.submit(say(text));
    await first.until((s) => s.error || s.messages.length === 2 * (i + 1) && first.texts.at(-1).endsWith(text));
  }
  assert.deepEqual([first.stream.error, first.texts], [undefined, ["one two three", "You said one two three", "four", "You said four"]]);
  assert.deepEqual(first.shown.filter((text) => !first.texts.some((whole) => whole.startsWith(text))), [], "text was doubled");

  const view = mount(t, { threadId: first.stream.threadId });
  await view.until((s) => s.messages.length === 4);
  await view.stream.submit(say("five"));
  assert.deepEqual((await client.runs.list(view.stream.threadId)).map((run) => run.status), ["success", "success", "success"], "an earlier run's ending was taken for this one's");
  await view.until(() => view.texts[5] === "You said five");
});

test("a subagent's approval is shown live and after a reload, and is answered", limit, async (t) => {
  const first = mount(t, {});
  await first.until(() => true);
  await first.stream.submit(say("refund 7"));
  await first.until((s) => s.interrupt && first.texts[1] === "On it." && s.toolCalls.length);
  assert.deepEqual([first.texts, first.stream.toolCalls.map((call) => call.name)], [["refund 7", "On it."], ["task"]]);

  const view = mount(t, { threadId: first.stream.threadId });
  await view.until((s) => s.interrupt);
  await view.ended();
  assert.deepEqual(view.stream.interrupt.value.action_requests[0].args, { order: 7 });
  await view.stream.respond({ decisions: [approve] }, { interruptId: view.stream.interrupt.id });
  await view.until((s) => !s.interrupt && view.texts[3] === "Done: Done: refunded 7");
  assert.deepEqual([...view.stream.subagents.values()].map((s) => [s.name, s.status]), [["billing", "complete"]]);

  const last = mount(t, { threadId: first.stream.threadId });
  await last.until(() => true);
  last.expand();
  await last.until(() => last.transcripts()[0]?.length);
  assert.deepEqual(last.transcripts(), [["7", "", "refunded 7", "Done: refunded 7"]]);
});

test("the calls of one reply are one interrupt, and a stale answer is refused", limit, async (t) => {
  const view = mount(t, {});
  await view.until(() => true);
  await view.stream.submit(say("pay 10 200"));
  await view.until((s) => s.interrupt);
  const { id, value } = view.stream.interrupt;
  assert.deepEqual([view.stream.interrupts.length, value.action_requests.length], [1, 2]);
  const answer = { decisions: [approve, { type: "edit", editedAction: { name: "refund", args: { order: 3000 } } }] };
  await view.stream.respond(answer);
  await view.until((s) => !s.interrupt && /refunded 3000/.test(view.texts[4]));
  await assert.rejects(view.stream.respond(answer, { interruptId: id }), /is not waiting/);
});

test("finished subagents have their transcripts after a reload, also beside a paused one", limit, async (t) => {
  const { thread_id: threadId } = await client.threads.create();
  const expected = [];
  for (const [text, transcript] of [["ask one", ["one", "You said one"]], ["refund 5", ["5", ""]]]) {
    await client.runs.wait(threadId, "agent", { input: say(text) });
    expected.push(transcript);
    const view = mount(t, { threadId });
    await view.until((s) => s.subagents.size === expected.length);
    if (view.stream.interrupt) await view.ended();
    view.expand();
    await view.until(() => view.transcripts().length === expected.length && view.transcripts().every((texts) => texts.length === 2));
    assert.deepEqual(view.transcripts(), expected);
  }
});

test("a panel that opens during a replay ends with the subagent's whole transcript", limit, async (t) => {
  const { thread_id: threadId } = await client.threads.create();
  await client.runs.wait(threadId, "agent", { input: say("refund 5") });
  const streams = overlapping();
  const view = mount(t, { threadId, fetch: streams.fetch });
  await streams.held;
  await view.when((s) => s.subagents.size === 1);
  view.expand();
  await streams.replayed;
  await client.threads.get(threadId); // The hook renders meanwhile.
  await view.when(() => view.transcripts()[0].length === 2);
  assert.deepEqual(view.transcripts(), [["5", ""]]);
});

test("a subagent at work has its transcript, live and after a reload", limit, async (t) => {
  const first = mount(t, {});
  await first.until(() => true);
  first.expand();
  first.stream.submit(say("ask hold"));
  await first.when(() => first.transcripts()[0]?.length);
  const view = mount(t, { threadId: first.stream.threadId });
  await view.when((s) => s.isLoading);
  view.expand();
  await view.when(() => view.transcripts()[0]?.length);
  assert.deepEqual([first.transcripts(), view.transcripts()], [[["hold"]], [["hold"]]]);
  await client.runs.cancelMany({ threadId: first.stream.threadId });
  await view.until(() => true);
});

test("editing the first message replaces it", limit, async (t) => {
  const view = mount(t, {});
  await view.until(() => true);
  await view.stream.submit(say("one"));
  await view.until(() => view.texts[1] === "You said one");
  const history = await client.threads.getHistory(view.stream.threadId);
  await view.stream.submit(say("1"), { forkFrom: history.at(-1).parent_checkpoint.checkpoint_id });
  await view.until(() => view.texts.at(-1) === "You said 1");
  assert.deepEqual(view.texts, ["1", "You said 1"]);
});

test("a failure is shown, and a run can be stopped or replaced", limit, async (t) => {
  const created = [];
  const view = mount(t, { onCreated: ({ runId }) => created.push(runId) });
  await view.until(() => true);
  await view.stream.submit(say("fail"));
  await view.until((s) => s.error);
  assert.match(String(view.stream.error), /out of ink/);

  const { threadId } = view.stream;
  const hold = async () => {
    const before = created.length;
    view.stream.submit(say("hold"));
    while (!t.signal.aborted && created.length === before) await client.runs.list(threadId);
    return created.at(-1);
  };
  const stopped = await hold();
  await view.stream.stop();
  await client.runs.join(threadId, stopped);
  assert.equal((await client.runs.get(threadId, stopped)).status, "interrupted");
  await hold();
  await view.stream.submit(say("instead"), { multitaskStrategy: "interrupt" });
  await view.until(() => view.texts.at(-1) === "You said instead");
});

test("a reply that was stopped does not stay below later messages", limit, async (t) => {
  let started = false;
  const view = mount(t, { onCreated: () => (started = true) });
  await view.until(() => true);
  view.stream.submit(say("ramble"));
  await view.when(() => started && view.texts[1] === "Well");
  await view.stream.stop();
  await view.ended();
  await view.stream.submit(say("enough"));
  await view.until(() => view.texts.includes("You said enough"));
  assert.deepEqual(view.texts, ["ramble", "enough", "You said enough"]);
});
