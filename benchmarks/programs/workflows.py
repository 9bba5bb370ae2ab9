"""How a workflow engine is driven: a line on stdin gives a number of workflows and the steps of each.

They run at once, and a line on stdout ends them. Each step adds one to the last one's result, and does nothing else.
"""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor

from benchmarks.programs.orders import DONE

AT_ONCE = 32


async def obey(run: Callable[[int], Awaitable[int]]) -> None:
    """`run` takes a workflow through so many steps, and returns its last result."""
    while line := await asyncio.to_thread(sys.stdin.readline):
        workflows, steps = map(int, line.split())
        _report(steps, await asyncio.gather(*[run(steps) for _ in range(workflows)]))


def obey_in_threads(run: Callable[[int], int]) -> None:
    with ThreadPoolExecutor(AT_ONCE) as pool:
        for line in sys.stdin:
            workflows, steps = map(int, line.split())
            _report(steps, list(pool.map(run, [steps] * workflows)))


def _report(steps: int, results: list[int]) -> None:
    print(DONE if set(results) == {steps} else f"{steps} steps gave {set(results)}", flush=True)
