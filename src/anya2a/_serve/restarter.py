"""The parent of `serve --reload`. It holds the port, and replaces its one worker when a file changes.

The old worker stops accepting before it drains, and has ended before the new one starts. Meanwhile, and while the code
or the config is broken, callers wait in the port's backlog. The parent imports none of the user's code.
"""

import importlib.util
import logging
import os
import signal
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from subprocess import TimeoutExpired

from anya2a._backends.function.agent import PythonProvider
from anya2a._config.files import CONFIG_NAMES, Config
from anya2a._model.errors import Error, UsageError
from anya2a._serve.reload import Sighup
from anya2a._serve.supervisor import WorkerProcess, seconds_to_stop
from anya2a._serve.tls import tls_files
from anya2a._serve.watch import Watch
from anya2a._wiring.backends import load_config
from anya2a._wiring.served import Flags
from anya2a._wiring.words import provider_for

logger = logging.getLogger("anya2a.serve")

#: Seconds between looks at the worker, the signals and the files.
_TICK = 0.2


class Restarter:
    def __init__(self, flags: Flags, config: Config, listener: socket.socket, environ: Mapping[str, str]) -> None:
        """`environ` is without the variables of the `.env`, which each worker reads for itself."""
        self._flags, self._config, self._listener, self._environ = flags, config, listener, environ
        self._watch = Watch(*_watched(flags, config))
        self._worker: WorkerProcess | None = None
        self._announced: str | None = None
        self._stopping = False

    def run(self) -> None:
        sighup = Sighup()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: setattr(self, "_stopping", True))
        try:
            self._start()
            while not (self._stopping or sighup.terminal_closed):
                if (changed := self._watch.changes()) or sighup.take():
                    self._restart(changed)
                self._listen()
        finally:
            self._listener.close()
            self._stop()

    def _restart(self, changed: list[str]) -> None:
        logger.info("Restarting, after %s.", f"a change to {os.path.relpath(changed[0])}" if changed else "SIGHUP")
        self._stop()
        # Python takes a cached module for current if the source has the same size and the same second.
        for path in {*changed, *self._watch.changes()}:
            with suppress(OSError):
                os.remove(importlib.util.cache_from_source(path))
        try:
            self._config = load_config(self._flags.config)
        except Error as error:
            _report(error)
            return
        self._watch.cover(*_watched(self._flags, self._config))
        if not self._stopping:
            self._start()

    def _start(self) -> None:
        try:
            self._worker = WorkerProcess(None, self._flags, self._config, self._listener, self._environ)
        except OSError as error:
            _report(Error(f"The gateway cannot be started: {error.strerror}."))

    def _stop(self) -> None:
        if worker := self._worker:
            worker.process.terminate()
            with suppress(TimeoutExpired):
                worker.process.wait(seconds_to_stop(worker.config))
            worker.process.kill()
            worker.process.wait()
            worker.pipe.close()
            self._worker = None

    def _listen(self) -> None:
        if (worker := self._worker) is None:
            time.sleep(_TICK)
        elif worker.pipe.poll(_TICK):
            try:
                message = worker.pipe.recv()
            except (EOFError, OSError):
                self._note_exit(worker)
            else:
                self._note(worker, message)
        elif worker.process.poll() is not None:  # A process that it forked may have kept the pipe open.
            self._note_exit(worker)

    def _note(self, worker: WorkerProcess, message: str | Error) -> None:
        if isinstance(message, Error):
            _report(message)
            self._stop()
            return
        if self._announced != message:
            print(message, end="", flush=True)
        if self._announced:
            logger.info("The gateway was restarted.")
        self._announced = worker.announcement = message

    def _note_exit(self, worker: WorkerProcess) -> None:
        with suppress(TimeoutExpired):
            worker.process.wait(1)  # Its pipe closes just before it ends, and a signal now would hide its status.
        self._stop()
        if worker.announcement:
            logger.error("The gateway %s. Another will be started.", worker.ending)
            self._start()
        else:
            _report(Error(f"The gateway {worker.ending} before it could serve."))


def _report(error: Error) -> None:
    logger.error("%s. Waiting for a change.", " ".join(str(error).split()).rstrip("."))


def _watched(flags: Flags, config: Config) -> tuple[set[Path], set[Path]]:
    configs = [config.path] if config.path else [config.folder / name for name in CONFIG_NAMES]
    return {*configs, config.folder / ".env", *tls_files(config)}, {*_source_folders(flags, config)}


def _source_folders(flags: Flags, config: Config) -> Iterator[Path]:
    """The folders that the served functions are imported from."""
    folder = config.folder if flags.what is None else Path.cwd()
    for provider in config.document.providers if flags.what is None else map(provider_for, flags.what):
        if isinstance(provider, PythonProvider):
            yield folder
            with suppress(UsageError):  # The worker reports a variable that is not set.
                source = (provider if flags.what else config.expanded(provider)).target.rpartition(":")[0]
                if source.endswith(".py"):
                    yield (folder / source).resolve().parent
