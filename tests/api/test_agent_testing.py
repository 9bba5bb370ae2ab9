"""`anya2a.testing` on a user's own agent."""

import asyncio
from contextlib import aclosing

import pytest

import anya2a
from anya2a import testing


async def test_an_agent_runs_as_a_given_caller_with_its_sleeps_skipped_in_order():
    @anya2a.durable
    async def reminder(turn):
        order = []

        async def after(name, *hours):
            for each in hours:
                await turn.sleep(each * 3600)
            order.append(name)

        await asyncio.gather(after("eleven", 5, 6), after("ten", 10))
        answer = await turn.ask("Well?", timeout=3600)
        return f"{turn.owner} {order} {answer.text} {(await turn.call('who', 'hi')).text}"

    async def who(turn):
        await turn.sleep(86_400)
        return turn.owner

    async with testing.connect(reminder, caller="ann", agents={"who": who}) as agent:
        asked = await agent.ask("go")
        assert (await agent.ask("yes", task=asked.task_id)).text == "ann ['ten', 'eleven'] yes ann"


@pytest.mark.parametrize("error", [KeyError("city"), anya2a.Unreachable("No way.")])
def test_what_the_agent_raises_is_raised(error):
    def broken(turn):
        raise error

    with testing.connect_sync(broken) as agent, pytest.raises(type(error)) as raised:
        agent.ask("go")
    assert raised.value is error


async def test_a_function_that_is_not_the_same_on_a_replay_is_caught():
    numbers = iter(range(9))

    @anya2a.durable
    async def unsteady(turn):
        await turn.step(str, next(numbers))

    crashes = [crash async for crash in testing.crash_at_each_step(unsteady, "go")]
    assert [crash.where for crash in crashes] == ["before storing step str", "after step str"]
    assert crashes[0].error is None and "The step 'str' is in the log" in str(crashes[1].error)


async def test_an_agent_is_crashed_at_each_step_in_turn(caplog):
    charged = []

    @anya2a.durable
    async def shop(turn):
        price = await turn.call("prices", turn.text)
        if (await turn.ask("Buy?")).text == "yes":
            await turn.once(anya2a.step(charged.append, name="charge"), price.text)
        await turn.sleep(600)
        return f"Paid {price.text}."

    outcomes = {}
    async for crash in testing.crash_at_each_step(shop, "tea", answers=["yes"], agents={"prices": lambda turn: 3}):
        outcomes[crash.where] = (crash.reply.text if crash.reply else type(crash.error), charged[:])
        charged.clear()
    assert outcomes.pop("before storing once charge") == (anya2a.OutcomeUnknown, ["3"])
    assert list(outcomes.values()) == [("Paid 3.", ["3"])] * 7
    assert not [each for each in caplog.records if each.exc_info]


@pytest.mark.parametrize("suspend", [True, False])
async def test_none_among_the_answers_has_a_timeout_run_out(suspend):
    @anya2a.durable(suspend=suspend)
    async def chase(turn):
        return f"{await turn.ask('Well?', timeout=86_400)} {(await turn.ask('Now?', timeout=60)).text}"

    crashes = testing.crash_at_each_step(chase, "go", answers=[None, "yes"])
    async with aclosing(crashes):
        for _ in range(4 if suspend else 1):  # One that stays in memory is slower to answer.
            assert (await anext(crashes)).reply.text == "None yes"


async def test_a_question_with_no_timeout_cannot_time_out():
    @anya2a.durable
    async def patient(turn):
        await turn.ask("Well?")

    with pytest.raises(anya2a.UsageError, match="this question has no timeout"):
        [crash async for crash in testing.crash_at_each_step(patient, "go", answers=[None])]


async def test_crashing_an_agent_that_is_not_durable_is_a_mistake():
    with pytest.raises(anya2a.UsageError, match="must be durable"):
        await anext(testing.crash_at_each_step(lambda turn: "hi", "go"))


@pytest.mark.parametrize("wait", ["sleep", "ask"])
async def test_a_long_wait_has_the_function_replayed_as_it_would_be_when_served(wait):
    numbers = iter(range(9))

    @anya2a.durable
    async def unsteady(turn):
        await turn.step(str, next(numbers))
        await (turn.sleep(3600) if wait == "sleep" else turn.ask("Well?"))

    async with testing.connect(unsteady) as agent:
        with pytest.raises(Exception, match="The step 'str' is in the log"):
            await agent.ask("yes", task=(await agent.ask("go")).task_id)
