"""One function, served in one dialect alone, from a thread. It is what `anya2a.testing` runs on."""

import asyncio
import socket
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

import uvicorn
from msgspec.structs import replace
from starlette.types import ASGIApp, Receive, Scope, Send

from anya2a._backends.function.turn import Turn
from anya2a._http.responses import json_response, refusal
from anya2a._model.card import Interface, simple_card
from anya2a._model.errors import Declined, UsageError
from anya2a._model.interfaces import Traits
from anya2a._serve.server import GatewayServer
from anya2a._wire.bindings.table import dialect_named
from anya2a._wire.cards.writer import WELL_KNOWN, write_card
from anya2a._wiring.agents import function_source
from anya2a._wiring.backends import load_config
from anya2a._wiring.gateway import Gateway
from anya2a._wiring.served import Flags, Served

_DIALECTS = ("1.0", "1.0-rest", "0.3", "0.3-rest", "0.2", "0.1")


class SingleDialectServer:
    def __init__(self, function: Callable[[Turn], object], dialect: str, streaming: bool) -> None:
        self._dialect = dialect_named(dialect)
        if self._dialect.name not in _DIALECTS:
            raise UsageError(f"A scripted agent speaks one of: {', '.join(_DIALECTS)}.")
        self._function = function
        self._card = replace(simple_card("scripted", "Follows a script."), streaming=streaming)
        self._server: uvicorn.Server | None = None
        self._thread: threading.Thread | None = None
        self.url: str | None = None

    def start(self) -> None:
        ready: Future[str] = Future()
        self._thread = threading.Thread(target=self._run, args=(ready,), name="anya2a-scripted", daemon=True)
        self._thread.start()
        self.url = ready.result()

    def stop(self) -> None:
        if self._server and self._thread:
            self._server.should_exit = True
            self._thread.join()
        self.url = None

    def _run(self, ready: Future[str]) -> None:
        try:
            with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as listener:
                asyncio.run(self._serve(Path(folder) / "scripted.db", listener, ready))
        except Exception as error:
            if ready.done():
                raise
            ready.set_exception(error)

    async def _serve(self, db: Path, listener: socket.socket, ready: Future[str]) -> None:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # It stands in for remote agents, whose turns may overlap.
        agents, config = [function_source("scripted", self._function, Traits())], {"durability": "process", "drain": 0}
        gateway = Gateway(Served(Flags(db=db), load_config({"server": config}), functions=agents))
        self._server = GatewayServer(gateway, self._narrowed(gateway, url))
        async with gateway:
            ready.set_result(url)  # Connections wait in the listener's queue until it is served.
            await self._server.serve([listener])

    def _narrowed(self, gateway: Gateway, url: str) -> ASGIApp:
        """The gateway's routes for one version and one binding, under a card that offers nothing else."""
        binding, stated = self._dialect.binding, self._dialect.codec.version
        version = "0.3" if stated == "0.2" else stated
        card = write_card(replace(self._card, interfaces=(Interface(url, binding, version),)), version)
        card |= {"protocolVersion": "0.2.5"} if stated == "0.2" else {}
        card_path = WELL_KNOWN[stated in ("0.1", "0.2")]

        async def app(scope: Scope, receive: Receive, send: Send) -> None:
            path = scope["path"]
            if path == card_path:
                await json_response(card)(scope, receive, send)
            elif binding == "JSONRPC" and (path, scope["method"]) != ("/", "POST"):
                await refusal(Declined("missing", "There is no such route."))(scope, receive, send)
            else:
                path = f"/{version}{path}" if binding == "JSONRPC" else f"/{version}/rest{path}"
                await gateway({**scope, "path": path}, receive, send)

        return app
