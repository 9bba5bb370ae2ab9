"""A retry keeps what was finished, and runs no `once` again without the operator's word."""

import asyncio

import pytest

import anya2a
from tests.support.durable import process


async def retried(hub, reply, rerun=(), **results):
    record, _ = await hub.view.retries().retry(await hub.record(reply.task_id), rerun, results)
    return await hub.end_of(record.id)


async def test_finished_steps_children_and_answers_are_kept_and_the_rest_runs(either_db):
    ran, keys = [], []

    def mail():
        keys.append(anya2a.current_turn().step_key)
        return 1 / (len(keys) > 2)

    def child(turn):
        ran.append(turn.text)
        return 1 / (turn.text == "good" or ran.count("bad") > 1)

    @anya2a.durable
    async def main(turn):
        await turn.step(ran.append, "plan")
        states = [(await turn.call("child", text)).state for text in ("good", "bad")]
        answer = await turn.ask("Book?")
        await turn.once(ran.append, "charge")
        await turn.step(mail)
        return f"{answer.text} {' '.join(states)}"

    async with process(either_db, main, child=child) as hub:
        failed = await hub.ask("yes", task=(await hub.ask("go")).task_id)
        again = await retried(hub, failed)
        done = await retried(hub, again)
        with pytest.raises(anya2a.UsageError, match=f"retried already, as {again.task_id}"):
            await retried(hub, failed)
        with pytest.raises(anya2a.UsageError, match="this one is completed"):
            await retried(hub, done)
    assert (done.text, done.context_id) == ("yes completed completed", failed.context_id)
    assert (ran, len(set(keys))) == (["plan", "good", "bad", "charge", "bad"], 1)


@pytest.mark.parametrize("in_child", [False, True])
@pytest.mark.parametrize("word", ["rerun", "result"])
async def test_a_once_that_was_cut_off_needs_the_operators_word(db, gate, word, in_child):
    async def charge() -> str:
        await gate()
        return "run again"

    @anya2a.durable
    async def pay(turn):
        return await turn.once(charge)

    @anya2a.durable
    async def parent(turn):
        reply = await turn.call("pay", "it")
        assert reply.state == "completed"
        return reply.text

    main = parent if in_child else pay
    async with process(db, main, pay=pay) as hub:
        task_id = await hub.start()
        await gate.until_reached()
        await hub.die()
    gate.is_open = True
    async with process(db, main, pay=pay) as hub:
        again = await hub.end_of(task_id)
        if in_child:  # What the parent makes of its child's failure is not known.
            again = await retried(hub, again)
        else:
            with pytest.raises(anya2a.UsageError, match="because the once 'charge' was cut off"):
                await retried(hub, again)
        assert (again.state, gate.reached) == ("failed", 1)
        with pytest.raises(anya2a.UsageError, match=r"No once is called 'charg'\. Choose from: \w{8} \(charge\)"):
            await retried(hub, again, ["charg"])
        done = await (retried(hub, again, ["charge"]) if word == "rerun" else retried(hub, again, charge="given"))
    assert (done.text, gate.reached) == (("run again", 2) if word == "rerun" else ("given", 1))


@pytest.mark.parametrize("word", ["rerun", "result"])
async def test_a_once_that_the_code_no_longer_matches_needs_the_operators_word(db, word):
    charged, price = [], [10]

    def charge(amount):
        charged.append(amount)
        return amount

    @anya2a.durable
    async def main(turn):
        return await turn.once(charge, price[0]) / (price[0] != 10)

    async with process(db, main) as hub:
        failed, price[0] = await hub.ask("go"), 12
        stopped = await retried(hub, failed)
        assert "may repeat the failed task's once 'charge'" in stopped.reason and charged == [10]
        done = await (retried(hub, stopped, ["charge"]) if word == "rerun" else retried(hub, stopped, charge=10))
    assert (done.text, charged) == (("12.0", [10, 12]) if word == "rerun" else ("10.0", [10]))


@pytest.mark.parametrize(
    ("handling", "is_stopped"),
    [("none", True), ("in a group", True), ("raised from", True), ("faulty", False), ("a later fault", False)],
)
async def test_a_plain_retry_is_stopped_only_if_the_task_failed_with_the_error_of_a_once(db, handling, is_stopped):
    def charge():
        raise ConnectionError("The bank\nhung up.")

    @anya2a.durable
    async def main(turn):
        if handling == "in a group":
            async with asyncio.TaskGroup() as group:
                group.create_task(turn.once(charge))
        try:
            await turn.once(charge)
        except ConnectionError as error:
            if handling == "none":
                raise
            if handling == "raised from":
                raise RuntimeError("Not paid.") from error
            if handling == "faulty":
                return 1 / 0
        return 1 / 0

    async with process(db, main) as hub:
        failed = await hub.ask("go")
        obstacle = await hub.view.retries().obstacle(await hub.record(failed.task_id))
        if is_stopped:
            assert "the once 'charge' raised an error" in obstacle
        else:
            assert (obstacle, (await retried(hub, failed)).state) == (None, "failed")


async def test_a_task_that_is_not_durable_is_not_retried(db):
    async with process(db, lambda turn: 1 / 0) as hub:
        with pytest.raises(anya2a.UsageError, match="not durable"):
            await retried(hub, await hub.ask("go"))
