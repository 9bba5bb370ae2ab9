"""Durable functions, for `anya2a serve`. As a program, it runs one through `connect`."""

import asyncio
from collections import Counter

import anya2a
from benchmarks.programs.workflows import obey

WEEK = 7 * 24 * 3600

_runs = Counter[str]()


async def add_one(count: int) -> int:
    return count + 1


def add_one_in_thread(count: int) -> int:
    return count + 1


@anya2a.durable
async def steps(turn: anya2a.Turn) -> int:
    count = 0
    for _ in range(int(turn.text)):
        count = await turn.step(add_one, count)
    return count


@anya2a.durable
def steps_in_thread(turn: anya2a.Turn) -> int:
    count = 0
    for _ in range(int(turn.text)):
        count = turn.step(add_one_in_thread, count)
    return count


@anya2a.durable
async def replayed(turn: anya2a.Turn) -> str:
    _runs[turn.task_id] += 1
    count = await steps(turn)
    await turn.ask("Go on?")
    return f"{count} steps, {_runs[turn.task_id]} runs"


@anya2a.durable
async def waits(turn: anya2a.Turn) -> str | None:
    return await turn.sleep(WEEK) if turn.text == "sleep" else (await turn.ask("Go on?")).text


async def main() -> None:
    async with anya2a.connect(steps, db="log.db") as agent:

        async def run(count: int) -> int:
            return int((await agent.ask(str(count))).text)

        await obey(run)


if __name__ == "__main__":
    asyncio.run(main())
