"""Calls each method of the SDK's client, checks what it did, and counts those that work.

The list of methods comes from the SDK, so one with no check here counts as broken.
"""

import json
import os
import signal
import traceback
import uuid
import warnings
from itertools import islice
from unittest import TestCase, mock

from langgraph_sdk import errors, get_sync_client

warnings.simplefilter("ignore")  # The SDK says that it will remove threads.stream.
client = get_sync_client(url=os.environ["SERVER_URL"])
assistants, threads, runs, crons, store = client.assistants, client.threads, client.runs, client.crons, client.store
same = TestCase().assertEqual


def gone(method, *args, **options):
    TestCase().assertRaises(errors.NotFoundError, method, *args, **options)


def say(content):
    return {"messages": [{"role": "user", "content": content}]}


def texts(values):
    return [m["content"] for m in values["messages"]]


def unique():
    return {"tag": str(uuid.uuid4())}


def talked(*prompts, metadata=None):
    thread = threads.create(metadata=metadata)["thread_id"]
    for text in prompts:
        runs.wait(thread, "agent", input=say(text))
    return thread


def state_of(thread):
    return texts(threads.get_state(thread)["values"])


def start(text, **options):
    run = runs.create(talked(), "agent", input=say(text), **options)
    return run["thread_id"], run["run_id"]


def save(**options):
    return assistants.create("agent", context={"tone": "dry"}, **options)["assistant_id"]


def context_of(assistant):
    return json.loads(texts(runs.wait(None, assistant, input=say("settings")))[2])


def yearly(assistant="agent", **options):
    return crons.create(assistant, schedule="0 9 1 1 *", input=say("hi"), **options)["cron_id"]


def assistants_create():
    same(context_of(save()), {"tone": "dry"})


def assistants_get():
    same(assistants.get(save(name="Dry"))["name"], "Dry")


def assistants_update():
    saved = save()
    same(assistants.update(saved, context={"tone": "warm"})["version"], 2)
    same(context_of(saved), {"tone": "warm"})


def assistants_delete():
    saved = save()
    assistants.delete(saved)
    gone(assistants.get, saved)


def assistants_search():
    metadata = unique()
    for name in "ba":
        save(name=name, metadata=metadata)
    same(assistants.search(metadata=metadata, sort_by="name", sort_order="asc", select=["name"]), [{"name": "a"}, {"name": "b"}])


def assistants_count():
    before = assistants.count()
    save()
    same(assistants.count(graph_id="agent"), before + 1)


def assistants_get_versions():
    saved = save(name="Old")
    assistants.update(saved, name="New")
    same([(v["version"], v["name"]) for v in assistants.get_versions(saved)], [(2, "New"), (1, "Old")])


def assistants_set_latest():
    saved = save()
    assistants.update(saved, context={"tone": "warm"})
    assistants.set_latest(saved, 1)
    same(context_of(saved), {"tone": "dry"})


def assistants_get_graph():
    same([n["id"] for n in assistants.get_graph(save())["nodes"]], ["__start__", "model", "tools", "__end__"])


def assistants_get_schemas():
    properties = assistants.get_schemas("agent")["input_schema"]["properties"]
    same((list(properties), properties["messages"]["type"]), (["files", "messages"], "array"))


def assistants_get_subgraphs():
    same(assistants.get_subgraphs("agent")["tools:clerk"]["graph_id"], "clerk")
    same(list(assistants.get_subgraphs("agent", namespace="tools:billing")), ["tools:billing"])


def threads_create():
    threads.create(thread_id="made", metadata={"a": 1})
    same(threads.get("made")["metadata"], {"a": 1})


def threads_get():
    thread = threads.get(talked("hi"))
    same((thread["status"], texts(thread["values"])), ("idle", ["hi", "You said hi"]))


def threads_update():
    thread = talked(metadata={"a": 1})
    threads.update(thread, metadata={"b": 2})
    same(threads.get(thread)["metadata"], {"a": 1, "b": 2})


def threads_delete():
    thread = talked("hi")
    threads.delete(thread)
    gone(threads.get, thread)


def threads_copy():
    original = talked("one")
    copy = threads.copy(original)["thread_id"]
    runs.wait(copy, "agent", input=say("two"))
    same((state_of(original), state_of(copy)), (["one", "You said one"], ["one", "You said one", "two", "You said two"]))


def threads_prune():
    kept, deleted = talked("one", "two"), talked("hi")
    same(threads.prune([kept], strategy="keep_latest"), {"pruned_count": 1})
    same([len(s["values"]["messages"]) for s in threads.get_history(kept)], [4])
    threads.prune([deleted])
    gone(threads.get, deleted)


def threads_search():
    metadata = unique()
    thread = talked(metadata=metadata)
    same([t["thread_id"] for t in threads.search(metadata=metadata)], [thread])


def threads_count():
    metadata = unique()
    for _ in range(2):
        talked(metadata=metadata)
    same(threads.count(metadata=metadata), 2)


def threads_get_state():
    state = threads.get_state(talked("pay 1"))
    same((texts(state["values"]), state["next"], len(state["interrupts"])), (["pay 1", "Paying."], ["tools"], 1))


def threads_update_state():
    thread = talked("hi")
    threads.update_state(thread, say("note"))
    same(state_of(thread), ["hi", "You said hi", "note"])


def threads_get_history():
    thread = talked("one", "two")
    history = threads.get_history(thread, metadata={"run_id": runs.list(thread)[1]["run_id"]})
    same([texts(s["values"]) for s in history], [["one", "You said one"], ["one"]])


def threads_join_stream():
    thread = talked("one")
    runs.create(thread, "agent", input=say("two"))
    values = (e.data for e in threads.join_stream(thread, last_event_id="-") if e.event == "values")
    same([texts(v)[-1] for v in islice(values, 4)], ["one", "You said one", "two", "You said two"])


def threads_stream():
    with threads.stream(assistant_id="agent") as thread:
        thread.run.start(input=say("a b"))
        same(["".join(message.text) for message in thread.messages], ["You said a b"])
        same(texts(thread.output), ["a b", "You said a b"])


def runs_create():
    run = start("hi")
    same((texts(runs.join(*run)), runs.get(*run)["kwargs"]["input"]), (["hi", "You said hi"], say("hi")))


def runs_create_batch():
    batch = runs.create_batch([{"assistant_id": "agent", "input": say(text)} for text in ("one", "two")])
    same([texts(runs.join(r["thread_id"], r["run_id"]))[1] for r in batch], ["You said one", "You said two"])


def runs_wait():
    same(texts(runs.wait(None, "agent", input=say("hi"))), ["hi", "You said hi"])


def runs_stream():
    events = runs.stream(None, "agent", input=say("a b"), stream_mode="messages-tuple")
    same("".join(e.data[0]["content"] for e in events if e.event == "messages"), "You said a b")


def runs_get():
    run = start("fail")
    runs.join(*run)
    same(runs.get(*run)["status"], "error")


def runs_list():
    same([texts(r["kwargs"]["input"]) for r in runs.list(talked("one", "two"))], [["two"], ["one"]])


def runs_join():
    same(texts(runs.join(*start("soon", after_seconds=0.05))), ["soon", "You said soon"])


def runs_join_stream():
    events = list(runs.join_stream(*start("hi", stream_mode="updates")))
    same(texts(events[1].data["model"]), ["You said hi"])


def runs_cancel():
    run = start("hold")
    runs.cancel(*run, wait=True)
    same(runs.get(*run)["status"], "interrupted")


def runs_cancel_many():
    thread, run = start("hold")
    runs.cancel_many(thread_id=thread, run_ids=[run])
    runs.join(thread, run)
    same(runs.get(thread, run)["status"], "interrupted")


def runs_delete():
    run = start("hi")
    runs.join(*run)
    runs.delete(*run)
    gone(runs.get, *run)


def crons_create():
    saved = save()
    yearly(saved)
    same(crons.search(assistant_id=saved)[0]["next_run_date"][4:], "-01-01T09:00:00Z")


def crons_create_for_thread():
    thread = talked()
    cron = crons.create_for_thread(thread, "agent", schedule="@yearly", input=say("hi"))
    same(crons.search(thread_id=thread), [cron])


def crons_update():
    saved = save()
    crons.update(yearly(saved), schedule="0 9 2 2 *")
    same(crons.search(assistant_id=saved)[0]["next_run_date"][4:], "-02-02T09:00:00Z")


def crons_delete():
    cron = yearly()
    crons.delete(cron)
    gone(crons.update, cron, enabled=False)


def crons_search():
    cron = yearly(enabled=False)
    same([c["cron_id"] for c in crons.search(enabled=False)], [cron])


def crons_count():
    before = crons.count()
    yearly()
    same(crons.count(), before + 1)


def store_put_item():
    for n in (1, 2):
        store.put_item(["put"], "k", {"n": n})
    same(store.get_item(["put"], "k")["value"], {"n": 2})


def store_get_item():
    store.put_item(["get"], "k", {"n": 1})
    same((store.get_item(["get"], "k")["value"], store.get_item(["get"], "other")), ({"n": 1}, None))


def store_delete_item():
    store.put_item(["delete"], "k", {"n": 1})
    store.delete_item(["delete"], "k")
    same(store.get_item(["delete"], "k"), None)


def store_search_items():
    for n in (1, 2):
        store.put_item(["search"], f"k{n}", {"n": n})
    same([item["key"] for item in store.search_items(["search"], filter={"n": 2})["items"]], ["k2"])


def store_list_namespaces():
    store.put_item(["list", "a"], "k", {})
    same(store.list_namespaces(prefix=["list"]), {"namespaces": [["list", "a"]]})


def time_out(*_):
    raise TimeoutError


def works(group, name):
    part = getattr(client, group)
    signal.alarm(60)
    try:
        with mock.patch.object(part, name, wraps=getattr(part, name)) as method:
            globals()[f"{group}_{name}"]()
        method.assert_called()
    except Exception:
        print(f"{group}.{name} does not work: {traceback.format_exc()}")
        return False
    return True


signal.signal(signal.SIGALRM, time_out)
groups = ("assistants", "threads", "runs", "crons", "store")
methods = [(group, name) for group in groups for name in vars(type(getattr(client, group))) if not name.startswith("_")]
print(f"{sum(works(*method) for method in methods)} of {len(methods)} methods work")
