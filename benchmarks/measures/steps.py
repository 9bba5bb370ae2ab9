"""What a durable step that does nothing costs: CPU with many workflows at once, and the time that one waits."""

import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial

from benchmarks.engines import BARE, DBOS, DBOS_THREADS, LANGGRAPH, LANGGRAPH_THREADS, Engine, engines
from benchmarks.programs.script import WrongReply
from benchmarks.programs.workflows import AT_ONCE
from benchmarks.results import FLUSHES, MICROSECONDS, OURS, Comparison, Goal, Limit, Result
from benchmarks.rounds import Plan, interleave

#: The steps of a workflow. Its start and its end are counted in with them.
STEPS = 100
_TRACED_STEPS = 20
#: A sample runs its workflows again until it has taken this many seconds.
_SAMPLE_SECONDS = 1.0


def measure(plan: Plan) -> list[Result]:
    starts, absent = engines()
    steps = plan.sized(STEPS)
    with ExitStack() as stack:
        started = {name: stack.enter_context(start()) for name, start in starts.items()}
        for engine in started.values():
            engine.run(AT_ONCE, 2)  # The warm-up. A whole sample would take the slower ones many seconds.
        flushes = {name: [count] for name, engine in started.items() if (count := _flushes(name, engine))}
        samplers = {name: partial(_time, engine, steps) for name, engine in started.items()}
        waits = interleave(samplers, plan.rounds, absent, warm_up=False)
        samplers = {name: partial(_cpu, started[name], steps) for name in waits}
        cpu = interleave(samplers, plan.long_rounds, absent, warm_up=False)
    less_cpu, less_time = Goal([DBOS, DBOS_THREADS], 20, 50), Goal([LANGGRAPH, LANGGRAPH_THREADS], 2)
    floor = {name: waits[name] for name in (BARE, OURS)}
    return [
        Comparison(f"CPU per step, {AT_ONCE} workflows at once", MICROSECONDS, cpu, goals=[less_cpu], absent=absent),
        Comparison("Time per step, one workflow", MICROSECONDS, waits, goals=[less_time], absent=absent),
        Result("Time per step, against the aim", MICROSECONDS, floor, limits=[Limit(OURS, BARE, 2)]),
        Result("Flushes per step, one workflow", FLUSHES, flushes),
    ]


def _repeat(engine: Engine, workflows: int, steps: int) -> tuple[int, float]:
    """The steps that were run, and the seconds that they took."""
    count, began = 0, time.perf_counter()
    while (seconds := time.perf_counter() - began) < _SAMPLE_SECONDS:
        engine.run(workflows, steps)
        count += workflows * steps
    for child in engine.children:
        child.settle()
    return count, seconds


def _time(engine: Engine, steps: int) -> float:
    count, seconds = _repeat(engine, 1, steps)
    return seconds / count


def _cpu(engine: Engine, steps: int) -> float:
    before = sum(child.cpu() for child in engine.children)
    count, _ = _repeat(engine, AT_ONCE, steps)
    return (sum(child.cpu() for child in engine.children) - before) / count


def _flushes(name: str, engine: Engine) -> float | None:
    """The calls of fsync and fdatasync for each step. An engine that makes fewer than one is not comparable."""
    if not shutil.which("strace"):
        print(f"strace is not installed, so the flushes of {name} are not checked.", file=sys.stderr)
        return None
    command = ["strace", "-f", "-e", "trace=fsync,fdatasync", "-e", "signal=none", "-p", str(engine.children[0].pid)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as tracer:
        try:
            if "attached" not in (first := tracer.stderr.readline()):
                print(f"The flushes of {name} are not checked. {first.strip()}", file=sys.stderr)
                return None
            engine.run(1, _TRACED_STEPS)
        finally:
            tracer.terminate()
        count = len(re.findall(r"sync\(", tracer.stderr.read()))
    if count < _TRACED_STEPS:
        raise WrongReply(f"{name} flushed {count} times in {_TRACED_STEPS} steps")
    return count / _TRACED_STEPS
