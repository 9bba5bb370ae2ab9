"""The parent of `serve --workers N`. It holds the port, keeps N workers running, and takes the signals.

Workers are fresh interpreters, since an agent's module may not survive a fork. Each has a socket to the parent,
for `(kind, value)` messages. The kernel closes that however the parent ends, and the worker then ends too.
"""

import logging
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing.connection import Pipe, wait
from typing import Any

from anya2a._cli.output.text import write
from anya2a._model.errors import Error
from anya2a._monitor.metrics import Samples, lasting, total
from anya2a._serve.reload import Hangups, reread
from anya2a._wiring.served import Lineup

logger = logging.getLogger("anya2a.serve")

_PROGRAM = "import sys; sys.path[:] = sys.argv[2:]; from anya2a._serve.worker import main; main(int(sys.argv[1]))"
#: The least time between two starts in one place, so that a worker that cannot start does not take a core.
_BETWEEN_STARTS = 1.0
#: A scrape waits this long for a busy worker, and then takes its last figures.
_REPORT_WAIT = 2.0
#: What a worker gets to stop in, beyond its drain.
_LAST_WORDS = 10.0


class _Worker:
    def __init__(self, number: int, lineup: Lineup, listener: socket.socket, environ: Mapping[str, str]) -> None:
        self.pipe, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(  # noqa: S603
                [sys.executable, "-P", "-c", _PROGRAM, str(theirs.fileno()), *sys.path],
                stdin=subprocess.DEVNULL,
                env=environ,
                pass_fds=(theirs.fileno(), listener.fileno()),
                start_new_session=True,  # A terminal's signals go to the parent alone.
            )
        self.started = time.monotonic()
        self.config = lineup.config
        self.announcement: str | None = None  # It has one once it is serving.
        self.samples: Samples = {}
        self.owes_report = False
        self.tell("start", (number, lineup.flags, lineup.config, listener.fileno()))

    def tell(self, kind: str, value: object = None) -> None:
        with suppress(OSError):  # It has died, which the parent is about to see.
            self.pipe.send((kind, value))


class Parent:
    def __init__(self, count: int, lineup: Lineup, listener: socket.socket, environ: Mapping[str, str]) -> None:
        """`environ` is without the variables of the `.env`, which each worker reads for itself."""
        self._lineup, self._listener, self._environ = lineup, listener, environ
        self._workers: dict[int, _Worker] = {}
        self._vacant = dict.fromkeys(range(count), 0.0)  # When each place may be filled.
        self._announced = self._stopping = False
        self._of_the_dead: Samples = {}
        self._scraping: list[_Worker] = []
        self._scrape_ends = 0.0

    def run(self) -> None:
        hangups = Hangups()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: setattr(self, "_stopping", True))
        try:
            while not (self._stopping or hangups.terminal_closed):
                if hangups.take() and (lineup := reread(self._lineup)):
                    self._lineup = lineup
                    logger.info("The config was reloaded.")
                self._staff()
                self._listen()
            self._stop()
        finally:
            for worker in self._workers.values():
                worker.process.kill()
                worker.process.wait()

    def _staff(self) -> None:
        for number in [number for number, due in self._vacant.items() if due <= time.monotonic()]:
            try:
                self._workers[number] = _Worker(number, self._lineup, self._listener, self._environ)
                del self._vacant[number]
            except OSError as error:
                self._vacant[number] = time.monotonic() + _BETWEEN_STARTS
                self._fault(Error(f"A worker cannot be started: {error.strerror}."))
        serving = [worker for worker in self._workers.values() if worker.announcement]
        for worker in serving:
            if worker.config is not self._lineup.config:
                worker.config = self._lineup.config
                worker.tell("reload", worker.config)
        if not self._announced and not self._vacant and len(serving) == len(self._workers):
            self._announced = True
            write(serving[0].announcement or "")

    def _stop(self) -> None:
        self._stopping = True
        self._listener.close()
        for worker in self._workers.values():
            worker.process.terminate()
        server = self._lineup.config.document.server
        give_up = time.monotonic() + server.drain_delay + server.drain + _LAST_WORDS
        while self._workers and time.monotonic() < give_up:
            self._listen()

    def _listen(self) -> None:
        readable = wait([worker.pipe for worker in self._workers.values() if not worker.pipe.closed], 0.2)
        for number, worker in list(self._workers.items()):
            if worker.pipe in readable:
                try:
                    self._heed(worker, *worker.pipe.recv())
                except (EOFError, OSError):
                    worker.pipe.close()
            elif worker.process.poll() is not None:
                self._bury(number)
        owed = any(worker.owes_report for worker in self._workers.values())
        if self._scraping and (not owed or time.monotonic() > self._scrape_ends):
            samples = total(self._of_the_dead, *(worker.samples for worker in self._workers.values()))
            while self._scraping:
                self._scraping.pop().tell("totals", samples)

    def _heed(self, worker: _Worker, kind: str, value: Any) -> None:
        if kind == "serving":
            worker.announcement = value
        elif kind == "failed":
            self._fault(value)
        elif kind == "samples":
            worker.samples, worker.owes_report = value, False
        elif kind == "scrape":
            if not self._scraping:
                self._scrape_ends = time.monotonic() + _REPORT_WAIT
            self._scraping.append(worker)
            for each in self._workers.values():
                if each.announcement and not each.owes_report:
                    each.owes_report = True
                    each.tell("report")

    def _bury(self, number: int) -> None:
        worker = self._workers.pop(number)
        worker.pipe.close()
        self._of_the_dead = total(self._of_the_dead, lasting(worker.samples))
        self._vacant[number] = worker.started + _BETWEEN_STARTS
        if not self._stopping:
            status = worker.process.returncode
            how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
            self._fault(Error(f"Worker {number} (process {worker.process.pid}) {how}."))

    def _fault(self, error: Error) -> None:
        """A gateway that has never served gives up."""
        if not self._announced:
            raise error
        logger.error("%s Another will be started.", error)
