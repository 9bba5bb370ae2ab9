"""Counts, and their Prometheus form. Counting is plain addition; `prometheus_client` loads at the first scrape."""

from bisect import bisect_left
from collections import defaultdict
from itertools import accumulate

#: Values by sample name and labels. Those of several processes add up.
Samples = dict[tuple[str, tuple[tuple[str, str], ...]], float]

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
#: From a relayed echo to a coding agent's long job.
_BOUNDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 1800.0)
_FAMILIES = {
    "anya2a_requests": ("counter", "Requests that were answered."),
    "anya2a_turns": ("counter", "Turns that ended."),
    "anya2a_turn_duration_seconds": ("histogram", "How long turns ran."),
    "anya2a_running_turns": ("gauge", "Turns that are running."),
    "anya2a_open_streams": ("gauge", "Streams that callers have open."),
    "process_cpu_seconds": ("counter", "User and system CPU time."),
    "process_resident_memory_bytes": ("gauge", "Resident memory."),
    "process_open_fds": ("gauge", "Open file descriptors."),
    "process_max_fds": ("gauge", "The limit on open file descriptors."),
    "process_start_time_seconds": ("gauge", "When the process started."),
}


class Counts:
    def __init__(self) -> None:
        #: By front and status.
        self.requests = defaultdict[tuple[str, int], int](int)
        #: By agent and outcome: how many fell in each bucket, and then their seconds.
        self._turns = defaultdict[tuple[str, str], list[float]](lambda: [0] * (len(_BOUNDS) + 2))

    def turn(self, agent: str, outcome: str, seconds: float) -> None:
        row = self._turns[agent, outcome]
        row[bisect_left(_BOUNDS, seconds)] += 1
        row[-1] += seconds

    def samples(self, running: int, streams: int, worker: int | None) -> Samples:
        from prometheus_client import PROCESS_COLLECTOR

        found: Samples = {("anya2a_running_turns", ()): running, ("anya2a_open_streams", ()): streams}
        for (front, status), count in self.requests.items():
            found["anya2a_requests_total", (("front", front), ("status", str(status)))] = count
        for (agent, outcome), (*buckets, seconds) in self._turns.items():
            labels = ("agent", agent), ("outcome", outcome)
            for bound, within in zip((*_BOUNDS, "+Inf"), accumulate(buckets), strict=True):
                found["anya2a_turn_duration_seconds_bucket", (*labels, ("le", str(bound)))] = within
            found["anya2a_turn_duration_seconds_sum", labels] = seconds
            found["anya2a_turn_duration_seconds_count", labels] = found["anya2a_turns_total", labels] = sum(buckets)
        for family in PROCESS_COLLECTOR.collect():
            for sample in family.samples:
                found[sample.name, () if worker is None else (("worker", str(worker)),)] = sample.value
        return found


def lasting(samples: Samples) -> Samples:
    """What still counts after its process has gone."""
    kept = ("anya2a_requests_", "anya2a_turns_", "anya2a_turn_duration_")
    return {key: value for key, value in samples.items() if key[0].startswith(kept)}


def total(*parts: Samples) -> Samples:
    added: Samples = defaultdict(float)
    for part in parts:
        for key, value in part.items():
            added[key] += value
    return added


def exposition(samples: Samples) -> bytes:
    from prometheus_client import Metric, generate_latest

    class Scrape:
        def collect(self) -> list[Metric]:
            families = [Metric(name, about, kind) for name, (kind, about) in _FAMILIES.items()]
            for family in families:
                for (name, labels), value in samples.items():
                    if name.startswith(family.name):
                        family.add_sample(name, dict(labels), value)
            return families

    return generate_latest(Scrape())
