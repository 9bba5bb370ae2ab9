"""Load and faults at once. A seed fixes the callers' plans and the order of faults, but not their timing."""

import asyncio
import itertools
import random
import time
from collections import defaultdict

from tests.faults.balancer import Balancer
from tests.faults.fleet import FAULTS
from tests.faults.kinds import KINDS
from tests.faults.visit import Visit
from tests.support.databases import sql

#: Seconds after which a caller's task counts as stuck.
_STUCK = 150
_UNFINISHED = """
SELECT id FROM tasks WHERE phase <> 'ended' UNION ALL SELECT task_id FROM webhooks WHERE due IS NOT NULL LIMIT 1
"""


class Trial:
    def __init__(self, fleet, *, seed, tasks, faults, rate, callers):
        """Callers begin up to `rate` tasks a second, and at most `callers` are under way."""
        self.fleet, self._seed, self._tasks, self._faults = fleet, seed, tasks, faults
        self._rate, self._callers = rate, asyncio.Semaphore(callers)
        self.visits, self.under_way, self.seconds = [], 0, 0
        #: By kind, how many callers' tasks were under way as each fault began.
        self.faults = defaultdict(list)
        #: The visits that could not see their tasks through.
        self.stopped = []
        #: What went wrong in mending a fault.
        self.problems = []
        self._ending = False

    async def run(self):
        """The load goes on until it has its count of tasks and the last fault is mended."""
        began = time.monotonic()
        async with Balancer([each.url for each in self.fleet.replicas]) as balancer, asyncio.TaskGroup() as group:
            faults = group.create_task(self._inflict_all())
            due = time.monotonic()
            for number, kind in enumerate(self._kinds()):
                if self.problems or (number >= self._tasks and faults.done()):
                    break
                await self._callers.acquire()
                due = max(due + 1 / self._rate, time.monotonic() - 1)  # At most a second's load is made up for.
                await asyncio.sleep(due - time.monotonic())
                self.visits.append(visit := Visit(balancer, kind, f"t{number}"))
                group.create_task(self._visit(visit))
            faults.cancel()
        give_up = time.monotonic() + 60
        while time.monotonic() < give_up and await asyncio.to_thread(sql, self.fleet.db, _UNFINISHED):
            await asyncio.sleep(0.2)
        self.seconds = time.monotonic() - began

    def end_early(self):
        """Begin no more faults, and end the load once those under way are mended."""
        self._tasks, self._ending = 0, True

    def _kinds(self):
        dice, hundred = random.Random(self._seed), [kind for kind, (share, _) in KINDS.items() for _ in range(share)]
        while True:
            yield from dice.sample(hundred, len(hundred))

    async def _visit(self, visit):
        self.under_way += 1
        try:
            async with asyncio.timeout(_STUCK):
                await KINDS[visit.kind][1](visit, random.Random(f"{self._seed} {visit.name}"), self.fleet.receiver.url)
        except Exception as error:
            visit.problem = repr(error)
            self.stopped.append(visit)
        finally:
            self.under_way -= 1
            self._callers.release()

    async def _inflict_all(self):
        """At even steps of the count of tasks begun. Faults overlap, except on one target."""
        dice = random.Random(self._seed)
        rounds = itertools.chain([FAULTS], (dice.sample(list(FAULTS), len(FAULTS)) for _ in itertools.count()))
        async with asyncio.TaskGroup() as group:
            for number, fault in zip(range(self._faults), itertools.chain.from_iterable(rounds), strict=False):
                while len(self.visits) < (number + 1) * self._tasks / (self._faults + 1) or not self.under_way:
                    await asyncio.sleep(0.02)
                if self._ending:
                    break
                group.create_task(self._inflict(fault, dice))

    async def _inflict(self, fault, dice):
        inflict, *arguments = FAULTS[fault]
        try:
            await inflict(self.fleet, dice, lambda: self.faults[fault].append(self.under_way), *arguments)
        except Exception as error:
            self.problems.append(f"{fault}: {error!r}")
