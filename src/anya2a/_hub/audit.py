"""The audit trail: what callers who signed in did, what was refused, and what was done to the database by hand.

What was allowed is committed before it takes effect or is shown. Refusals cost their sender nothing, so they are
bounded three ways: like ones share a row for a minute, each account gets so many rows a minute, and the oldest go.
"""

import asyncio
import getpass
from collections import Counter
from contextlib import suppress
from functools import cache

from msgspec import Struct
from msgspec.structs import astuple, replace

from anya2a._hub.background import Background
from anya2a._hub.events.stamps import new_id
from anya2a._model.access import Principal
from anya2a._model.audit import Act, Action
from anya2a._model.errors import StorageError
from anya2a._store.log import Log

_MINUTE = 60_000
#: Rows of refusals in a minute for one account, or for all who did not sign in. The rest are only counted.
_ROWS_EACH = 30
#: Rows of refusals that are kept, of about 200 bytes each, and those between two removals of older ones.
MOST_REFUSALS, _BETWEEN_REMOVALS = 100_000, 1000
#: Seconds that refusals wait for others to be stored with.
_GATHER = 0.25
_OVERFLOW = "more refusals than are kept one by one"


class Actor(Struct, frozen=True):
    """A principal, and where its request came from."""

    principal: Principal
    address: str = ""
    #: How many agents it says that it came through.
    depth: int = 0


class Audit:
    def __init__(self, log: Log, background: Background) -> None:
        self._log, self._background = log, background
        self._minute = 0
        self._refusals: dict[tuple[object, ...], Act] = {}
        self._rows_of = Counter[str]()
        self._reads: set[tuple[object, ...]] = set()
        self._unstored: dict[str, Act] = {}
        self._storing: asyncio.Task[None] | None = None
        self._since_removal = _BETWEEN_REMOVALS

    def act(self, actor: Actor, action: Action, agent: str = "", subject: str = "", owner: str = "") -> Act:
        principal = actor.principal
        key = principal.key or (_user() if principal.by == "database" else "")
        return Act(new_id(), self._log.now(), principal.id, key, actor.address, action, agent, subject, owner)

    async def allow(self, actor: Actor, action: Action, agent: str = "", subject: str = "", owner: str = "") -> None:
        """Raises StorageError, so that nothing is done unrecorded. A reading is recorded once a minute."""
        if not is_audited(actor.principal, owner):
            return
        self._turn_minute()
        if (same := (actor, action, agent, subject, owner)) not in self._reads:
            await self._log.audit.add(self.act(actor, action, agent, subject, owner))
            if action in ("read", "list", "read-audit"):
                self._reads.add(same)

    def refuse(
        self, actor: Actor, action: Action, why: str, agent: str = "", subject: str = "", owner: str = ""
    ) -> None:
        """None of the arguments may be text that the caller chose."""
        if actor.principal.by not in ("token", "nothing"):
            return
        self._turn_minute()
        act = replace(self.act(actor, action, agent, subject, owner), refused=why)
        if astuple(act)[2:] not in self._refusals and self._rows_of[act.account] >= _ROWS_EACH:
            act = Act(act.id, act.at, act.account, "", "", "request", refused=_OVERFLOW)
        if earlier := self._refusals.get(same := astuple(act)[2:]):
            act = replace(earlier, times=earlier.times + 1)
        else:
            self._rows_of[act.account] += 1
            self._since_removal += 1
        self._refusals[same] = self._unstored[act.id] = act
        if self._storing is None:
            self._storing = self._background.start(self._store_soon(), "audit")

    async def store_refusals(self) -> None:
        """Those that cannot be stored are dropped, since keeping them through an outage would have no bound."""
        acts, self._unstored = list(self._unstored.values()), {}
        with suppress(StorageError):
            if acts:
                await self._log.audit.put_refusals(acts)
            if acts and self._since_removal >= _BETWEEN_REMOVALS:
                self._since_removal = 0
                await self._log.audit.keep_refusals(MOST_REFUSALS)

    async def _store_soon(self) -> None:
        try:
            while self._unstored:
                await asyncio.sleep(_GATHER)
                await self.store_refusals()
        finally:
            self._storing = None

    def _turn_minute(self) -> None:
        if (minute := self._log.now() // _MINUTE) != self._minute:
            self._minute, self._refusals, self._rows_of, self._reads = minute, {}, Counter(), set()


def is_audited(principal: Principal, owner: str) -> bool:
    """Only a gateway with auth has callers with tokens. A command on the database counts if it is about another."""
    return principal.by == "token" or (principal.by == "database" and owner != principal.id)


@cache
def _user() -> str:
    try:
        return f"user {getpass.getuser()}"
    except (KeyError, OSError):  # As in a container whose user has no name.
        return "user"
