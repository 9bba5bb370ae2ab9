"""What whoever holds the database does to an account: its keys, and its erasure. Each is in the audit trail."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from anya2a._hub.audit import Actor
from anya2a._hub.hub import Hub
from anya2a._model.access import DATABASE_USER
from anya2a._model.audit import Action
from anya2a._model.errors import AgentError

_ACTOR = Actor(DATABASE_USER)
#: Seconds for which a running gateway may still trust a key that is gone.
_KEY_TRUST = 1.0


async def create_key(hub: Hub, owner: str, expires: int | None, groups: Sequence[str]) -> str:
    return await hub.log.keys.create(owner, expires, groups, partial(hub.scheduler.audit.act, _ACTOR, "create-key", ""))


async def revoke_key(hub: Hub, id_or_key: str) -> bool:
    return await hub.log.keys.revoke(id_or_key, partial(hub.scheduler.audit.act, _ACTOR, "revoke-key", ""))


async def note(hub: Hub, action: Action, owner: str) -> None:
    await hub.log.audit.add(hub.scheduler.audit.act(_ACTOR, action, owner=owner))


async def erase(hub: Hub, owner: str) -> dict[str, int]:
    """Remove its keys, stop its tasks, and remove all that it stored. Returns how many there were of each."""
    await note(hub, "erase", owner)
    if keys := await hub.log.accounts.remove_keys(owner):
        await asyncio.sleep(_KEY_TRUST)
    tasks, stopped = hub.as_(DATABASE_USER).tasks(), 0

    async def cancel(task_id: str) -> None:
        with suppress(AgentError):  # It has ended meanwhile, or its agent will not stop. It goes in either case.
            await tasks.cancel(task_id)

    while unfinished := await hub.log.accounts.unfinished(owner):
        await asyncio.gather(*(cancel(each.id) for each in unfinished))
        await hub.log.accounts.remove_tasks([(each.id, owner, each.agent, each.context_id) for each in unfinished])
        stopped += len(unfinished)
    removed = await hub.log.accounts.remove_rest(owner)
    return removed | {"tasks": removed["tasks"] + stopped, "keys": keys}
