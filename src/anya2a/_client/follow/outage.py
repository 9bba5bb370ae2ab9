"""How long to keep trying an agent that is away in the middle of a task."""

import asyncio
import time
from typing import Protocol

from anya2a._client.calls.route import HttpFailure
from anya2a._model.errors import AgentError, Code, Error, OutcomeUnknown, TaskNotFound, Timeout, Unreachable

#: Seconds of errors before an agent that does answer is said to be away. One that does not has been retried already.
_REPORT_AFTER = 2.0
#: The pause between attempts is a tenth of the outage so far, up to this many seconds.
_LONGEST_PAUSE = 15.0


class Report(Protocol):
    async def __call__(self, error: Error | None, *, overdue: bool = False) -> None: ...


class Outage:
    def __init__(self, patience: float, limit: float = 0, report: Report | None = None) -> None:
        """A caller that is waiting gives up after its `patience`.

        A task in a log would be lost by that. It has a `report`, and waits up to `limit` seconds, as for a deploy.
        """
        self._patience, self._limit, self._report = patience, limit, report
        self.persistent = report is not None
        #: When the failures began, while they last.
        self.since: float | None = None

    def may_pass(self, error: Error) -> bool:
        if self.persistent and isinstance(error, Timeout | HttpFailure):
            return True  # While an agent is deployed, the proxy before it may hang, or answer with any status.
        return isinstance(error, Unreachable) or (isinstance(error, AgentError) and error.code == Code.INTERNAL_ERROR)

    async def goes_on(self, error: Error) -> None:
        """Return when it is time to try again, or raise."""
        self.since = self.since or time.monotonic()
        lasted = time.monotonic() - self.since
        # Some platforms miss a task for a moment. None finds one hours later.
        if self._report is None or isinstance(error, TaskNotFound):
            if lasted > self._patience:
                raise error
            return
        if lasted > self._limit:
            raise OutcomeUnknown(f"Outcome unknown: the agent was away for {lasted:.0f} s. {error.message}") from error
        if lasted > _REPORT_AFTER or not isinstance(error, AgentError):
            await self._report(error, overdue=lasted > self._patience or isinstance(error, Timeout))
        await asyncio.sleep(min(lasted / 10, _LONGEST_PAUSE))

    async def ended(self) -> None:
        self.since = None
        if self._report:
            await self._report(None)
