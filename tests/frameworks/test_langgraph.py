"""What is particular to LangGraph."""

import asyncio
import dataclasses
import operator
from collections import Counter
from typing import Annotated, TypedDict

import pytest

import anya2a
from anya2a import testing
from anya2a._hub.check import fault_in
from anya2a._wiring.agents import function_source
from tests.support.durable import across_a_crash, process
from tests.support.frameworks import chat_model, stored_bytes


@dataclasses.dataclass
class Order:
    item: str


def chain(*nodes, state=None, **options):
    from langgraph.graph import START, MessagesState, StateGraph

    builder = StateGraph(state or MessagesState).add_sequence(nodes)
    return builder.add_edge(START, next(iter(builder.nodes))).compile(**options)


def says(text):
    from langchain_core.messages import AIMessage

    return {"messages": [AIMessage(text)]}


async def test_finished_nodes_are_kept_beside_one_that_was_cut_off_and_in_a_subgraph(db, gate):
    from langgraph.graph import START, MessagesState, StateGraph

    ran = Counter()

    def node(name, *, waits=False):
        async def run(state):
            ran[name] += 1
            if waits:
                await gate()
            return says(name)

        return name, run

    builder = StateGraph(MessagesState).add_sequence([node("first"), node("beside")]).add_edge(START, "first")
    builder.add_node("inner", chain(node("early"), node("slow", waits=True))).add_edge("first", "inner")
    reply, _ = await across_a_crash(db, builder.compile(), gate)
    assert reply.text.split() == ["first", "beside", "early", "slow"]
    assert ran == {"first": 1, "beside": 1, "early": 1, "slow": 2}


async def test_an_entrypoints_finished_tasks_are_kept_with_their_types(db, gate):
    from langgraph.func import entrypoint, task

    ran = []

    @task
    async def order(item):
        ran.append(item)
        return Order(item)

    @entrypoint()
    async def flow(text, previous=None):
        made = await order(text)
        await gate()
        return f"{previous or ''}{made.item}"

    reply, _ = await across_a_crash(db, flow, gate)
    assert (reply.text, ran) == ("go", ["go"])
    async with process(db, flow) as hub:
        assert (await hub.ask(" on", context=reply.context_id)).text == "go on"


async def test_each_interrupt_of_a_node_gets_its_own_answer_wherever_it_crashes():
    from langgraph.types import interrupt

    def book(state):
        people, sure = interrupt("How many?", response_schema=int), interrupt("Sure?", response_schema=bool)
        return says(f"{people + 1} {sure} {interrupt({'choose': ['in', 'out']})['seat']}")

    answers = ["2", "no", {"seat": "out"}]
    ends = [crash async for crash in testing.crash_at_each_step(chain(book), "Book", answers=answers)]
    assert {crash.reply.text for crash in ends} == {"3 False out"}


async def test_a_crash_does_not_pass_a_breakpoint():
    ran = []
    graph = chain(("plan", lambda _: says("Planned.")), ("pay", ran.append), interrupt_before=["pay"])
    async for crash in testing.crash_at_each_step(graph, "Go", answers=["no"]):
        assert (crash.reply.reason, ran) == ("The graph was stopped before pay.", []), crash
    async with testing.connect(graph) as agent:
        reply = await agent.ask("yes", task=(await agent.ask("Go")).task_id)
    assert (reply.state, len(ran)) == ("completed", 1)


async def test_tokens_that_do_not_reach_the_state_are_taken_back(model):
    async def route(state):
        await chat_model(model).ainvoke("Which way?")

    async def reply(state):
        return {"messages": [await chat_model(model).ainvoke(state["messages"])]}

    model.add("Go left.", "Hello there.")
    async with testing.connect(chain(route, reply)) as agent:
        assert (await agent.ask("Hi")).text == "Hello there."


async def test_a_graph_without_messages_takes_and_gives_data():
    class State(TypedDict):
        item: str
        seen: Annotated[list, operator.add]

    async with testing.connect(chain(("note", lambda state: {"seen": [state["item"]]}), state=State)) as agent:
        assert (await agent.ask("lamp")).reason == "This agent takes a JSON object, with fields from: item, seen."
        await agent.ask({"item": "lamp"}, context="c")
        [artifact] = (await agent.ask({"item": "desk"}, context="c")).artifacts
    assert artifact.parts[0].data == {"item": "desk", "seen": ["lamp", "desk"]}


async def test_a_subgraph_and_a_send_store_no_copy_of_the_conversation(db):
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.types import Send

    inner = chain(("count", lambda state: says(str(len(state["messages"])))))
    builder = StateGraph(MessagesState).add_node("inner", lambda state: inner.invoke(state))  # From a thread.
    graph = builder.add_conditional_edges(START, lambda state: [Send("inner", state)]).compile()
    async with process(db, graph) as hub:
        await hub.ask("word " * 40_000, context="c")
        reply = await hub.ask("Again", context="c")
        assert reply.text == "3" and await stored_bytes(hub, reply.task_id) < 20_000


async def test_a_delta_channel_is_rebuilt_from_earlier_turns():
    from langgraph.channels import DeltaChannel

    class State(TypedDict):
        seen: Annotated[list, DeltaChannel(lambda old, writes: old + [item for each in writes for item in each])]

    async with testing.connect(chain(("note", lambda _: {"seen": ["."]}), state=State)) as agent:
        await agent.ask({"seen": ["a"]}, context="c")
        [artifact] = (await agent.ask({"seen": ["b"]}, context="c")).artifacts
    assert artifact.parts[0].data == {"seen": ["a", ".", "b", "."]}


async def test_create_app_and_a_turn_take_a_graph(db):
    graph = chain(("greet", lambda _: says("Hello.")))

    async def outer(turn):
        return (await turn.call(graph, "Hi")).text

    async with anya2a.create_app({"greeter": graph}, config={}, db=db), testing.connect(outer) as agent:
        assert (await agent.ask("Hi")).text == "Hello."


async def test_equal_calls_from_two_nodes_stay_two_children_across_a_crash(db, gate):
    numbers = iter("123")

    async def ask(state):
        return says((await anya2a.current_turn().call("counter", "next")).text)

    async def wait(state):
        await gate()

    graph = chain(("one", ask), wait, ("two", ask))
    reply, _ = await across_a_crash(db, graph, gate, counter=lambda turn: next(numbers))
    assert reply.text.split() == ["1", "2"]


async def test_check_names_a_node_that_a_waiting_task_needs(db):
    from langgraph.types import interrupt

    def confirm(state):
        return says(interrupt("Sure?"))

    async with process(db, chain(confirm)) as hub:
        record = await hub.suspended((await hub.ask("Go")).task_id)
        [renamed] = function_source("main", chain(("other", confirm))).agents.values()
        assert "'confirm'" in await asyncio.wait_for(fault_in(hub.hub.scheduler, record, renamed), 5)


def test_a_stored_value_cannot_name_code_to_run(tmp_path):
    import base64

    import ormsgpack

    from anya2a._backends.frameworks.graph_values import Values

    values = Values()
    written = ormsgpack.packb(ormsgpack.Ext(0, ormsgpack.packb(["os", "mkdir", str(tmp_path / "made")])))
    values.pieces["x"] = ["whole", "msgpack", base64.b64encode(written).decode()]
    values.read("x")
    assert not (tmp_path / "made").exists()


async def test_a_graph_must_be_compiled():
    with pytest.raises(anya2a.UsageError, match="not compiled"):
        await anya2a.connect(chain(("only", print)).builder).card()
