"""How long to keep trying an agent that is away in the middle of a task."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Protocol, TypeVar

from anya2a._client.calls.route import HttpFailure
from anya2a._model.errors import AgentError, Code, Error, OutcomeUnknown, TaskNotFound, Timeout, Unreachable

#: Seconds of errors before an agent that does answer is said to be away. One that does not has been retried already.
_BLIP = 2.0
#: The pause between attempts is a tenth of the outage so far, up to this many seconds.
_LONGEST_PAUSE = 15.0

T = TypeVar("T")


class Report(Protocol):
    async def __call__(self, error: Error | None, *, overdue: bool = False) -> None: ...


class Outage:
    """For a caller that is waiting, and gives up after its `patience`."""

    #: It is worth waiting for a deploy.
    persistent = False

    def __init__(self, patience: float) -> None:
        self._patience = patience
        #: When the failures began, while they last.
        self.since: float | None = None

    def may_pass(self, error: Error) -> bool:
        return isinstance(error, Unreachable) or (isinstance(error, AgentError) and error.code == Code.INTERNAL_ERROR)

    async def goes_on(self, error: Error) -> None:
        """Return when it is time to try again, or raise."""
        if self._lasted() > self._patience:
            raise error

    async def ended(self) -> None:
        self.since = None

    async def outlast(self, read: Callable[[], Awaitable[T]]) -> T:
        while True:
            try:
                return await read()
            except Error as error:
                if not self.may_pass(error):
                    raise
                await self.goes_on(error)

    def _lasted(self) -> float:
        self.since = self.since or time.monotonic()
        return time.monotonic() - self.since


class LongOutage(Outage):
    """For a task in a log, which would be lost by giving up."""

    persistent = True

    def __init__(self, patience: float, limit: float, report: Report) -> None:
        super().__init__(patience)
        self._limit = limit
        self._report = report

    def may_pass(self, error: Error) -> bool:
        """While an agent is deployed, the proxy before it may hang, or answer with any status."""
        return super().may_pass(error) or isinstance(error, Timeout | HttpFailure)

    async def goes_on(self, error: Error) -> None:
        if isinstance(error, TaskNotFound):  # Some platforms miss a task for a moment. None finds one hours later.
            await super().goes_on(error)
            return
        if (lasted := self._lasted()) > self._limit:
            raise OutcomeUnknown(f"Outcome unknown: the agent was away for {lasted:.0f} s. {error.message}") from error
        if lasted > _BLIP or not isinstance(error, AgentError):
            await self._report(error, overdue=lasted > self._patience or isinstance(error, Timeout))
        await asyncio.sleep(min(lasted / 10, _LONGEST_PAUSE))

    async def ended(self) -> None:
        await super().ended()
        await self._report(None)
