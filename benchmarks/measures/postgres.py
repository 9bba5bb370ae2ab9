"""Relayed sends on PostgreSQL, with one replica and with two, next to SQLite. The database is on the same machine."""

import itertools
import sys
import time
from contextlib import ExitStack, suppress
from functools import partial
from statistics import median

import psutil
import pytest
from aiohttp import ClientSession

from benchmarks import calls, load
from benchmarks.contenders import Server, agent, gateway
from benchmarks.measures.send import CONNECTIONS
from benchmarks.processes import cpu_of
from benchmarks.results import MICROSECONDS, MILLISECONDS, PER_SECOND, Limit, Result
from benchmarks.rounds import Plan, columns, interleave
from tests.support.databases import Cluster

SENDS = 1_500


def measure(plan: Plan) -> list[Result]:
    with agent() as upstream, ExitStack() as stack:
        try:
            cluster = stack.enter_context(Cluster(fsync=True))
        except pytest.skip.Exception:
            print("PostgreSQL is not installed, so it has no rows.", file=sys.stderr)
            return []
        databases = {
            "SQLite": ["log.db"],
            "PostgreSQL, 1 replica": [cluster.database()],
            "PostgreSQL, 2 replicas": [cluster.database()] * 2,
        }
        samplers = {
            name: partial(_sample, [stack.enter_context(gateway(upstream, db=db)) for db in each], cluster, plan)
            for name, each in databases.items()
        }
        cpu, database_cpu, rate, latency = columns(interleave(samplers, plan.rounds))
    del database_cpu["SQLite"]
    return [
        Result("The replicas' CPU per send", MICROSECONDS, cpu, [Limit("PostgreSQL, 1 replica", "SQLite", 1.5, 1.2)]),
        Result("PostgreSQL's CPU per send", MICROSECONDS, database_cpu),
        Result(f"Sends, {CONNECTIONS} connections to each replica", PER_SECOND, rate),
        Result("Latency of a send, 1 connection", MILLISECONDS, latency),
    ]


def _sample(replicas: list[Server], cluster: Cluster, plan: Plan) -> tuple[float, ...]:
    urls, count = itertools.cycle([each.url for each in replicas]), plan.sized(SENDS)

    async def send(session: ClientSession, _: str) -> None:
        await calls.send(session, next(urls))

    def clocks() -> tuple[float, ...]:
        return sum(each.child.cpu() for each in replicas), _cpu(cluster), time.perf_counter()

    before = clocks()
    load.repeat(send, "", count, connections=CONNECTIONS * len(replicas))
    cpu, database_cpu, seconds = (now - then for now, then in zip(clocks(), before, strict=True))
    return cpu / count, database_cpu / count, count / seconds, median(load.repeat(send, "", plan.sized(50)))


def _cpu(cluster: Cluster) -> float:
    """Over all of the server's processes, those that have ended included."""
    server = psutil.Process(cluster._process.pid)
    seconds = sum(server.cpu_times()[:4])
    for child in server.children():
        with suppress(OSError):
            seconds += cpu_of(child.pid)
    return seconds
