"""The parent of `serve --workers N`. It holds the port, keeps N workers running, and takes the signals.

Workers are fresh interpreters, since an agent's module may not survive a fork. Each has a socket to the parent, which
sends it each new config, and hears its announcement or its error. The kernel closes that socket however the parent
ends, and the worker then ends too.

uvicorn 0.58's supervisor cannot do this job. It runs only uvicorn's plain server, which has no drain; on SIGHUP it
restarts its workers, which fails their running turns; and its workers outlive a parent that is killed.
"""

import logging
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing.connection import Pipe, wait

from prometheus_client.multiprocess import mark_process_dead

from anya2a._config.files import Config
from anya2a._model.errors import Error
from anya2a._monitor.metrics import FOLDER_VARIABLE
from anya2a._serve.reload import Sighup, reread
from anya2a._wiring.served import Flags, Served

logger = logging.getLogger("anya2a.serve")

_PROGRAM = "import sys; sys.path[:] = sys.argv[2:]; from anya2a._serve.worker import main; main(int(sys.argv[1]))"
#: The least time between two starts in one place, so that a worker that cannot start does not take a core.
_BETWEEN_STARTS = 1.0
#: Seconds that a worker gets beyond its drain, to store outcomes and close the log.
_TIME_TO_EXIT = 10.0


def seconds_to_stop(config: Config) -> float:
    return config.document.server.drain_delay + config.document.server.drain + _TIME_TO_EXIT


class WorkerProcess:
    def __init__(
        self, number: int | None, flags: Flags, config: Config, listener: socket.socket, environ: Mapping[str, str]
    ) -> None:
        """The one worker of `serve --reload` has no number."""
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
        self.config = config
        self.announcement: str | None = None  # It has one once it is serving.
        self.tell((number, flags, config, listener.fileno()))

    @property
    def ending(self) -> str:
        status = self.process.returncode
        return f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"

    def tell(self, message: object) -> None:
        with suppress(OSError):  # It has died, which the parent is about to see.
            self.pipe.send(message)


class Supervisor:
    def __init__(self, count: int, served: Served, listener: socket.socket, environ: Mapping[str, str]) -> None:
        """`environ` is without the variables of the `.env`, which each worker reads for itself."""
        self._served, self._listener = served, listener
        self._metrics = tempfile.TemporaryDirectory(prefix="anya2a-metrics-")
        self._environ = {**environ, FOLDER_VARIABLE: self._metrics.name}
        self._workers: dict[int, WorkerProcess] = {}
        self._vacant = dict.fromkeys(range(count), 0.0)  # When each place may be filled.
        self._announced = self._stopping = False

    def run(self) -> None:
        sighup = Sighup()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: setattr(self, "_stopping", True))
        try:
            while not (self._stopping or sighup.terminal_closed):
                if sighup.take() and (served := reread(self._served)):
                    self._served = served
                    logger.info("The config was reloaded.")
                self._start_and_reload()
                self._listen()
            self._stop()
        finally:
            for worker in self._workers.values():
                worker.process.kill()
                worker.process.wait()
            self._metrics.cleanup()

    def _start_and_reload(self) -> None:
        for number in [number for number, due in self._vacant.items() if due <= time.monotonic()]:
            flags, config = self._served.flags, self._served.config
            try:
                self._workers[number] = WorkerProcess(number, flags, config, self._listener, self._environ)
                del self._vacant[number]
            except OSError as error:
                self._vacant[number] = time.monotonic() + _BETWEEN_STARTS
                self._fault(Error(f"A worker cannot be started: {error.strerror}."))
        serving = [worker for worker in self._workers.values() if worker.announcement]
        for worker in serving:
            if worker.config is not self._served.config:
                worker.config = self._served.config
                worker.tell(worker.config)
        if not self._announced and not self._vacant and len(serving) == len(self._workers):
            self._announced = True
            print(serving[0].announcement, end="", flush=True)

    def _stop(self) -> None:
        self._stopping = True
        self._listener.close()
        for worker in self._workers.values():
            worker.process.terminate()
        give_up = time.monotonic() + seconds_to_stop(self._served.config)
        while self._workers and time.monotonic() < give_up:
            self._listen()

    def _listen(self) -> None:
        readable = wait([worker.pipe for worker in self._workers.values() if not worker.pipe.closed], 0.2)
        for number, worker in list(self._workers.items()):
            if worker.pipe in readable:
                try:
                    if isinstance(message := worker.pipe.recv(), Error):
                        self._fault(message)
                    else:
                        worker.announcement = message
                except (EOFError, OSError):
                    worker.pipe.close()
            elif worker.process.poll() is not None:
                self._note_exit(number)

    def _note_exit(self, number: int) -> None:
        worker = self._workers.pop(number)
        worker.pipe.close()
        mark_process_dead(worker.process.pid, self._metrics.name)  # type: ignore[no-untyped-call]
        self._vacant[number] = worker.started + _BETWEEN_STARTS
        if not self._stopping:
            self._fault(Error(f"Worker {number} (process {worker.process.pid}) {worker.ending}."))

    def _fault(self, error: Error) -> None:
        """A gateway that has never served gives up."""
        if not self._announced:
            raise error
        logger.error("%s Another will be started.", error)
