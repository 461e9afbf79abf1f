"""The server and its scripted agent are in sdk_test.go."""

import os
import unittest
from datetime import datetime, timezone

from langgraph_sdk import errors, get_client, get_sync_client

URL = os.environ["SERVER_URL"]
client = get_sync_client(url=URL)  # which takes the token from its environment


def say(content):
    return {"messages": [{"role": "user", "content": content}]}


def texts(values):
    return [m["content"] for m in values["messages"]]


def spoken(events):
    """Joins up messages by id, each after its agent's name."""
    by_id = {}
    for event in events:
        if event.event.split("|")[0] == "messages":
            message, metadata = event.data
            by_id.setdefault(message["id"], metadata["lc_agent_name"] + ": ")
            by_id[message["id"]] += message["content"]
    return list(by_id.values())


def tearDownModule():
    client.close()


class Approvals(unittest.IsolatedAsyncioTestCase):
    async def test_a_subagents_approval_is_streamed_answered_and_kept_in_the_history(self):
        async with get_client(url=URL) as client:
            thread = (await client.threads.create())["thread_id"]

            async def stream(**options):
                modes = ["messages-tuple", "updates", "values"]
                run = client.runs.stream(thread, "agent", stream_mode=modes, stream_subgraphs=True, **options)
                return [event async for event in run]

            created = []
            events = await stream(input=say("refund 7"), on_run_created=created.append)
            self.assertEqual(created, [{"thread_id": thread, "run_id": events[0].data["run_id"]}])
            self.assertEqual(spoken(events), ["desk: On it.", "billing: "])

            [interrupt] = [e for e in events if e.event == "updates"][-1].data["__interrupt__"]
            [request] = interrupt["value"]["action_requests"]
            self.assertEqual([request[k] for k in ("agent", "name", "args")], ["billing", "refund", {"order": 7}])
            paused = await client.threads.get_state(thread, subgraphs=True)
            self.assertEqual(paused["interrupts"], [interrupt])
            self.assertEqual(texts(paused["tasks"][0]["state"]["values"]), ["7", ""])
            self.assertEqual((await client.threads.get(thread))["status"], "interrupted")

            with self.assertRaisesRegex(errors.UnprocessableEntityError, "approve"):
                await stream(command={"resume": {"decisions": [{"type": "accept"}]}})
            approve = {"resume": {"decisions": [{"type": "approve"}]}}
            events = await stream(command=approve)
            self.assertEqual(spoken(events)[-1], "desk: Done: Done: refunded 7")
            with self.assertRaises(errors.ConflictError):
                await stream(command=approve)

            history = await client.threads.get_history(thread)
            self.assertEqual([s["next"] for s in history], [[], ["model"], ["tools"], ["model"]])
            self.assertEqual([m["type"] for m in history[0]["values"]["messages"]], ["human", "ai", "tool", "ai"])
            self.assertEqual(await client.threads.get_history(thread, before=history[1]["checkpoint"]), history[2:])


class Routes(unittest.TestCase):
    def setUp(self):
        self.thread = client.threads.create()["thread_id"]

    def test_langchain_reads_and_writes_our_messages(self):
        from langchain_core.messages import HumanMessage, convert_to_messages

        values = client.runs.wait(self.thread, "agent", input={"messages": [HumanMessage("refund 1", id="m")]})
        human, ai = convert_to_messages(values["messages"])
        self.assertEqual((human.id, ai.tool_calls[0]["args"]["subagent_type"]), ("m", "billing"))
        client.threads.update_state(self.thread, {"messages": [ai]})
        self.assertEqual(client.threads.get_state(self.thread)["values"]["messages"][1]["tool_calls"], values["messages"][1]["tool_calls"])

    def test_a_stream_that_keeps_breaking_loses_and_repeats_nothing(self):
        events = client.runs.stream(self.thread, "agent", input=say("a b c d"), stream_mode="messages-tuple", headers={"X-Flaky": "1"})
        self.assertEqual(spoken(events), ["desk: You said a b c d"])

    def test_the_second_form_of_stream(self):
        parts = list(client.runs.stream(self.thread, "agent", input=say("refund 1"), version="v2"))
        self.assertEqual((len(parts[-1]["interrupts"]), texts(parts[-1]["data"])), (1, ["refund 1", "On it."]))

    def test_assistants(self):
        [assistant] = client.assistants.search(graph_id="agent")
        self.assertEqual(client.assistants.get(assistant["assistant_id"]), assistant)
        self.assertIn({"source": "__start__", "target": "model", "conditional": True}, client.assistants.get_graph("agent")["edges"])
        self.assertEqual(texts(client.runs.wait(None, "agent", input=say("hi"))), ["hi", "You said hi"])

    def test_threads(self):
        client.threads.update(self.thread, metadata={"tags": ["a", "b"]})
        self.assertEqual(client.threads.search(metadata={"tags": ["b"]}, select=["thread_id"]), [{"thread_id": self.thread}])
        client.runs.wait(self.thread, "agent", input=say("one"))
        first = client.threads.get_state(self.thread)["checkpoint"]
        edit = client.threads.update_state(self.thread, say("two"), as_node="__start__")["checkpoint"]
        self.assertEqual(client.threads.get_state(self.thread, checkpoint=edit)["parent_checkpoint"], first)
        self.assertEqual(texts(client.runs.wait(self.thread, "agent"))[2:], ["two", "You said two"])
        self.assertEqual(len(client.threads.get_state(self.thread, checkpoint_id=first["checkpoint_id"])["values"]["messages"]), 2)
        client.threads.delete(self.thread)
        self.assertRaises(errors.NotFoundError, client.threads.get, self.thread)

    def test_background_runs(self):
        def start(text, **options):
            return client.runs.create(self.thread, "agent", input=say(text), **options)["run_id"]

        held = start("hold")
        self.assertRaises(errors.ConflictError, start, "x", multitask_strategy="reject")
        run = start("next", multitask_strategy="interrupt", stream_mode="updates")
        self.assertEqual(texts(client.runs.join(self.thread, run))[-1], "You said next")
        self.assertEqual([e.event for e in client.runs.join_stream(self.thread, run)], ["metadata", "updates", "end"])
        client.runs.cancel(self.thread, start("hold"), wait=True, action="rollback")
        self.assertEqual([(r["run_id"], r["status"]) for r in client.runs.list(self.thread)], [(run, "success"), (held, "interrupted")])

    def test_a_delayed_run_blocks_nothing(self):
        never = client.runs.create(self.thread, "agent", input=say("never"), after_seconds=3600)
        self.assertEqual((never["waiting"]["reason"], client.threads.get(self.thread)["status"]), ("start", "idle"))
        self.assertEqual(texts(client.runs.wait(self.thread, "agent", input=say("soon"), after_seconds=1)), ["soon", "You said soon"])
        client.threads.delete(self.thread)

    def test_steering_joins_a_run_that_waits_for_a_signal_or_starts_the_next(self):
        first = client.runs.create(self.thread, "agent", input=say("track"))["run_id"]
        while "waiting" not in client.runs.get(self.thread, first):
            pass
        thread = client.threads.get(self.thread)
        self.assertEqual((thread["interrupts"], [(w["kind"], w["key"]) for w in thread["waits"]]), ({}, [("signal", "shipped")]))
        second = client.runs.create(self.thread, "agent", input=say("hurry"), multitask_strategy="steer")["run_id"]
        signal = f"/threads/{self.thread}/signals/shipped"
        self.assertRaisesRegex(errors.UnprocessableEntityError, "string", client.http.post, signal, json={"value": 7})
        client.http.post(signal, json={"id": "parcel-1", "value": "by air"})
        self.assertEqual(texts(client.runs.join(self.thread, second))[2:], ["by air", "hurry", "You said hurry"])
        self.assertEqual(client.runs.get(self.thread, second)["joined_run_id"], first)
        events = list(client.runs.stream(self.thread, "agent", input=say("thanks"), multitask_strategy="steer"))
        self.assertEqual(events[-1].data["steering"], "started")

    def test_failures_say_why(self):
        self.assertRaisesRegex(Exception, "out of ink", client.runs.wait, self.thread, "agent", input=say("fail"))
        self.assertRaisesRegex(errors.UnprocessableEntityError, "ttl is not supported", client.threads.create, ttl=5)
        self.assertRaises(errors.AuthenticationError, get_sync_client(url=URL, api_key="wrong").threads.search)


class Crons(unittest.TestCase):
    def test_crons_are_made_found_changed_and_deleted(self):
        thread = client.threads.create()["thread_id"]
        end = datetime(2999, 1, 1, tzinfo=timezone.utc)
        own = client.crons.create("agent", schedule="0 9 1 1 *", timezone="Asia/Tokyo", input=say("hi"), end_time=end)
        self.assertRegex(own["next_run_date"], "-01-01T00:00:00Z$")
        self.assertEqual(datetime.fromisoformat(own["end_time"]), end)
        shared = client.crons.create_for_thread(thread, "agent", schedule="@yearly", input=say("hi"))
        self.assertEqual(client.crons.search(thread_id=thread), [shared])

        changed = client.crons.update(own["cron_id"], enabled=False, input=say("bye"))
        self.assertEqual(texts(changed["payload"]["input"]), ["bye"])
        self.assertEqual(client.crons.search(enabled=False), [changed])
        self.assertRaises(errors.UnprocessableEntityError, client.crons.create, "agent", schedule="often")
        client.crons.delete(own["cron_id"])
        self.assertRaises(errors.NotFoundError, client.crons.delete, own["cron_id"])
        self.assertEqual(client.crons.count(), 1)


class Store(unittest.TestCase):
    def test_items_are_kept_found_and_deleted(self):
        def keys(prefix, **options):
            return [item["key"] for item in client.store.search_items(prefix, **options)["items"]]

        ana = ["users", "ana@example%2Ecom", "notes"]
        self.assertIsNone(client.store.get_item(ana, "coffee"))
        client.store.put_item(ana, "coffee", {"text": "Black coffee", "cups": 9}, ttl=60)
        client.store.put_item(ana, "tea", {"text": "Green tea", "cups": 10}, index=["text"])
        client.store.put_item(["users", "bo", "notes"], "milk", {"text": "Coffee with milk", "cups": 11})

        item = client.store.get_item(ana, "coffee", refresh_ttl=True)
        self.assertEqual((item["namespace"], item["value"]), (ana, {"text": "Black coffee", "cups": 9}))
        self.assertLess(datetime.fromisoformat(item["created_at"]), datetime.fromisoformat(item["expires_at"]))

        self.assertEqual(keys(ana), ["tea", "coffee"])
        self.assertEqual(keys([], filter={"cups": {"$gte": 10}}), ["milk", "tea"])
        self.assertEqual(keys(["users"], query="black coffee"), ["coffee", "milk"])
        self.assertEqual(client.store.list_namespaces(prefix=["*", "bo"]), {"namespaces": [["users", "bo", "notes"]]})

        client.store.delete_item(ana, "coffee")
        self.assertEqual(keys(ana), ["tea"])
        self.assertRaises(errors.UnprocessableEntityError, client.store.put_item, ana, "", {})


if __name__ == "__main__":
    unittest.main()
