"""Taking samples. Contenders take turns within each round, so that a noisy moment falls on all of them alike."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from benchmarks.processes import Child
from benchmarks.programs.script import WrongReply
from benchmarks.results import OURS

T = TypeVar("T")

#: Seconds that a sample aims to take.
_SAMPLE_SECONDS = 1.0
#: The warm-up doubles its batch until one takes this many seconds.
_WARM_SECONDS = 0.4


@dataclass(frozen=True)
class Plan:
    rounds: int
    scale: float
    #: The length of the `soak` measure.
    requests: int

    @property
    def long_rounds(self) -> int:
        """For measures that take long and vary little."""
        return math.ceil(self.rounds / 3)

    def sized(self, full: int, least: int = 1) -> int:
        return max(least, round(full * self.scale))


@dataclass
class CpuPerOperation:
    """A sampler of a process's CPU seconds per operation. Its first call is a warm-up, which sizes the others."""

    child: Child
    #: Has the process do a number of operations.
    work: Callable[[int], object]
    first_batch: int
    _batch: int = 0

    def __call__(self) -> float:
        if self._batch:
            return cpu_during(self.child, lambda: self.work(self._batch)) / self._batch
        count, seconds = self.first_batch, 0.0
        while seconds < _WARM_SECONDS:
            began = time.perf_counter()
            self.work(count)
            seconds = time.perf_counter() - began
            self._batch = max(self.first_batch, round(count * _SAMPLE_SECONDS / seconds))
            count *= 2
        self.child.settle()
        return math.nan


def cpu_during(child: Child, work: Callable[[], object]) -> float:
    before = child.cpu()
    work()
    child.settle()
    return child.cpu() - before


def interleave(
    samplers: Mapping[str, Callable[[], T]], rounds: int, absent: dict[str, str] | None = None, *, warm_up: bool = True
) -> dict[str, list[T]]:
    """A wrong reply ends the run. But given `absent`, a peer's takes it out of the measure, and is noted there."""
    samples: dict[str, list[T]] = {name: [] for name in samplers}
    order = list(samplers)
    for _ in range(warm_up + rounds):
        for name in [name for name in order if name in samples]:
            try:
                samples[name].append(samplers[name]())
            except WrongReply as error:
                if absent is None or name == OURS:
                    raise
                absent[name] = f"it failed: {error}"
                del samples[name]
        order.append(order.pop(0))
    return {name: taken[warm_up:] for name, taken in samples.items()}


def columns(samples: Mapping[str, list[tuple[float, ...]]]) -> list[dict[str, list[float]]]:
    """Samples of several figures each, as the samples of each figure."""
    turned = [[list(column) for column in zip(*taken, strict=True)] for taken in samples.values()]
    return [dict(zip(samples, column, strict=True)) for column in zip(*turned, strict=True)]
