"""Each caller's share of the gateway: its rate of requests and its open streams. Each process counts for itself."""

import math
import time
from typing import Self

from starlette.types import Scope

from anya2a._hub.scheduler import Busy

#: A caller may spend this many seconds' worth of requests at once.
_BURST_SECONDS = 2
_FORGET_EVERY = 10_000


class Caller:
    __slots__ = ("_at", "_rate", "_tokens", "most_streams", "streams")

    def __init__(self, rate: float | None, most_streams: int | None) -> None:
        self.streams = 0
        self._rate = rate
        self.most_streams = most_streams
        self._tokens = math.inf
        self._at = time.monotonic()

    def request(self) -> None:
        """Count one request, or raise Busy."""
        if self._rate is None:
            return
        now = time.monotonic()
        self._tokens = min(self._tokens + (now - self._at) * self._rate, max(self._rate * _BURST_SECONDS, 1))
        self._at = now
        if self._tokens < 1:
            wait = math.ceil((1 - self._tokens) / self._rate)
            raise Busy(f"You are over the limit of {self._rate:g} requests a second.", retry_after=wait)
        self._tokens -= 1

    def stream(self, *, wanted: bool = True) -> "StreamCount":
        """For `with`. It counts one open stream or raises Busy, at once if that is `wanted` or else on `take`."""
        count = StreamCount(self)
        if wanted:
            count.take()
        return count

    @property
    def rested(self) -> bool:
        """Forgetting it would change nothing."""
        refill = max(_BURST_SECONDS, 1 / self._rate) if self._rate else 0
        return not self.streams and time.monotonic() > self._at + refill


class StreamCount:
    __slots__ = ("_caller", "_taken")

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._taken = False

    def take(self) -> None:
        caller = self._caller
        if caller.most_streams and caller.streams >= caller.most_streams:
            raise Busy(f"You have {caller.most_streams} streams open, which is the limit.")
        caller.streams += 1
        self._taken = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc: object) -> None:
        self._caller.streams -= self._taken


class Callers:
    def __init__(self, rate: float | None, most_streams: int | None) -> None:
        self._rate = rate
        self._most_streams = most_streams
        self._known: dict[str, Caller] = {}
        self._forget_at = _FORGET_EVERY

    def named(self, owner: str) -> Caller:
        if (caller := self._known.get(owner)) is None:
            if len(self._known) >= self._forget_at:
                self._known = {name: each for name, each in self._known.items() if not each.rested}
                self._forget_at = 2 * len(self._known) + _FORGET_EVERY
            caller = self._known[owner] = Caller(self._rate, self._most_streams)
        return caller

    @property
    def streams(self) -> int:
        return sum(caller.streams for caller in self._known.values())


def caller_of(scope: Scope) -> Caller:
    """The caller that the gate let in."""
    caller: Caller = scope["caller"]
    return caller
