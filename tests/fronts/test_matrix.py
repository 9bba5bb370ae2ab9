"""Every caller dialect by every agent dialect, through a gateway process, blocking and streaming."""

import itertools
from contextlib import ExitStack

import pytest

from tests.support.caller import Caller, Outcome, Refusal
from tests.support.processes import Gateway, eventually
from tests.support.shapes import DIALECTS
from tests.support.standin import StandIn, counted

AGENTS = [f"{dialect}{suffix}" for dialect in DIALECTS for suffix in ("", "-polled")]

PARTS = [
    ("text", 'echo ünï 🙂 \u2028 "quoted"\r\n'),
    ("bytes", bytes(range(256)), "all.bin", "application/octet-stream"),
    ("link", "https://files.test/r.pdf", "r.pdf", "application/pdf"),
    ("data", {"big": 9007199254740993, "whole": 1, "real": 1.0, "none": None, "deep": [{"data": {}}]}),
]


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    with ExitStack() as stack:
        agents = {
            name: stack.enter_context(StandIn(name.removesuffix("-polled"), streaming="polled" not in name))
            for name in AGENTS
        }
        served = [f"{name}={agent.url}" for name, agent in agents.items()]
        yield stack.enter_context(Gateway(tmp_path_factory.mktemp("matrix"), *served)), agents


@pytest.fixture(params=itertools.product(DIALECTS, AGENTS), ids="{0[0]} to {0[1]}".format)
def pair(request, world):
    (dialect, name), (gateway, agents) = request.param, world
    yield Caller(gateway.base(name), dialect), agents[name]
    assert not agents[name].errors


both_ways = pytest.mark.parametrize("streaming", [False, True], ids=["blocking", "streaming"])


@both_ways
def test_every_sort_of_part_arrives_unchanged_in_both_directions(pair, streaming):
    caller, agent = pair
    outcome = caller.send(*PARTS, streaming=streaming)
    assert outcome.state == "completed"
    # repr tells 1 from 1.0, which == does not.
    assert repr(agent.received[-1][0]) == repr(outcome.parts) == repr(caller.get(outcome.id).parts) == repr(PARTS)


@both_ways
def test_chunks_arrive_once_and_in_order(pair, streaming):
    caller, _ = pair
    outcome = caller.send("count 40", streaming=streaming)
    assert (outcome.state, outcome.text) == ("completed", counted(40))
    if streaming and not caller.shapes.v10:
        finals = [event["final"] for event in outcome.events if event["is"] == "status"]
        assert finals == [False] * (len(finals) - 1) + [True]


@both_ways
@pytest.mark.parametrize("script", ["ask", "auth"])
def test_a_question_and_its_answer(pair, streaming, script):
    caller, agent = pair
    asked = caller.send(script, streaming=streaming)
    keeps_auth = script == "auth" and not caller.shapes.v01 and not agent.shapes.v01
    assert (asked.state, asked.say) == ("auth-required" if keeps_auth else "input-required", "Which one?")
    answered = caller.send("blue", task=asked.id, streaming=streaming)
    assert (answered.id, answered.state) == (asked.id, "completed")
    assert answered.text.endswith("You chose blue.")
    assert caller.get(asked.id).text == "Let me see. You chose blue."
    assert agent.received[-1][1] in agent.tasks
    assert asked.id not in agent.tasks


def test_cancel_reaches_the_agent_and_ends_the_stream(pair):
    caller, agent = pair
    before = set(agent.tasks)
    events = caller.stream("hold")
    outcome = Outcome([next(events)])
    [theirs] = eventually(lambda: set(agent.tasks) - before)
    assert caller.cancel(outcome.id).state == "canceled"
    assert Outcome(events).state == caller.get(outcome.id).state == agent.tasks[theirs].status["state"] == "canceled"
    with pytest.raises(Refusal) as refusal:
        caller.cancel(outcome.id)
    assert refusal.value.code == -32002


@both_ways
def test_a_failed_task_keeps_its_reason(pair, streaming):
    outcome = pair[0].send("fail", streaming=streaming)
    assert (outcome.state, outcome.say) == ("failed", "quota spent")


@both_ways
def test_an_agents_error_keeps_its_code_and_the_message_goes_once(pair, streaming):
    caller, agent = pair
    for code in (-32001, -32004, -32005, -32602, -32603):
        before = len(agent.received)
        with pytest.raises(Refusal) as refusal:
            caller.send(f"refuse {code}", streaming=streaming)
        assert (refusal.value.code, refusal.value.message, len(agent.received)) == (code, "not like that", before + 1)


@both_ways
def test_a_message_reply_stays_one_when_it_can(pair, streaming):
    caller, agent = pair
    outcome = caller.send("message just this", streaming=streaming)
    assert (outcome.state, outcome.text) == ("completed", "just this")
    assert (outcome.events[-1]["is"] == "message") == (not (streaming or caller.shapes.v01 or agent.shapes.v01))


def test_an_unknown_task_is_not_found(pair):
    caller, _ = pair
    for call in (caller.get, caller.cancel, lambda task: list(caller.subscribe(task))):
        with pytest.raises(Refusal) as refusal:
            call("no-such-task")
        assert (refusal.value.code, refusal.value.message) == (-32001, "Task not found")


def test_a_conversation_is_one_context_at_the_agent(pair):
    caller, agent = pair
    first = caller.send("one")
    caller.send("two", context=first.context)
    caller.send("other")
    one, two, other = list(agent.tasks.values())[-3:]
    assert one.context == two.context != other.context
    assert first.context != one.context


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("name", [name for name in AGENTS if name != "0.1-polled"])
def test_a_caller_that_drops_its_stream_can_resubscribe(world, dialect, name):
    caller = Caller(world[0].base(name), dialect)
    events = caller.stream("count 12 0.02")
    task = next(event for event in events if event["is"] == "artifact")["id"]
    events.close()
    try:
        outcome = Outcome(caller.subscribe(task))
    except Refusal as refusal:  # It finished in between.
        assert refusal.code == -32004
        outcome = caller.get(task)
    assert (outcome.state, outcome.text) == ("completed", counted(12))
