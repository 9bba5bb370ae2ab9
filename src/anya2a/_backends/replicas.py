"""A remote agent that has several replicas. This chooses one for each turn, and that one's `RemoteAgent` runs it.

The log holds the id of the replica that has a task or a conversation, so every process chooses alike. A task never
moves. A message goes to a second replica only after `Undelivered`, so none runs twice. A conversation moves only
when its replica is down or has left the list, and its caller is told.
"""

import asyncio
import hashlib
import itertools
import logging
import random
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeVar

from msgspec.structs import replace

from anya2a._backends.remote import NO_TASK_TO_CANCEL, OUTCOME_UNKNOWN, RemoteAgent, gives_task, recall_conversation
from anya2a._backends.replica import Health, Replica, shows_down
from anya2a._client.http import retry
from anya2a._client.options import Options
from anya2a._model.card import Capabilities, Card
from anya2a._model.content import OWN_KEY, Message, TextPart
from anya2a._model.errors import AgentError, Error, Refused, Undelivered, Unreachable
from anya2a._model.interfaces import Agent, BackendTurn
from anya2a._model.task import State, Status, StatusUpdate

logger = logging.getLogger("anya2a.replicas")

T = TypeVar("T")

_MOVED = "The replica that had this conversation is down or gone. Another that takes this message may not remember it."
_LEFT = "Outcome unknown: the replica that had this task is no longer listed, and no other knows the task."


class ReplicatedAgent(Agent):
    def __init__(self, options: Sequence[Options], make: Callable[[Options], RemoteAgent]) -> None:
        # A replica is tried once. The retries are made here, when no other replica will do.
        self._retry = options[0].retry
        replicas = [Replica(make(replace(each, retry=replace(self._retry, count=0)))) for each in options]
        self._replicas = {each.agent.replica_id: each for each in replicas}
        # Each command is a new process, and they must not all begin at the same replica.
        self._turns = itertools.count(random.randrange(2**16))  # noqa: S311

    def health(self) -> list[Health]:
        """What this process knows of each replica, in the config's order. It calls none."""
        return [each.health for each in self._replicas.values()]

    async def probe(self) -> None:
        """Bring `health` up to date."""
        await asyncio.gather(*(each.probe() for each in self._replicas.values()))

    def preferred(self) -> RemoteAgent:
        """The first that is up, or else the first."""
        return self._up_first()[0].agent

    async def card(self) -> Card:
        return await self._from_any(RemoteAgent.card)

    async def extended_card(self) -> Card:
        return await self._from_any(RemoteAgent.extended_card)

    async def capabilities(self) -> Capabilities:
        return await self._from_any(RemoteAgent.capabilities)

    async def close(self) -> None:
        await asyncio.gather(*(each.agent.close() for each in self._replicas.values()))

    async def run(self, turn: BackendTurn) -> None:
        await recall_conversation(turn)
        deliver = self._answer if turn.is_answer else self._begin
        # Read once, since an attempt in A2A 0.1 saves its ids before its message leaves.
        earlier = turn.saved if turn.is_answer else turn.context_saved
        for retries in itertools.count():
            try:
                return await deliver(turn, earlier)
            except Undelivered as undelivered:
                passing = isinstance(undelivered.error, Unreachable)
                if not passing or (pause := retry.next_delay(self._retry, retries)) is None:
                    raise
            await asyncio.sleep(pause)
        return None

    async def resume(self, turn: BackendTurn) -> None:
        if "task" not in turn.saved and turn.saved.get("replica") not in self._replicas:
            await turn.status(State.FAILED, OUTCOME_UNKNOWN)  # Any replica may have the message.
            return
        outage = self.preferred().outage(turn)
        while True:
            try:
                holder = await self._holder(turn.saved)
                break
            except Error as error:
                if not outage.may_pass(error):
                    raise
                await outage.goes_on(error)
        if outage.since:
            await outage.ended()
        await (holder.agent.resume(turn) if holder else turn.status(State.FAILED, _LEFT))

    async def cancel(self, turn: BackendTurn) -> str | None:
        if not await gives_task(turn):
            return NO_TASK_TO_CANCEL
        try:
            holder = await self._holder(turn.saved)
        except Error:
            holder = None
        if holder is None:
            return "Canceled in the log. The replica that has the task was not found, so it was not told."
        return await holder.agent.cancel(turn)

    async def _answer(self, turn: BackendTurn, saved: Mapping[str, Any]) -> None:
        try:
            holder = await self._holder(saved)
        except Error as error:
            raise Undelivered(error) from error
        await (_run_on(holder, turn) if holder else turn.status(State.FAILED, _LEFT))

    async def _begin(self, turn: BackendTurn, context: Mapping[str, Any]) -> None:
        began_elsewhere = "context" in context
        home = await self._home(turn, context) if began_elsewhere else None
        failures: list[Undelivered] = []
        # Its own replica is tried even if it was down a moment ago, since a move may lose what was said.
        for replica in sorted(self._in_turn(turn), key=lambda each: each is not home):
            if began_elsewhere and replica is not home:
                began_elsewhere = False
                await _tell_of_move(turn)
            try:
                return await _run_on(replica, turn)
            except Undelivered as undelivered:
                is_busy = isinstance(undelivered.error, Refused) and replica is not home
                if not (is_busy or shows_down(undelivered.error)):
                    raise
                failures.append(undelivered)
        raise failures[0]

    def _in_turn(self, turn: BackendTurn) -> list[Replica]:
        """The order in which to offer a new conversation. Those that are down are the last resort."""
        replicas = self._up_first()
        if turn.context_chosen:
            # Its first messages may come at once, and at several gateways, so its name decides.
            return sorted(replicas, key=lambda each: (not each.health.up, _rank(turn.conversation, each)))
        up = sum(each.health.up for each in replicas)
        first = next(self._turns) % (up or 1)
        return [*replicas[first:up], *replicas[:first], *replicas[up:]]

    def _up_first(self) -> list[Replica]:
        return sorted(self._replicas.values(), key=lambda each: not each.health.up)

    async def _holder(self, saved: Mapping[str, Any]) -> Replica | None:
        """The replica that has a task. If the log names none that is listed, each is asked.

        It raises if none has it and one could not be asked. A task that names no replica is from a single address.
        """
        if named := self._replicas.get(saved.get("replica", "")):
            return named
        doubt = None
        for replica in self._up_first() if "task" in saved else ():
            try:
                await replica.agent.remote.get(saved["task"])
            except AgentError:
                continue
            except Error as error:
                replica.note(doubt := error)
            else:
                return replica
        if doubt:
            raise doubt
        return None if "replica" in saved else next(iter(self._replicas.values()))

    async def _home(self, turn: BackendTurn, context: Mapping[str, Any]) -> Replica | None:
        """The replica that has a conversation: the one that the log names, or the one that knows its last task."""
        if context.get("replica") not in self._replicas:
            for task_id in dict.fromkeys(each.task_id for each in reversed(await turn.history())):
                if "task" in (saved := await turn.saved_for(task_id or "")):
                    context = {**context, "task": saved["task"]}
                    break
        try:
            return await self._holder(context)
        except Error:
            return None

    async def _from_any(self, ask: Callable[[RemoteAgent], Awaitable[T]]) -> T:
        failures = []
        for replica in self._up_first():
            try:
                return await ask(replica.agent)
            except Error as error:
                replica.note(error)
                failures.append(error)
        raise failures[0]


async def _run_on(replica: Replica, turn: BackendTurn) -> None:
    was_down = not replica.health.up
    try:
        if not turn.is_answer:
            await _save_choice(replica.agent, turn)
        await replica.agent.run(turn)
    except Undelivered as undelivered:
        replica.note(undelivered.error)
        raise
    except Error as error:
        replica.note(error)
        raise
    if was_down:
        replica.note_answer()


async def _save_choice(agent: RemoteAgent, turn: BackendTurn) -> None:
    """After a crash, a message can be repeated under its key only to the replica that may have it."""
    try:
        honours_keys = await agent.remote.honours_keys()
    except Error as error:
        raise Undelivered(error) from error
    if honours_keys or "replica" in turn.saved:
        await turn.save({"replica": agent.replica_id})


async def _tell_of_move(turn: BackendTurn) -> None:
    logger.warning("Task %s: %s", turn.task_id, _MOVED)
    notice = Message((TextPart(_MOVED),), metadata={OWN_KEY: {"notice": True}})  # So it is never taken for the answer.
    await turn.emit(StatusUpdate(Status(State.WORKING, notice)))


def _rank(conversation: str, replica: Replica) -> bytes:
    return hashlib.sha256(f"{conversation} {replica.agent.replica_id}".encode()).digest()
