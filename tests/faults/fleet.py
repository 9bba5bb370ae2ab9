"""Three replicas, their database and their agent, and the ways to hurt them."""

import asyncio
import json
import signal
import sys
from collections import Counter, defaultdict
from contextlib import ExitStack

from tests.support.databases import Cluster
from tests.support.processes import ROOT, Server, free_port
from tests.support.site import Site
from tests.support.standin import StandIn

#: Seconds by which each replica's clock is wrong. They are many leases apart.
SKEWS = (0, 90, -90)
_SKEWED = """
import sys, time
real, skew = time.time_ns, int(sys.argv.pop(1)) * 10**9
time.time_ns = lambda: real() + skew
from anya2a._cli.main import main
main()
"""


class Cuttable(StandIn):
    def __init__(self):
        self._streams = set()
        super().__init__("1.0")

    async def _stream(self, request, task):
        self._streams.add(transport := request.raw.transport)
        try:
            return await super()._stream(request, task)
        finally:
            self._streams.discard(transport)

    async def cut(self):
        streams = list(filter(None, self._streams))
        for transport in streams:
            transport.abort()
        return len(streams)


class Receiver(Site):
    """It keeps the states that each task's webhook was told."""

    def __init__(self):
        self.states = defaultdict(list)
        super().__init__()

    async def handle(self, request):
        [event] = request.json.values()
        if "status" in event:
            self.states[event.get("taskId") or event["id"]].append(event["status"]["state"])
        return 204


class Fleet(ExitStack):
    def __init__(self, home):
        super().__init__()
        self._home, self._ledger = home, home / "ledger"
        self._locks = {target: asyncio.Lock() for target in (0, 1, 2, "postgres")}
        self._earlier_output = []
        self.faults, self.streams_cut = Counter(), 0

    def start(self):
        self._ledger.touch()
        self.cluster, self.agent = self.enter_context(Cluster()), self.enter_context(Cuttable())
        self.db, self.receiver = self.cluster.database(), self.enter_context(Receiver())
        (self._home / "agents.json").write_text(json.dumps({"server": {"webhookHosts": ["127.0.0.1"]}}))
        served = ["serve", f"remote={self.agent.url}", f"local={ROOT}/tests/faults/ledger.py:agent", "--db", self.db]
        self.replicas, env = [], {"LEDGER": str(self._ledger), "PYTHONPATH": str(ROOT)}
        for skew in SKEWS:
            command = [sys.executable, "-c", _SKEWED, skew, *served, "--port", free_port()]
            self.replicas.append(self.enter_context(Server(command, self._home, env)))

    @property
    def output(self):
        return "".join(self._earlier_output + [replica.output for replica in self.replicas])

    @property
    def received(self):
        """The text of every message that reached an agent."""
        return [parts[0][1] for parts, _, _ in self.agent.received] + self._ledger.read_text().splitlines()

    async def inflict(self, fault, number):
        """Returns when all is mended. Faults overlap, except on one target."""
        async with self._locks["postgres" if "PostgreSQL" in fault else number]:
            await FAULTS[fault](self, self.replicas[number])
        self.faults[fault] += 1

    async def _kill(self, replica):
        replica.kill()
        while True:
            self._earlier_output.append(replica.output)
            try:
                return await asyncio.to_thread(replica.start)
            except AssertionError:
                # One that starts while the database is away exits, and a supervisor would start it again.
                if replica.process.poll() != 2 or "Cannot use the database" not in replica.output:
                    raise

    async def _pause(self, replica, seconds):
        replica.process.send_signal(signal.SIGSTOP)
        try:
            await asyncio.sleep(seconds)
        finally:
            replica.process.send_signal(signal.SIGCONT)

    async def _restart(self, crash):
        await asyncio.to_thread(self.cluster.stop, crash)
        await asyncio.to_thread(self.cluster.start)

    async def _cut(self, _):
        while not (count := self.agent.run(self.agent.cut())):
            await asyncio.sleep(0.05)
        self.streams_cut += count


FAULTS = {
    "pause past the lease": lambda fleet, replica: fleet._pause(replica, 13),
    "kill": Fleet._kill,
    "cut streams": Fleet._cut,
    "crash PostgreSQL": lambda fleet, _: fleet._restart(crash=True),
    "short pause": lambda fleet, replica: fleet._pause(replica, 4),
    "restart PostgreSQL": lambda fleet, _: fleet._restart(crash=False),
}
