"""The functions that the replicas serve. Each side effect is a line in the ledger, a file that outlives them."""

import asyncio
import os
import secrets

import anya2a


def note(effect):
    with open(os.environ["LEDGER"], "a") as ledger:
        ledger.write(f"{effect}\n")


async def charge(name):
    """It waits on both sides of its effect, so that a fault can cut it off before or after."""
    await asyncio.sleep(0.05)
    note(f"charge {name}")
    await asyncio.sleep(0.05)


def was_charged(name) -> bool:
    with open(os.environ["LEDGER"]) as ledger:
        return f"charge {name}\n" in ledger


async def draw() -> str:
    """Each run gives another value, so a replay that ran it again would show."""
    await asyncio.sleep(0.05)
    return secrets.token_hex(4)


async def pay(turn, name):
    try:
        await turn.once(charge, name)
    except anya2a.OutcomeUnknown:
        # A charge that is missing is not made again, because a replica that is only paused may still make it.
        return "[found]" if await turn.step(was_charged, name) else "[missing]"
    return "[paid]"


@anya2a.durable
async def clerk(turn):
    """Makes one payment."""
    return await pay(turn, turn.text)


@anya2a.durable
async def orchestrator(turn):
    """Calls two agents, asks, pays and sleeps."""
    name, seconds = turn.text.split()
    counted, paid = await asyncio.gather(turn.call("keyed", f"{name}.a count 2"), turn.call("clerk", f"{name}.b"))
    await turn.write(f"{counted.text}{paid.text} ")
    token = await turn.step(draw)
    answer = await turn.ask(token)
    await turn.write(f"{token} {answer.text} ")
    payment = await pay(turn, name)
    await turn.sleep(float(seconds))
    await turn.write(payment)


async def plain(turn):
    """Counts. It is not durable, so no other replica can carry it on."""
    note(turn.text)
    for number in range(int(turn.text.split()[2])):
        await turn.write(f"{number} ")
        await asyncio.sleep(0.05)
