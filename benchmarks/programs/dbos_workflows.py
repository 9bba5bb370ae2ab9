"""DBOS on SQLite, with its defaults. With --waiting, each workflow is left waiting for a message."""

import asyncio
import sys

from dbos import DBOS

from benchmarks.programs.workflows import obey, obey_in_threads

WEEK = 7 * 24 * 3600

_waiting = asyncio.Semaphore(0)


@DBOS.step()
async def add_one(count: int) -> int:
    return count + 1


@DBOS.step()
def add_one_in_thread(count: int) -> int:
    return count + 1


@DBOS.workflow()
async def steps(length: int) -> int:
    count = 0
    for _ in range(length):
        count = await add_one(count)
    return count


@DBOS.workflow()
def steps_in_thread(length: int) -> int:
    count = 0
    for _ in range(length):
        count = add_one_in_thread(count)
    return count


@DBOS.workflow()
async def waits() -> None:
    _waiting.release()
    await DBOS.recv_async(timeout_seconds=WEEK)


async def leave_waiting(_: int) -> int:
    await DBOS.start_workflow_async(waits)
    await _waiting.acquire()
    return 0


if __name__ == "__main__":
    DBOS(config={"name": "bench", "system_database_url": "sqlite:///dbos.db", "log_level": "ERROR"})
    DBOS.launch()
    if "--threads" in sys.argv:
        obey_in_threads(steps_in_thread)
    else:
        asyncio.run(obey(leave_waiting if "--waiting" in sys.argv else steps))
