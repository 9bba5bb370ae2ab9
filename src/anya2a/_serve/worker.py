"""One worker of `serve --workers N`. `workers` describes how it stands to its parent."""

import asyncio
import logging
import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from msgspec.structs import replace

from anya2a._cli.serve import announce, set_up_logs
from anya2a._config.environment import Environment
from anya2a._config.files import Config
from anya2a._model.errors import Error, UsageError
from anya2a._monitor.metrics import Samples
from anya2a._serve.process import run_server
from anya2a._serve.server import GatewayServer
from anya2a._wiring.served import Lineup

logger = logging.getLogger("anya2a.serve")

#: Seconds that a worker gets to hand over its turns once its parent has gone.
_ORPHAN_SECONDS = 3


class _Worker:
    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe
        self._number, self._flags, self._first_config, descriptor = pipe.recv()[1]
        self._listener = socket.socket(fileno=descriptor)
        self._listener.set_inheritable(False)
        self._server: GatewayServer | None = None
        self._scrapes: list[asyncio.Future[Samples]] = []
        self._reloading = asyncio.Lock()

    def run(self) -> None:
        threading.Thread(target=self._listen, name="anya2a-parent", daemon=True).start()
        set_up_logs(self._flags.json_logs)
        self._lineup = self._line_up(self._first_config, None)
        self._gateway = self._lineup.gateway()
        self._gateway._alone = False
        self._gateway._monitor.scrape = self._scrape
        self._server = GatewayServer(self._gateway, self._gateway)
        run_server(self._server, self._listener, self._report_for_duty, shared=True)

    def _line_up(self, config: Config, before: Lineup | None) -> Lineup:
        env = Environment(config.folder / ".env")
        checks = logging.getLogger("anya2a.checks")
        checks.setLevel(logging.ERROR)  # The parent has given these warnings.
        lineup = Lineup(self._flags, replace(config, env=env), before)
        checks.setLevel(logging.ERROR if self._number else logging.NOTSET)
        return lineup

    async def _report_for_duty(self) -> bool:
        self._loop = asyncio.get_running_loop()
        lines: list[str] = []
        await announce(self._gateway, self._listener, self._lineup, lines.append)
        self._tell("serving", "".join(lines))
        return True

    def _tell(self, kind: str, value: object = None) -> None:
        with suppress(OSError):  # The parent has died, which `_listen` is about to see.
            self._pipe.send((kind, value))

    def _listen(self) -> None:
        """In a thread, so that an agent that blocks the loop cannot keep an orphan alive."""
        with suppress(EOFError, OSError):
            while True:
                message = self._pipe.recv()
                if not self._loop.is_closed():
                    asyncio.run_coroutine_threadsafe(self._heed(*message), self._loop)
        if self._server:
            self._server.stop_now()
            time.sleep(_ORPHAN_SECONDS)
        os._exit(1)

    async def _heed(self, kind: str, value: Any) -> None:
        if kind == "report":
            self._tell("samples", await self._gateway._monitor.samples(self._number))
        elif kind == "totals":
            if not (scrape := self._scrapes.pop(0)).done():
                scrape.set_result(value)
        elif kind == "reload":
            await self._reload(value)

    async def _reload(self, config: Config) -> None:
        async with self._reloading:
            try:
                self._lineup = await asyncio.to_thread(self._line_up, config, self._lineup)
                await self._lineup.apply(self._gateway)
            except Exception:
                # It must not go on under the old owners. Its successor starts from the new config.
                logger.exception("Worker %d cannot take the new config, and stops", self._number)
                signal.raise_signal(signal.SIGTERM)

    async def _scrape(self) -> Samples:
        self._scrapes.append(asyncio.get_running_loop().create_future())
        self._tell("scrape")
        return await self._scrapes[-1]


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
            pipe.send(("failed", (UsageError if isinstance(error, UsageError) else Error)(str(error))))
        sys.exit(1)
