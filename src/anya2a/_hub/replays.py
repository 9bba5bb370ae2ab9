"""Whether this process replays a durable turn now, later or never."""

import time
from collections.abc import Mapping

from anya2a._hub.agents.directory import Directory
from anya2a._hub.agents.hosted import Hosted
from anya2a._hub.run import Run
from anya2a._model.access import allows
from anya2a._model.errors import Failure, Mismatch
from anya2a._model.interfaces import BackendTurn
from anya2a._model.limits import MAX_RECOVERIES
from anya2a._model.stored import Record

#: A turn that has seen this many crashes in a row may be their cause.
_SUSPECT = 2
#: The most seconds for which one suspect holds the others back.
_ALONE = 60

_KILLS = (
    f"The task was given up: the process running it died {MAX_RECOVERIES + 1} times in a row with no step finished."
)


class Replays:
    def __init__(self, agents: Directory, runs: Mapping[str, Run], patience: float) -> None:
        """A task whose steps the code here does not match is left to other processes for `patience` seconds."""
        self._agents, self._runs, self._patience = agents, runs, patience
        self._mismatched: dict[str, tuple[float, int]] = {}
        self._suspect, self._suspect_since = "", 0.0

    def may_begin(self, record: Record) -> bool:
        """Suspects are replayed one at a time, so that the one which kills the process takes no other's count up."""
        now = time.monotonic()
        if now < self._mismatched.get(record.id, (0, 0))[0]:
            return False
        if _SUSPECT <= record.crashes <= MAX_RECOVERIES:
            if self._suspect != record.id and self._holds_back(now - self._suspect_since):
                return False
            self._suspect, self._suspect_since = record.id, now
        return True

    async def replay(self, record: Record, hosted: Hosted, turn: BackendTurn) -> None:
        source = self._agents.sources.get(record.agent.partition("/")[0])
        if source and not allows(record.principal, source.access):
            raise Failure("The task cannot go on, because its caller may no longer use the agent.")
        if record.crashes > MAX_RECOVERIES:
            raise Failure(_KILLS)
        run = self._runs[record.id]
        run.turn.is_replay = True
        if record.question is None:
            await run.turn.wait_in_line()
        try:
            if not hosted.is_durable():
                raise Mismatch("Its function is no longer durable.")
            await hosted.run(turn)
        except Mismatch:
            now, stored = time.monotonic(), run.turn.own_steps.number if run.turn.own_steps else 0
            self._mismatched = {key: each for key, each in self._mismatched.items() if each[0] + self._patience > now}
            if self._mismatched.pop(record.id, (0, None))[1] == stored:
                raise
            self._mismatched[record.id] = (now + self._patience, stored)
            run.leave()

    def _holds_back(self, seconds: float) -> bool:
        if (run := self._runs.get(self._suspect)) is None:
            return seconds < self._patience / 10  # It is still being claimed.
        steps = run.turn.own_steps
        return seconds < _ALONE and not (steps and (steps.has_finished_one or steps.has_waited))
