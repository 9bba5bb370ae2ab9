"""How long the console's lists and searches take in a log of 100,000 tasks, next to its plain list.

The first search makes the index of words. Sends are timed while it does, since they share the database with it.
"""

import asyncio
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

import pytest
from aiohttp import ClientSession

from anya2a._hub.events.stamps import new_id
from anya2a._model.audit import Act
from anya2a._store.copy import copy
from anya2a._store.drivers.connector import PostgresUrl
from anya2a._store.log import Log
from benchmarks import busy_log, calls, load
from benchmarks.busy_log import WORDS
from benchmarks.contenders import agent, gateway
from benchmarks.programs.script import WrongReply
from benchmarks.results import MILLISECONDS, SECONDS, Limit, Result
from benchmarks.rounds import Plan, interleave
from tests.support.databases import Cluster, sql

TASKS = 100_000
#: Requests in a sample.
_REQUESTS = 9
_PLAIN = "the plain list"
_SERVER = {"auth": {"apiKeys": True, "operators": [busy_log.OWNER]}, "limits": {"requestsPerSecond": 1e6}}


def measure(plan: Plan) -> list[Result]:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        ids = busy_log.fill(file := Path(folder, "log.db"), plan.sized(TASKS, 1000))
        key, databases = asyncio.run(_new_key(file)), {"SQLite": str(file)}
        try:
            databases["PostgreSQL"] = stack.enter_context(Cluster(fsync=True)).database()
            copy(file, PostgresUrl(databases["PostgreSQL"]))
            sql(databases["PostgreSQL"], "VACUUM ANALYZE")  # As autovacuum does to a log that grew by itself.
        except pytest.skip.Exception:
            print("PostgreSQL is not installed, so it has no rows.", file=sys.stderr)
        return [result for name, db in databases.items() for result in _on(name, db, key, ids, plan)]


def _lists(ids: busy_log.Ids) -> dict[str, str]:
    queries = {
        _PLAIN: "",
        "one agent": "agent=a1/default",
        "completed": "state=completed",
        "failed or rejected": "state=failures",
        "failed, one agent, 7 days": "state=failed&agent=a1/default&hours=168",
        "working, of which there are none": "state=working",
        "interrupted": "state=interrupted",
        "the inbox": "state=waiting",
        "30 days": "hours=720",
        "all accounts": "owner=*",
        "all accounts, one agent, 30 days": "owner=*&agent=a1/default&hours=720",
        "all accounts, completed": "owner=*&state=completed",
        "all accounts' inbox": "owner=*&state=waiting",
        "a small account's failures": "owner=account7&state=failures",
        **{f"by id: {kind}": f"find={value}" for kind, value in ids._asdict().items()},
        "a rare word": f"find={WORDS[-1]}",
        "a word in 4% of tasks": f"find={WORDS[100]}",
        "a word in 98% of tasks": f"find={WORDS[0]}",
        "two common words, failed": f"find={WORDS[1]}+{WORDS[2]}&state=failed",
        "a common word, in a small account": f"find={WORDS[0]}&owner=account7",
    }
    return {name: f"console/api/tasks?{query}" for name, query in queries.items()} | {
        "conversations": "console/api/conversations?agent=a1/default",
        "accounts": "console/api/accounts",
        "the audit trail": "api/audit?limit=50",
        "the audit trail of a small account": "api/audit?limit=50&account=account7",
        "the audit trail of the oldest task": f"api/audit?limit=50&task={ids.task}",
        "the audit trail's refusals": "api/audit?limit=50&refused=true",
    }


def _on(name: str, db: str, key: str, ids: busy_log.Ids, plan: Plan) -> Iterator[Result]:
    with agent() as upstream, gateway(upstream, db=db, server=_SERVER) as server:

        def sends() -> list[float]:
            return load.repeat(calls.send, server.url, 50, token=key)

        def sample(path: str) -> float:
            return median(load.repeat(_read, server.url + path, _REQUESTS, token=key))

        before, meanwhile, began = sends() and sends(), [], time.perf_counter()
        while not load.run(partial(_get, url=f"{server.url}console/api/tasks?find=x"), key)["whole"]:
            meanwhile += sends()
            time.sleep(1)
        yield Result(f"Making the index of words, {name}", SECONDS, {"all tasks": [time.perf_counter() - began]})
        latency = {"before": before, **({"while it is made": meanwhile} if meanwhile else {})}
        yield Result(f"Latency of a send and the index of words, {name}", MILLISECONDS, latency)

        lists = _lists(ids)
        samples = interleave({what: partial(sample, path) for what, path in lists.items()}, plan.rounds)
        limits = [Limit(what, _PLAIN, 5) for what in lists if what != _PLAIN]
        yield Result(f"A list in the console, {name}", MILLISECONDS, samples, limits=limits)

        spans = {"24 hours": "hours=24", "30 days": "hours=720", "30 days, all accounts": "hours=720&owner=*"}
        overviews = {what: partial(sample, f"console/api/overview?{query}") for what, query in spans.items()}
        yield Result(f"The console's overview, {name}", MILLISECONDS, interleave(overviews, plan.rounds))


async def _get(session: ClientSession, url: str) -> dict[str, object]:
    async with session.get(url, raise_for_status=True) as response:
        return await response.json()


async def _read(session: ClientSession, url: str) -> None:
    found = await _get(session, url)
    if "find=" in url and WORDS[-1] not in url and not found["tasks"]:
        raise WrongReply(f"{url} finds nothing")


async def _new_key(db: Path) -> str:
    log = await Log.open(db)
    try:
        return await log.keys.create(
            busy_log.OWNER, None, (), lambda *about: Act(new_id(), log.now(), "", "", "", "create-key", "", *about)
        )
    finally:
        await log.close()
