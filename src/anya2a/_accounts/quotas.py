"""Each caller's share of the gateway: its rate of requests and its open streams. Each process counts for itself."""

import math
import time

from anya2a._model.errors import Declined

#: A caller may spend this many seconds' worth of requests at once.
_BURST_SECONDS = 2
#: New callers between sweeps for those that are idle, so that strangers' addresses cannot fill the memory.
_FORGET_EVERY = 10_000


class Quota:
    __slots__ = ("_at", "_most_streams", "_rate", "_tokens", "streams")

    def __init__(self, rate: float | None, most_streams: int | None) -> None:
        self.streams = 0
        self._rate = rate
        self._most_streams = most_streams
        self._tokens = math.inf
        self._at = time.monotonic()

    def request(self) -> None:
        """Count one request, or decline it."""
        if self._rate is None:
            return
        now = time.monotonic()
        self._tokens = min(self._tokens + (now - self._at) * self._rate, max(self._rate * _BURST_SECONDS, 1))
        self._at = now
        if self._tokens < 1:
            wait = math.ceil((1 - self._tokens) / self._rate)
            raise Declined("busy", f"You are over the limit of {self._rate:g} requests a second.", retry_after=wait)
        self._tokens -= 1

    def open_stream(self) -> None:
        if self._most_streams and self.streams >= self._most_streams:
            raise Declined("busy", f"You have {self._most_streams} streams open, which is the limit.", retry_after=1)
        self.streams += 1

    @property
    def idle(self) -> bool:
        """Forgetting it would change nothing."""
        refill = max(_BURST_SECONDS, 1 / self._rate) if self._rate else 0
        return not self.streams and time.monotonic() > self._at + refill


class Quotas:
    def __init__(self, rate: float | None, most_streams: int | None) -> None:
        self._rate = rate
        self._most_streams = most_streams
        self._known: dict[str, Quota] = {}
        self._forget_at = _FORGET_EVERY

    def named(self, owner: str) -> Quota:
        if (quota := self._known.get(owner)) is None:
            if len(self._known) >= self._forget_at:
                self._known = {name: each for name, each in self._known.items() if not each.idle}
                self._forget_at = 2 * len(self._known) + _FORGET_EVERY
            quota = self._known[owner] = Quota(self._rate, self._most_streams)
        return quota

    @property
    def streams(self) -> int:
        return sum(quota.streams for quota in self._known.values())
