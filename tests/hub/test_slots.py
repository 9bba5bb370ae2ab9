"""An agent's processes are shared fairly."""

import asyncio

import pytest

from anya2a._hub.agents.slots import Slots
from tests.support.accounts import token_of
from tests.support.deployments import Job, with_accounts


async def test_a_free_slot_goes_to_the_account_with_the_fewest_and_a_waiter_may_leave():
    slots, order, gates = Slots(2, share=True), [], {}

    async def turn(name):
        async with slots.one_for(name[0], signed_in=True):
            order.append(name)
            await gates.setdefault(name, asyncio.Event()).wait()

    turns = {name: asyncio.create_task(turn(name)) for name in ("a1", "a2", "a3", "a4", "b1", "b2", "c1")}
    await asyncio.sleep(0)
    turns["b1"].cancel()
    for name in ("a1", "c1", "b2", "a2"):
        await asyncio.sleep(0.01)
        gates[name].set() if name in gates else turns[order[-1]].cancel()
    await asyncio.sleep(0.01)
    assert order[:2] == ["a1", "a2"] and {*order[2:4]} == {"b2", "c1"} and order[4:] == ["a3", "a4"]
    for each in turns.values():
        each.cancel()
    await asyncio.wait(turns.values())
    assert not slots._held and not slots._waiting


@pytest.mark.parametrize(("signed_in", "share", "most"), [(True, True, 28), (True, False, 32), (False, True, 32)])
async def test_slots_are_kept_back_only_where_another_account_could_come(signed_in, share, most):
    slots, running = Slots(32, share=share), []

    async def turn():
        async with slots.one_for("ann", signed_in=signed_in):
            running.append(1)
            await asyncio.Event().wait()

    turns = [asyncio.create_task(turn()) for _ in range(40)]
    await asyncio.sleep(0.01)
    assert len(running) == most
    for each in turns:
        each.cancel()
    await asyncio.wait(turns)


@pytest.mark.process
def test_an_account_that_has_queued_many_slow_jobs_holds_up_no_others(tmp_path):
    script = 'read job; [ "$job" = quick ] || { echo began >> "$job"; sleep 600; }; echo done'
    command = {"type": "command", "name": "work", "command": ["sh", "-c", script], "shared": True}
    with with_accounts(tmp_path, tmp_path / "log.db", command, tasks=100) as gateway:
        hog, job = gateway.caller("work", token_of("ann")), Job(tmp_path)
        for _ in range(96):
            hog.send(str(job), wait=False)
        job.wait_for(28)
        assert (gateway.caller("work", token_of("bo")).send("quick").text, len(job.notes)) == ("done\n", 28)
