"""Each account's and group's share of the gateway: its rate of requests and its open streams.

Each process counts for itself.
"""

import math
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from anya2a._model.access import Principal
from anya2a._model.errors import Declined

#: A caller may spend this many seconds' worth of requests at once.
_BURST_SECONDS = 2
#: New callers between sweeps for those that are idle, so that strangers' addresses cannot fill the memory.
_FORGET_EVERY = 10_000


class Share(NamedTuple):
    rate: float | None = None
    streams: int | None = None


class Quota:
    __slots__ = ("_at", "_group", "_share", "streams", "tokens")

    def __init__(self, share: Share, group: str = "") -> None:
        self._share, self._group = share, group
        self._at = time.monotonic()
        self.streams = 0
        #: The requests that it may make now.
        self.tokens = math.inf

    def check_request(self) -> None:
        if (rate := self._share.rate) is None:
            return
        now = time.monotonic()
        self.tokens, self._at = min(self.tokens + (now - self._at) * rate, max(rate * _BURST_SECONDS, 1)), now
        if self.tokens < 1:
            who, wait = (
                f"Your group {self._group} is" if self._group else "You are",
                math.ceil((1 - self.tokens) / rate),
            )
            raise Declined("busy", f"{who} over the limit of {rate:g} requests a second.", retry_after=wait)

    def check_stream(self) -> None:
        if (most := self._share.streams) and self.streams >= most:
            who = f"Your group {self._group} has" if self._group else "You have"
            raise Declined("busy", f"{who} {most} streams open, which is the limit.", retry_after=1)

    @property
    def idle(self) -> bool:
        """Forgetting it would change nothing."""
        refill = max(_BURST_SECONDS, 1 / self._share.rate) if self._share.rate else 0
        return not self.streams and time.monotonic() > self._at + refill


def count_request(quotas: Sequence[Quota]) -> None:
    """Against all of them, or declined and against none."""
    for quota in quotas:
        quota.check_request()
    for quota in quotas:
        quota.tokens -= 1


def count_stream(quotas: Sequence[Quota]) -> None:
    for quota in quotas:
        quota.check_stream()
    for quota in quotas:
        quota.streams += 1


class Quotas:
    def __init__(self, usual: Share, accounts: Mapping[str, Share], groups: Mapping[str, Share]) -> None:
        self._usual, self._accounts = usual, accounts
        self._groups = {name: Quota(share, name) for name, share in groups.items()}
        self._known: dict[str, Quota] = {}
        self._forget_at = _FORGET_EVERY

    def of(self, principal: Principal, address: str) -> list[Quota]:
        """Its account's or else its address's, and its groups'."""
        name = principal.id or f"\0{address}"  # No account has a NUL in its name.
        if (quota := self._known.get(name)) is None:
            if len(self._known) >= self._forget_at:
                self._known = {name: each for name, each in self._known.items() if not each.idle}
                self._forget_at = 2 * len(self._known) + _FORGET_EVERY
            quota = self._known[name] = Quota(self._accounts.get(name, self._usual))
        return [quota, *[self._groups[each] for each in principal.groups if each in self._groups]]

    @property
    def streams(self) -> int:
        return sum(quota.streams for quota in self._known.values())
