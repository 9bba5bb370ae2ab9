"""What a measure returns, and the targets that it is judged by."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

OURS = "anya2a"


class Unit(NamedTuple):
    name: str
    #: How many seconds or bytes make one.
    size: float

    def number(self, value: float) -> str:
        return figure(value / self.size)

    def show(self, value: float) -> str:
        return f"{self.number(value)} {self.name}"


MICROSECONDS, MILLISECONDS, SECONDS = Unit("µs", 1e-6), Unit("ms", 1e-3), Unit("s", 1)
KIB, MIB = Unit("KiB", 2**10), Unit("MiB", 2**20)
PER_SECOND = Unit("a second", 1)
FLUSHES, PERCENT_OF_CORE = Unit("flushes", 1), Unit("% of a core", 0.01)


def figure(value: float) -> str:
    """About three significant digits."""
    return f"{value:,.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2}f}"


class Goal(NamedTuple):
    """anya2a is to cost so many times less than the best of `rivals`."""

    rivals: Sequence[str]
    must: float
    aim: float | None = None


class Limit(NamedTuple):
    """One row is to cost at most so many times another."""

    row: str
    baseline: str
    most: float
    aim: float | None = None


class Ceiling(NamedTuple):
    """One row is to cost at most so many of its unit."""

    row: str
    most: float


@dataclass(frozen=True)
class Result:
    title: str
    unit: Unit
    #: Each row's figures, round by round.
    samples: Mapping[str, list[float]]
    limits: Sequence[Limit] = ()
    ceilings: Sequence[Ceiling] = ()

    def ratios(self, row: str, baseline: str) -> list[float]:
        """Round by round, so that each compares samples taken moments apart."""
        return [above / below for above, below in zip(self.samples[row], self.samples[baseline], strict=True)]


@dataclass(frozen=True)
class Comparison(Result):
    """anya2a and its peers. Less is better."""

    goals: Sequence[Goal] = ()
    #: The peers that have no row, and why.
    absent: Mapping[str, str] = field(default_factory=dict)

    def best(self, rivals: Sequence[str]) -> str | None:
        """None if one of them was not measured, since it might have been the best."""
        if all(rival in self.samples for rival in rivals):
            return min(rivals, key=lambda rival: median(self.samples[rival]))
        return None
