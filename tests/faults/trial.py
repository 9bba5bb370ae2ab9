"""Load and faults at once, and then the checks. A seed fixes the plans and the order of faults, not their timing."""

import asyncio
import itertools
import json
import random
import time
from collections import Counter, defaultdict

import aiohttp

from tests.faults.fleet import FAULTS, Fleet
from tests.faults.visit import Visit
from tests.support.databases import PASSWORD, sql
from tests.support.processes import eventually

#: What a fault may fail a task with: a function's process ended, or the agent had not yet confirmed the message.
EXCUSES = ("The task was interrupted", "Outcome unknown: the task was interrupted", "The agent could not be reached")


def trial(home, *, seed, tasks, faults, callers, gap):
    """Runs until both counts are reached, with about `gap` seconds between faults. Returns what happened."""
    began = time.monotonic()
    with Fleet(home) as fleet:
        fleet.start()
        visits, wholes = asyncio.run(_storm(fleet, seed, tasks, faults, callers, gap))
        running = "SELECT id FROM tasks WHERE state IN ('submitted', 'working') OR holder IS NOT NULL"
        eventually(lambda: not sql(fleet.db, running), 60, "the end of every task")
        eventually(lambda: not sql(fleet.db, "SELECT id FROM webhooks WHERE due IS NOT NULL"), 60, "every delivery")
        return {**_check(fleet, visits, wholes), "seconds": round(time.monotonic() - began)}


async def _storm(fleet, seed, tasks, faults, callers, gap):
    dice, numbers, visits, mended = random.Random(seed), itertools.count(), [], asyncio.Event()
    wholes = {}
    urls = [replica.url for replica in fleet.replicas]

    async def call(session):
        while len(visits) < tasks or not mended.is_set():
            visit = Visit(session, urls, fleet.receiver.url, seed, next(numbers))
            wholes[visit.message] = visit.whole
            try:
                await asyncio.wait_for(visit.run(), 150)
            except TimeoutError:
                raise AssertionError(f"the reader of {visit.seen.id} never saw it end") from None
            if visit.seen.id:
                visits.append(visit)

    def plans():
        yield from FAULTS  # The slowest first, so that a short trial has one of each and stays short.
        while True:
            yield from dice.sample(list(FAULTS), len(FAULTS))

    timeout = aiohttp.ClientTimeout(connect=2, sock_read=2)
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(timeout=timeout, connector=connector) as session, asyncio.TaskGroup() as group:
        for _ in range(callers):
            group.create_task(call(session))
        while len(visits) < callers:
            await asyncio.sleep(0.1)
        async with asyncio.TaskGroup() as harms:
            for count, fault in enumerate(plans()):
                if count >= faults and len(visits) >= tasks:
                    break
                harms.create_task(fleet.inflict(fault, dice.randrange(3)))
                await asyncio.sleep(dice.uniform(0.5, 1.5) * gap)
        mended.set()
    return visits, wholes


def _check(fleet, visits, wholes):
    log = defaultdict(list)
    for task_id, last, body in sql(fleet.db, "SELECT task_id, last_event, body FROM events ORDER BY 1, 2"):
        log[task_id] += map(_gist, json.loads(body))
        assert len(log[task_id]) == last, f"the log of {task_id} has a gap or a repeat"
    states = dict(sql(fleet.db, "SELECT id, state FROM tasks"))
    assert sql(fleet.db, "SELECT sum(tasks) FROM counts") == [(len(states),)]
    asked = Counter(events[0][1] for events in log.values())
    assert max(asked.values()) == 1, f"one send became two tasks: {asked.most_common(1)}"
    for task_id, events in log.items():  # Also those whose callers never learned an id, or left.
        if states[task_id] == "completed":
            assert "".join(text for kind, text in events if kind == "artifact") == wholes[events[0][1]], task_id

    failures = Counter()
    for visit in visits:
        task_id, (opening, *updates) = visit.seen.id, visit.seen.events
        assert task_id in states, f"{task_id} was accepted and is lost"
        events = log[task_id]
        seen = [(each["cursor"], each["is"], each.get("state") or _text(each["parts"])) for each in updates]
        stored = [(number, *gist) for number, gist in enumerate(events, 1) if gist[0] in ("status", "artifact")]
        due = [each for each in stored if each[0] > opening["cursor"]]
        # A caller whose answer got no reply has left, so only it may have missed the end.
        assert seen == (due[: len(seen)] if visit.seen.state == "input-required" else due), (task_id, seen, due)
        if visit.webhook:
            assert fleet.receiver.states[task_id][-1:] == [f"TASK_STATE_{states[task_id].upper()}"], task_id
        if visit.seen.state == "completed":
            assert visit.seen.text == visit.whole, (task_id, visit.seen.text)
        elif visit.seen.state == "failed":
            assert visit.seen.say.startswith(EXCUSES), (task_id, visit.seen.say)
            failures[f"{visit.agent}: {visit.seen.say}"] += 1
        elif visit.seen.state == "canceled":
            assert visit.plan == "cancel", task_id
        else:
            assert (visit.plan, visit.seen.state) == ("answer", "input-required"), task_id

    received = Counter(fleet.received)
    assert max(received.values()) == 1, f"a message reached an agent twice: {received.most_common(1)}"
    assert all(visit.message in received for visit in visits if visit.seen.state == "completed")
    assert "Traceback" not in fleet.output, fleet.output.partition("Traceback")[2][:5000]
    assert PASSWORD not in fleet.output
    return {
        "accepted": len(visits),
        "endings": dict(Counter(visit.seen.state for visit in visits)),
        "failures": dict(failures),
        "faults": dict(fleet.faults),
        "agent streams cut": fleet.streams_cut,
        "webhooks": len(fleet.receiver.states),
        "resubscriptions": sum(visit.resumed for visit in visits),
        "events read": sum(len(visit.seen.events) for visit in visits),
        "takeovers": sql(fleet.db, _TAKEOVERS)[0][0],
    }


# An answer or a cancel raises the epoch too.
_TAKEOVERS = "SELECT count(*) FROM tasks WHERE epoch > 1 AND turn = 1 AND state <> 'canceled'"


def _gist(event):
    kind = event["type"]
    if kind == "status":
        return kind, event["status"]["state"]
    holder = event.get("artifact") or event.get("message") or event
    return kind, "".join(part["text"] for part in holder["parts"])


def _text(parts):
    return "".join(part[1] for part in parts)
