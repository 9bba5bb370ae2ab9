"""Three replicas, their database and their agents, and the faults that can be inflicted on them."""

import asyncio
import json
import signal
import sys
from contextlib import AsyncExitStack, asynccontextmanager

from tests.faults.agent import Agent
from tests.faults.model import Model
from tests.faults.receiver import Receiver
from tests.support.databases import Cluster
from tests.support.processes import ROOT, Server, free_port

#: Seconds by which each replica's clock is wrong. They are many leases apart.
SKEWS = (0, 90, -90)
_SKEWED = """
import sys, time
real, skew = time.time_ns, int(sys.argv.pop(1)) * 10**9
time.time_ns = lambda: real() + skew
from anya2a._cli.main import main
main()
"""
#: By default, a new message fails as not delivered once its agent has refused connections for about two seconds.
_RETRY = {"count": 60, "longestDelay": 1}


class Fleet(AsyncExitStack):
    def __init__(self, home):
        super().__init__()
        self.home, self.ledger = home, home / "ledger"
        self.keyed, self.unkeyed, self.receiver = Agent(honours_keys=True), Agent(honours_keys=False), Receiver()
        self._locks = {target: asyncio.Lock() for target in (0, 1, 2, "database", "agents")}
        self._earlier_stderr = [[] for _ in SKEWS]

    async def start(self):
        self.ledger.touch()
        self.cluster, model = self.enter_context(Cluster()), Model()
        self.db = self.cluster.database()
        for listener in (self.keyed, self.unkeyed, self.receiver, model):
            await listener.open()
            self.push_async_callback(listener.close)
        providers = [
            {"type": "a2a", "name": "keyed", "baseUrl": self.keyed.url, "retry": _RETRY},
            {"type": "a2a", "name": "unkeyed", "baseUrl": self.unkeyed.url, "retry": _RETRY},
            {"type": "persona", "name": "persona", "model": {"baseUrl": model.url, "name": "m"}, "tools": ["clerk"]},
        ]
        for name in ("orchestrator", "clerk", "plain"):
            providers.append({"type": "python", "name": name, "target": f"{ROOT}/tests/faults/functions.py:{name}"})
        config = {"providers": providers, "server": {"webhookHosts": ["127.0.0.1"]}}
        (self.home / "agents.json").write_text(json.dumps(config))
        async with asyncio.TaskGroup() as group:
            starts = [group.create_task(asyncio.to_thread(self._serve, skew, free_port())) for skew in SKEWS]
        self.replicas = [each.result() for each in starts]

    def stderr(self, number):
        """Of all the processes that have been this replica."""
        return "".join([*self._earlier_stderr[number], self.replicas[number].output])

    def _serve(self, skew, port):
        command = [sys.executable, "-c", _SKEWED, skew, "serve", "--db", self.db, "--port", port]
        return self.enter_context(Server(command, self.home, {"LEDGER": str(self.ledger)}))

    # Each fault waits until its target has no other, calls `begun`, and returns when all is mended.

    async def pause(self, dice, begun, seconds):
        async with self._any_replica(dice) as number:
            begun()
            process = self.replicas[number].process
            process.send_signal(signal.SIGSTOP)
            try:
                await asyncio.sleep(seconds)
            finally:
                process.send_signal(signal.SIGCONT)

    async def kill(self, dice, begun):
        async with self._any_replica(dice) as number:
            begun()
            self.replicas[number].kill()
            await self._start_again(number)

    async def deploy(self, dice, begun):
        left = list(range(len(SKEWS)))
        while left:
            async with self._any_replica(dice, left) as number:
                if len(left) == len(SKEWS):
                    begun()
                left.remove(number)
                status = await asyncio.to_thread(self.replicas[number].stop)
                assert status == 0, f"replica {number} stopped with status {status}"
                await self._start_again(number)

    async def restart_database(self, dice, begun, crash):
        async with self._locks["database"]:
            begun()
            await asyncio.to_thread(self.cluster.stop, crash)
            await asyncio.to_thread(self.cluster.start)

    async def cut_connections(self, dice, begun):
        async with self._locks["agents"]:
            begun()
            self.keyed.cut()
            self.unkeyed.cut()

    async def close_agents(self, dice, begun, seconds):
        async with self._locks["agents"]:
            begun()
            for agent in (self.keyed, self.unkeyed):
                agent.cut()
                await agent.close()
            await asyncio.sleep(seconds)
            for agent in (self.keyed, self.unkeyed):
                await agent.open()

    @asynccontextmanager
    async def _any_replica(self, dice, among=(0, 1, 2)):
        number = dice.choice([each for each in among if not self._locks[each].locked()] or among)
        async with self._locks[number]:
            yield number

    async def _start_again(self, number):
        self._earlier_stderr[number].append(self.replicas[number].output)
        await asyncio.to_thread(self.replicas[number].start)


#: The slowest come first, so that a trial with one of each stays short.
FAULTS = {
    "a replica is paused past its lease": (Fleet.pause, 13),
    "a replica is killed": (Fleet.kill,),
    "a rolling deploy": (Fleet.deploy,),
    "the agents are away": (Fleet.close_agents, 3),
    "PostgreSQL crashes": (Fleet.restart_database, True),
    "the agents' connections are cut": (Fleet.cut_connections,),
    "a replica is paused briefly": (Fleet.pause, 4),
    "PostgreSQL restarts": (Fleet.restart_database, False),
}
