"""LangGraph's RemoteGraph, as a node of a Python graph. The server is in sdk_test.go."""

import os
import unittest
import uuid

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.pregel.remote import RemoteGraph
from langgraph.types import Command

desk = RemoteGraph("agent", url=os.environ["SERVER_URL"], api_key=os.environ["LANGGRAPH_API_KEY"])


class State(MessagesState):
    customer: str  # The served graph has no such channel.


def decide(interrupt, *types):
    return Command(resume={interrupt.id: {"decisions": [{"type": t} for t in types]}})


def texts(values):
    return [m.content for m in values["messages"]]


class Node(unittest.TestCase):
    def parent(self, extend=None, **options):
        builder = StateGraph(State).add_node("desk", desk).add_edge(START, "desk")
        if extend:
            extend(builder)
        graph = builder.compile(checkpointer=InMemorySaver(), **options)
        self.config = {"configurable": {"thread_id": str(uuid.uuid4())}}
        return lambda given: graph.invoke(given, self.config)

    def test_an_approval_runs_once(self):
        invoke = self.parent()
        [interrupt] = invoke({"messages": ["refund 7"], "customer": "ana"})["__interrupt__"]
        [again] = invoke(None)["__interrupt__"]
        self.assertEqual(again.id, interrupt.id)
        self.assertEqual(texts(invoke(decide(interrupt, "approve"))), ["refund 7", "On it.", "Done: refunded 7", "Done: Done: refunded 7"])
        self.assertEqual(desk.get_state(self.config).next, ())

    def test_the_calls_of_one_reply_and_then_new_input_in_the_same_invocation(self):
        def extend(builder):
            builder.add_node("thank", lambda _: {"messages": ["thanks"]}).add_edge("thank", "desk")
            builder.add_conditional_edges("desk", lambda state: END if "thanks" in texts(state) else "thank")

        invoke = self.parent(extend)
        [interrupt] = invoke({"messages": ["pay 10 40000 200"]})["__interrupt__"]
        result = texts(invoke(decide(interrupt, "approve", "reject", "approve")))
        self.assertEqual([result[2], result[4], result[-1]], ["refunded 10", "refunded 200", "You said thanks"])

    def test_an_answer_that_comes_second_gets_the_result_of_the_first(self):
        invoke = self.parent()
        [interrupt] = invoke({"messages": ["pay 3000"]})["__interrupt__"]
        first = desk.invoke(decide(interrupt, "approve"), self.config)
        self.assertEqual(texts(invoke(decide(interrupt, "approve"))), [m["content"] for m in first["messages"]])

    def test_a_parent_that_stopped_before_the_node_sends_new_input(self):
        invoke = self.parent(interrupt_before=["desk"])
        for text in ("one", "two"):
            invoke({"messages": [text]})
            self.assertEqual(texts(invoke(None))[-1], "You said " + text)


if __name__ == "__main__":
    unittest.main()
