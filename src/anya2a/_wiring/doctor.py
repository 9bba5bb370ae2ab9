"""Doctor's reports for the console, whose front may not import the client."""

import asyncio
import time
from importlib import import_module
from typing import Any

from anya2a._hub.agents.hosted import Hosted
from anya2a._model import ids
from anya2a._model.card import Card
from anya2a._model.errors import Error, Timeout, UsageError
from anya2a._wiring.hub import LazyHub

#: Seconds for which a report is given out again, so that callers cannot flood an agent with probes.
_FRESH = 5.0
#: Seconds for a whole report. A person is looking at the page meanwhile.
_REPORT_SECONDS = 15.0

_Report = tuple[Card | None, dict[str, Any]]


class Reports:
    def __init__(self, lazy: LazyHub, *, discreet: bool) -> None:
        """Accounts are not the operator, so `discreet` reports say neither where an agent is, nor what it answered."""
        self._lazy, self._discreet = lazy, discreet
        self._reports: dict[str, asyncio.Task[_Report]] = {}

    async def of(self, hosted: Hosted) -> _Report:
        def forget(done: asyncio.Task[_Report]) -> None:
            probed = not done.cancelled() and not done.exception() and done.result()[1]["remote"]
            if probed:
                done.get_loop().call_later(_FRESH, self._reports.pop, hosted.id)
            else:
                del self._reports[hosted.id]

        background = (await self._lazy.open()).background
        if hosted.id not in self._reports:
            self._reports[hosted.id] = background.start(self._examine(hosted), "doctor")
            self._reports[hosted.id].add_done_callback(forget)
        return await asyncio.shield(self._reports[hosted.id])

    async def _examine(self, hosted: Hosted) -> _Report:
        await asyncio.to_thread(import_module, "anya2a._backends.remote")  # aiohttp takes a fifth of a second.
        from anya2a._backends.remote import RemoteAgent
        from anya2a._client.discovery import doctor

        card, found, fatal, remote = None, None, None, False
        try:
            async with asyncio.timeout(_REPORT_SECONDS):
                backend = hosted.agent()
                remote = isinstance(backend, RemoteAgent)
                card = await backend.card()
                if isinstance(backend, RemoteAgent):
                    found = await doctor.examine(backend.remote, discreet=self._discreet)
                    fatal = found.fatal
        except TimeoutError:
            fatal = Timeout(f"The agent did not answer in {_REPORT_SECONDS:g} seconds.")
        except Error as error:
            fatal = error
        findings = [doctor.finding(flaw) for flaw in found.flaws] if found else []
        if fatal and self._discreet:
            problem = fatal.plain if fatal.plain != fatal.message else "The agent cannot be called."
            fix = f"Ask the gateway's operator to run: anya2a doctor {ids.short(hosted.id)}"
            findings.insert(0, {"level": "error", "problem": problem, "fix": fix})
        elif fatal:
            fix = "Correct its entry in the config." if isinstance(fatal, UsageError) else doctor.advice(fatal, card)
            findings.insert(0, {"level": "error", "problem": fatal.message, "fix": fix})
        dialects = [doctor.probe_fields(probe) for probe in found.probes] if found else []
        return card, {"remote": remote, "dialects": dialects, "findings": findings, "checked": time.time() * 1000}
