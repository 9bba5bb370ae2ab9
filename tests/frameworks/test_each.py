"""What holds for an agent of any framework."""

import asyncio

import pytest

import anya2a
from anya2a import testing
from anya2a._hub.check import fault_in
from anya2a._model.access import Principal
from anya2a._wiring.agents import function_source
from tests.interop.mock_model import MockModel
from tests.support.durable import across_a_crash, process
from tests.support.frameworks import MAKERS, langgraph, stored_bytes, texts, tokens
from tests.support.hubs import until
from tests.support.model import HANG, call, failure, results

pytestmark = pytest.mark.parametrize("make", MAKERS)

WHOLE = "Let me check.\n\nSix times seven is 42."
CHECK = ["Let me check.", call("multiply", a=6, b=7), tokens(10, 3)]
ANSWER = ["Six times seven is 42.", tokens(20, 5)]


@pytest.fixture
def ran():
    return []


@pytest.fixture
def multiply(ran):
    def multiply(a: int, b: int) -> int:
        """Multiply."""
        ran.append((a, b, anya2a.current_turn().step_key))
        return a * b

    return multiply


async def test_it_streams_reports_usage_and_remembers_each_context(make, model, multiply):
    model.add(CHECK, ANSWER, "Yes.", "No.")
    async with testing.connect(make(model, multiply)) as agent:
        stream = agent.stream("6 x 7?")
        pieces = [event.text async for event in stream if event.text]
        assert "".join(pieces) == stream.reply.text == WHOLE and len(pieces) > 5
        assert stream.reply.usage == {"input_tokens": 30, "output_tokens": 8}
        assert (await agent.ask("Sure?", context=stream.reply.context_id)).text == "Yes."
        await agent.ask("Elsewhere")
    said = [("assistant", "Let me check."), ("tool", "42"), ("assistant", "Six times seven is 42.")]
    assert texts(model.requests[2]) == [("user", "6 x 7?"), *said, ("user", "Sure?")]
    assert texts(model.requests[3]) == [("user", "Elsewhere")]


async def test_memory_outlives_the_process_and_is_its_owners_alone(make, model, db):
    model.add("One.", "Two.", "Three.")
    for owner, text in (("ann", "first"), ("bob", "second"), ("ann", "third")):
        async with process(db, make(model), principal=Principal(owner)) as hub:
            await hub.ask(text, context="shared")
    assert [[text for _, text in texts(each)] for each in model.requests[1:]] == [
        ["second"],
        ["first", "One.", "third"],
    ]


@pytest.mark.parametrize("answer", ["yes", "no"])
async def test_an_approval_is_a_question_that_holds_no_process(make, model, multiply, ran, db, answer):
    model.add(CHECK, "Meanwhile.", ANSWER, "Yes.")
    async with process(db, make(model, guarded=[multiply])) as first:
        asked = await first.ask("6 x 7?", context="c")
        assert asked.text == "Let me check."
        approval = {"tool": "multiply", "title": "multiply", "input": {"a": 6, "b": 7}}
        assert asked.question_parts[1].data == {"approval": approval}
        record = await first.suspended(asked.task_id)
        assert (await first.ask("Other", context="c")).text == "Meanwhile."
        [same] = function_source("main", make(model, guarded=[multiply])).agents.values()
        assert await fault_in(first.hub.scheduler, record, same) is None
    async with process(db, make(model, guarded=[multiply])) as second:
        reply = await second.ask(answer, task=asked.task_id)
        assert (reply.text, reply.usage) == ("Six times seven is 42.", {"input_tokens": 30, "output_tokens": 8})
        await second.ask("Sure?", context="c")
    [told] = results(model.requests[2]["messages"])
    assert (len(ran), told) == (1, "42") if answer == "yes" else not ran and "did not allow" in told
    assert [role for role, _ in texts(model.requests[3])][-5:] == ["user", "assistant", "tool", "assistant", "user"]


async def test_a_crash_in_a_response_repeats_only_that(make, model, multiply, ran, db):
    model.add(CHECK, ["Six by seven ", HANG], ANSWER)
    async with process(db, make(model, multiply)) as first:
        task_id = await first.start()

        async def is_halfway():
            return "seven " in await first.said(task_id)

        await until(is_halfway)
        await first.die()
    async with process(db, make(model, multiply)) as second:
        reply = await second.end_of(task_id)
    assert (reply.text, len(ran), len(model.requests)) == (WHOLE, 1, 3)
    assert reply.usage == {"input_tokens": 30, "output_tokens": 8}


@pytest.mark.parametrize("answer", ["yes", "no"])
async def test_a_tool_that_was_cut_off_runs_again_only_on_the_callers_word(
    make, model, multiply, ran, db, gate, answer
):
    async def charge(amount: int) -> str:
        """Charge."""
        await until(lambda: asyncio.sleep(0.2, ran))  # The other tool's result is stored by then.
        await gate()
        return "charged"

    model.add([call("multiply", a=6, b=7), call("charge", amount=42)], "Done.")
    asked, _ = await across_a_crash(db, make(model, multiply, charge), gate)
    assert "cut off" in asked.question and asked.question_parts[1].data["approval"]["input"] == {"amount": 42}
    async with process(db, make(model, multiply, charge)) as third:
        reply = await third.ask(answer, task=asked.task_id)
    assert (len(ran), gate.reached) == (1, 2 if answer == "yes" else 1)
    if answer == "no" and make is langgraph:
        assert reply.reason.startswith("Outcome unknown: the tool charge")
    else:
        assert reply.text == "Done."
        assert ("charged" if answer == "yes" else "unknown") in results(model.requests[1]["messages"])[1]


async def test_a_crash_at_each_step_leaves_the_answer_whole(make, multiply, ran):
    with MockModel() as model:
        agent, crashes = make(model, guarded=[multiply]), 0
        async for crash in testing.crash_at_each_step(agent, "6 x 7?", answers=["yes", "yes"]):
            whole = [each.text.strip() for each in crash.reply.artifacts if each.text]
            assert whole == ["Let me check.", "Six times seven is 42."], crash
            assert len(ran) == 1 + (crash.where == "before storing once multiply"), crash
            crashes += 1
            ran.clear()
    assert crashes >= 8


async def test_a_retry_keeps_what_had_finished(make, model, multiply, ran, db):
    model.add(CHECK, failure(400, "Broken."), ANSWER)
    async with process(db, make(model, multiply)) as hub:
        failed = await hub.ask("6 x 7?")
        assert failed.state == "failed" and "Broken" not in failed.reason
        again, _ = await hub.view.retries().retry(await hub.record(failed.task_id), [], {})
        assert (await hub.end_of(again.id)).text == WHOLE
    assert (len(ran), len(model.requests)) == (1, 3)


async def test_cancel_stops_a_tool(make, model, gate, db):
    stopped = []

    async def wait() -> str:
        """Wait."""
        try:
            await gate()
        finally:
            stopped.append(True)

    model.add(call("wait"))
    async with process(db, make(model, wait)) as hub:
        task_id = await hub.start()
        await gate.until_reached()
        assert (await hub.agent.cancel(task_id)).state == "canceled"
        await until(lambda: asyncio.sleep(0, stopped))


async def test_a_toolsets_call_is_a_child_that_a_crash_does_not_repeat(make, model, db, gate):
    @anya2a.durable
    async def stock(turn):
        """Counts stock."""
        await gate()
        return f"3 {turn.text}"

    toolset = anya2a.Toolset(stock)
    agent = make(model, toolset=toolset)
    [name] = [each["function"]["name"] for each in toolset.definitions()]
    model.add(call(name, query="lamps"), lambda messages: results(messages)[0].splitlines()[0])
    reply, _ = await across_a_crash(db, agent, gate)
    assert reply.text == "3 lamps"
    async with process(db, agent) as hub:
        assert len(await hub.family(reply.task_id)) == 1


async def test_a_turn_stores_what_is_new_and_not_the_conversation(make, model, multiply, db):
    model.add("Noted.", *[CHECK] * 4, ANSWER)
    async with process(db, make(model, multiply)) as hub:
        await hub.ask("word " * 40_000, context="c")
        reply = await hub.ask("6 x 7?", context="c")
        assert reply.state == "completed"
        assert await stored_bytes(hub, reply.task_id) < 50_000
