"""Doctor's reports for the console, whose front may not import the client."""

import asyncio
import json
import re
import time
from contextlib import suppress
from importlib import import_module
from typing import Any

from anya2a._client.options import Options
from anya2a._hub.agents.hosted import Hosted
from anya2a._model import ids
from anya2a._model.card import Card, Flaw
from anya2a._model.errors import Error, Refused, Timeout, UsageError
from anya2a._model.hosts import is_url
from anya2a._wiring.hub import LazyHub

#: Seconds for which a report is given out again, so that callers cannot flood an agent with probes.
_FRESH = 5.0
#: Seconds for a whole report. A person is looking at the page meanwhile.
_REPORT_SECONDS = 15.0
#: Seconds of those for an agent's replicas to answer, so that one which hangs does not make the agent look down.
_PROBE_SECONDS = 3.0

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
        await asyncio.to_thread(import_module, "anya2a._backends.replicas")  # aiohttp takes a fifth of a second.
        from anya2a._backends.remote import RemoteAgent
        from anya2a._backends.replicas import ReplicatedAgent
        from anya2a._client.discovery import doctor

        card, found, fatal, options, down = None, None, None, None, []
        try:
            async with asyncio.timeout(_REPORT_SECONDS):
                backend = hosted.agent()
                if isinstance(backend, ReplicatedAgent):
                    with suppress(TimeoutError):
                        await asyncio.wait_for(backend.probe(), _PROBE_SECONDS)
                    down = [each for each in backend.health() if not each.up]
                    backend = backend.preferred()
                options = backend.remote.options if isinstance(backend, RemoteAgent) else None
                card = await backend.card()
                if isinstance(backend, RemoteAgent):
                    found = await doctor.examine(backend.remote, discreet=self._discreet)
                    fatal = found.fatal
        except TimeoutError:
            fatal = Timeout(f"The agent did not answer in {_REPORT_SECONDS:g} seconds.")
        except Error as error:
            fatal = error
        findings = [doctor.finding(flaw) for flaw in found.flaws] if found else []
        if not self._discreet:
            fix = "Start it, or take it out of baseUrl."
            findings += [doctor.finding(Flaw(f"A replica is down: {each.why}", fix)) for each in down]
        probes = found.probes if found and all(probe.speaks is False for probe in found.probes) else ()
        # 501 says only that it lacks the method.
        if status := next((probe.status for probe in probes if probe.status >= 500 and probe.status != 501), None):
            problem = f"No call to it worked. It answered with a server error, HTTP {status}."
            findings.insert(0, _error(problem, "See the agent's own error output."))
        elif fatal and self._discreet:
            problem = fatal.plain if fatal.plain != fatal.message else "The agent cannot be called."
            command = f"anya2a doctor {ids.short(hosted.id)}"
            command += " (or with its URL, if it is in no config)" if options else ""
            for_operator = {"operatorFix": f"To see why, run this where the gateway runs: {command}"}
            findings.insert(0, _error(problem, f"Ask the gateway's operator to run: {command}") | for_operator)
        elif isinstance(fatal, Refused) and options:
            findings.insert(0, _error(fatal.message, _credentials_advice(hosted, options)))
        elif fatal:
            fix = "Correct its entry in the config." if isinstance(fatal, UsageError) else doctor.advice(fatal, card)
            findings.insert(0, _error(fatal.message, fix))
        dialects = [doctor.probe_fields(probe) for probe in found.probes] if found else []
        remote = options is not None
        return card, {"remote": remote, "dialects": dialects, "findings": findings, "checked": time.time() * 1000}


def _error(problem: str, fix: str) -> dict[str, str]:
    return {"level": "error", "problem": problem, "fix": fix}


def _credentials_advice(hosted: Hosted, options: Options) -> str:
    """`serve` takes no credentials on its command line, and a reload leaves alone the agents that are named there."""
    variables = options.variables()
    if unset := [name for name in re.findall(r"\$(\w+)", options.auth.label) if not variables.get(name, "").strip()]:
        return f"Set {' and '.join(unset)} in the file .env beside the config, and restart the gateway."
    if not is_url(hosted.definition):  # Only an agent without credentials is defined by its URL alone.
        return "Check the agent's rate limit, and auth in its entry in the config. Then restart the gateway."
    auth = {"scheme": "bearer", "envVar": "AGENT_TOKEN"}
    entry = {"type": "a2a", "name": ids.short(hosted.id), "baseUrl": hosted.definition, "auth": auth}
    return (
        f"No credentials are sent to it. For a bearer token, give it this entry in agents.json: "
        f"{json.dumps({'providers': [entry]})} Set AGENT_TOKEN in the file .env beside that. "
        "Then stop the gateway, and run anya2a serve in that folder without naming the agent."
    )
