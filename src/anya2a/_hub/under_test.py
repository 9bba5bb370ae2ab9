"""What `anya2a.testing` changes about a hub: waits for a time take none, and one turn can be made to crash."""

from dataclasses import dataclass

from anya2a._model.steps import Entry

_REPLAYED_SLEEPS = 20


@dataclass
class UnderTest:
    #: Milliseconds of sleep that have been skipped.
    skipped: int = 0
    #: How many places to crash at are passed before the one that is taken. None for no crash.
    crash_after: int | None = None
    #: Where the crash was, once it has happened.
    crashed: str | None = None

    _sleeps: int = 0

    def replays(self) -> bool:
        """Whether a long sleep has its function replayed. After the first few, a loop of them has shown what it can."""
        self._sleeps += 1
        return self._sleeps <= _REPLAYED_SLEEPS

    def skip_to(self, time: int, now: int) -> None:
        """`now` is the log's, which skips nothing."""
        self.skipped = max(self.skipped, time - now)

    def crashes(self, entry: Entry, *, stored: bool) -> bool:
        """Whether to crash just before this entry is stored, or just after."""
        ran = entry.kind in ("step", "once") and entry.state in ("done", "failed")
        waits = entry.kind in ("call", "ask", "sleep") and entry.state != "canceled"
        if self.crash_after is None or self.crashed or not (ran or (waits and stored)):
            return False
        self.crash_after -= 1
        if self.crash_after < 0:
            when = "before storing" if not stored else "during" if entry.state == "begun" else "after"
            self.crashed = f"{when} {entry.kind} {entry.name}"
        return self.crash_after < 0
