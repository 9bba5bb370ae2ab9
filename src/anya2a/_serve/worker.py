"""One worker of `serve --workers N` or `serve --reload`. `supervisor` describes how it stands to its parent."""

import asyncio
import logging
import os
import shutil
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection

from msgspec.structs import replace

from anya2a._config.environment import Environment
from anya2a._config.files import Config
from anya2a._model.errors import Error, UsageError
from anya2a._monitor.logs import set_up_logs
from anya2a._monitor.metrics import FOLDER_VARIABLE
from anya2a._serve.process import address_of, announcement, run_server
from anya2a._serve.server import GatewayServer
from anya2a._wiring.gateway import Gateway
from anya2a._wiring.served import Served

logger = logging.getLogger("anya2a.serve")

#: Seconds that a worker gets to hand over its turns once its parent has gone.
_ORPHAN_SECONDS = 3


class _Worker:
    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe
        self._number, self._flags, self._first_config, descriptor = pipe.recv()
        self._is_alone = self._number is None
        self._listener = socket.socket(fileno=descriptor)
        self._listener.set_inheritable(False)
        self._server: GatewayServer | None = None
        self._reloading = asyncio.Lock()

    def run(self) -> None:
        threading.Thread(target=self._listen, name="anya2a-parent", daemon=True).start()
        set_up_logs(as_json=self._flags.json_logs)
        self._gateway = Gateway(self._served(self._first_config, None), self._number)
        self._server = GatewayServer(self._gateway, has_successor=self._is_alone)
        run_server(self._server, self._listener, self._when_ready, shared=not self._is_alone)

    def _served(self, config: Config, before: Served | None) -> Served:
        checks = logging.getLogger("anya2a.checks")
        checks.setLevel(logging.NOTSET if self._is_alone else logging.ERROR)  # A supervisor has given these warnings.
        served = Served(self._flags, replace(config, env=Environment(config.folder / ".env")), before)
        checks.setLevel(logging.ERROR if self._number else logging.NOTSET)
        return served

    async def _when_ready(self) -> bool:
        self._loop = asyncio.get_running_loop()
        self._background = (await self._gateway.lazy.open()).background
        assert self._server
        with suppress(OSError):  # The parent has died, which `_listen` is about to see.
            self._pipe.send(await announcement(self._gateway, address_of(self._listener, self._server.scheme)))
        return True

    def _listen(self) -> None:
        """In a thread, so that an agent that blocks the loop cannot keep an orphan alive."""
        with suppress(EOFError, OSError):
            while config := self._pipe.recv():
                if not self._loop.is_closed():
                    self._loop.call_soon_threadsafe(self._background.start, self._reload(config), "reload")
        if not self._is_alone:
            shutil.rmtree(os.environ[FOLDER_VARIABLE], ignore_errors=True)
        if self._server:
            self._server.stop_now()
            time.sleep(_ORPHAN_SECONDS)
        os._exit(1)

    async def _reload(self, config: Config) -> None:
        async with self._reloading:
            try:
                await self._gateway.reload(await asyncio.to_thread(self._served, config, self._gateway.served))
            except Exception:
                # It must not go on under the old owners. Its successor starts from the new config.
                logger.exception("Worker %d cannot take the new config, and stops", self._number)
                signal.raise_signal(signal.SIGTERM)


def main(descriptor: int) -> None:
    signal.signal(signal.SIGHUP, lambda *_: None)  # Reloads come from the parent.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    os.set_inheritable(descriptor, False)
    pipe = Connection(descriptor)
    Environment.export_first_file()
    try:
        _Worker(pipe).run()
    except Error as error:
        with suppress(OSError):
            pipe.send((UsageError if isinstance(error, UsageError) else Error)(str(error)))
        sys.exit(1)
