"""Taking samples. Contenders take turns within each round, so that a noisy moment falls on all of them alike."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from benchmarks.processes import Child

#: CPU seconds that a sample aims for. Linux counts CPU time in steps of 0.01 s.
_SAMPLE_SECONDS = 1.0
#: The warm-up doubles its batch until one costs this many CPU seconds.
_WARM_SECONDS = 0.4
_MOST_DOUBLINGS = 12


@dataclass(frozen=True)
class Trial:
    """A process, and a way to make it do a number of operations."""

    child: Child
    work: Callable[[int], None]
    first_batch: int

    def cost(self, count: int) -> float:
        """CPU seconds per operation."""
        before = self.child.cpu()
        self.work(count)
        return (self.child.cpu() - before) / count

    def warm_up(self) -> int:
        """Returns how many operations make a sample."""
        for doublings in range(_MOST_DOUBLINGS):
            count = self.first_batch * 2**doublings
            if (cost := self.cost(count)) * count >= _WARM_SECONDS:
                return math.ceil(_SAMPLE_SECONDS / cost)
        return count


@dataclass(frozen=True)
class Result:
    #: What one operation is.
    per: str
    #: Each contender's seconds per operation, round by round.
    samples: Mapping[str, list[float]]
    #: The contender that is judged, against `baseline`.
    subject: str
    baseline: str
    #: The highest ratio that meets the target.
    target: float

    def ratios(self, rival: str) -> list[float]:
        """Round by round, so that each compares samples taken moments apart."""
        pairs = zip(self.samples[self.subject], self.samples[rival], strict=True)
        return [subject / baseline for subject, baseline in pairs]


def interleave(trials: Mapping[str, Trial], rounds: int) -> dict[str, list[float]]:
    counts = {name: trial.warm_up() for name, trial in trials.items()}
    samples: dict[str, list[float]] = {name: [] for name in trials}
    order = list(trials)
    for _ in range(rounds):
        for name in order:
            samples[name].append(trials[name].cost(counts[name]))
        order.append(order.pop(0))
    return samples
