"""A gateway's counts, for Prometheus.

Workers count into files in one folder, so any of them can give the totals, and those of a dead one never fall.
"""

import os
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import prometheus_client as prometheus

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
#: It names the workers' folder. `prometheus_client` reads it when it is imported.
FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
#: From a relayed echo to a coding agent's long job.
_BOUNDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 1800.0)
_OF_PROCESSES = ("cpu_seconds", "resident_memory_bytes", "open_fds", "max_fds", "start_time_seconds")


class Metrics:
    def __init__(self, worker: int | None = None) -> None:
        self._folder = None if worker is None else Path(os.environ[FOLDER_VARIABLE])
        if self._folder:
            (self._folder / f"{worker}.pid").write_text(str(os.getpid()))
        own = self._registry = prometheus.CollectorRegistry()
        requests = prometheus.Counter(
            "anya2a_requests", "Requests that were answered.", ["front", "status"], registry=own
        )
        by = ["agent", "outcome"]
        turns = prometheus.Counter("anya2a_turns", "Turns that ended.", by, registry=own)
        seconds = prometheus.Histogram(
            "anya2a_turn_duration_seconds", "How long turns ran.", by, buckets=_BOUNDS, registry=own
        )
        self._requests, self._turns, self._seconds = cache(requests.labels), cache(turns.labels), cache(seconds.labels)
        gauge = partial(prometheus.Gauge, registry=own, multiprocess_mode="livesum")
        self.running = gauge("anya2a_running_turns", "Turns that are running.")
        self.streams = gauge("anya2a_open_streams", "Streams that callers have open.")

    def request(self, front: str, status: int | str) -> None:
        self._requests(front, status).inc()

    def turn(self, agent: str, outcome: str, seconds: float) -> None:
        self._turns(agent, outcome).inc()
        self._seconds(agent, outcome).observe(seconds)

    def exposition(self) -> bytes:
        return prometheus.generate_latest(self)

    def collect(self) -> Iterator[prometheus.Metric]:
        from prometheus_client.multiprocess import MultiProcessCollector

        counts = MultiProcessCollector(None) if self._folder else self._registry  # type: ignore[no-untyped-call]
        for family in counts.collect():
            if family.name.startswith("anya2a_"):  # The folder also has those of any agent that uses the library.
                family.samples = [each for each in family.samples if not each.name.endswith("_created")]
                yield family
        pids = {file.stem: file.read_text() for file in self._folder.glob("*.pid")} if self._folder else {"": "self"}
        merged: dict[str, prometheus.Metric] = {}
        for worker, pid in pids.items():
            for family in prometheus.ProcessCollector(pid=partial(str, pid), registry=None).collect():
                family.samples[0].labels.update({"worker": worker} if worker else {})
                if merged.setdefault(family.name, family) is not family:
                    merged[family.name].samples += family.samples
        yield from (merged[name] for each in _OF_PROCESSES if (name := f"process_{each}") in merged)
