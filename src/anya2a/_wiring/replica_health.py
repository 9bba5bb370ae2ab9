"""The health of every remote agent's replicas, for the console, whose front may not import the backends."""

import asyncio
import time
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

from anya2a._hub.hub import Hub
from anya2a._model.errors import UsageError
from anya2a._wiring.hub import LazyHub

if TYPE_CHECKING:
    from anya2a._backends.replicas import ReplicatedAgent

#: Seconds between probes of one agent, however many people look, and for which a page waits for one.
_BETWEEN, _WAIT = 5.0, 1.0


class ReplicaHealth:
    def __init__(self, lazy: LazyHub) -> None:
        self._lazy = lazy
        #: Each agent's last probe, and when it began.
        self._probes: dict[str, tuple[asyncio.Task[None], float]] = {}

    async def of_all(self) -> list[dict[str, Any]]:
        """A replica is `checking` while its agent's probe waits for one of them."""
        hub = await self._lazy.open()
        agents = await _replicated(hub)
        for agent_id, agent in agents.items():
            last = self._probes.get(agent_id)
            if last is None or (last[0].done() and time.monotonic() > last[1] + _BETWEEN):
                self._probes[agent_id] = hub.background.start(agent.probe(), "probe"), time.monotonic()
        probes = {agent_id: self._probes[agent_id][0] for agent_id in agents}
        if probes:
            await asyncio.wait(probes.values(), timeout=_WAIT)
        return [
            {
                "agent": agent_id,
                "address": each.address,
                "up": each.up,
                "since": round(each.since * 1000),
                "why": each.why,
                "checking": not probes[agent_id].done(),
            }
            for agent_id, agent in agents.items()
            for each in agent.health()
        ]


async def _replicated(hub: Hub) -> "dict[str, ReplicatedAgent]":
    await asyncio.to_thread(import_module, "anya2a._backends.replicas")  # aiohttp takes a fifth of a second.
    from anya2a._backends.replicas import ReplicatedAgent

    found = {}
    for hosted in filter(None, map(hub.agents.get, hub.agents.ids())):
        with suppress(UsageError):  # It cannot be set up, and its own page says why.
            if hosted.traits.resumes and isinstance(agent := hosted.agent(), ReplicatedAgent):
                found[hosted.id] = agent
    return found
