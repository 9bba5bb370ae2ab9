"""Whether the CPU of a replay grows in step with its stored steps, rather than with their square."""

import asyncio
import tempfile
from functools import partial

from aiohttp import ClientSession

from benchmarks import load
from benchmarks.contenders import Server
from benchmarks.engines import await_suspension, expect, say, serving
from benchmarks.results import MILLISECONDS, Limit, Result
from benchmarks.rounds import Plan, cpu_during, interleave

SHORT = 1_000


def measure(plan: Plan) -> list[Result]:
    with tempfile.TemporaryDirectory(prefix="anya2a-bench-") as folder, serving("replayed", folder) as server:
        samplers = {
            f"{steps:,} steps": partial(_replay, server, steps, _asking(server, steps, plan.rounds + 1))
            for steps in (plan.sized(SHORT), 10 * plan.sized(SHORT))
        }
        await_suspension(folder)
        samples = interleave(samplers, plan.rounds)
    short, long = samples
    return [Result("CPU per replay", MILLISECONDS, samples, limits=[Limit(long, short, 12)])]


def _asking(server: Server, steps: int, count: int) -> list[str]:
    """The ids of tasks that have run their steps, and then asked a question."""

    async def begin(session: ClientSession) -> list[str]:
        return [
            task["id"] for task in await asyncio.gather(*[say(session, server.url, str(steps)) for _ in range(count)])
        ]

    return load.run(begin)


def _replay(server: Server, steps: int, task_ids: list[str]) -> float:
    def answer() -> None:
        expect(load.run(lambda session: say(session, server.url, "yes", task_ids.pop())), f"{steps} steps, 2 runs")

    return cpu_during(server.child, answer)
