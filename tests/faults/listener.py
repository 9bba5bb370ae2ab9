"""An HTTP server on the running loop. Unlike `support.site`, it keeps no request, so a long run stays cheap."""

import msgspec
from aiohttp import web

from tests.support.processes import free_port


class Listener:
    def __init__(self):
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}/"

    async def handle(self, request):
        raise NotImplementedError

    async def open(self):
        server = web.Server(self.handle, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port, backlog=2048).start()

    async def close(self):
        await self._runner.cleanup()

    def cut(self):
        """Break every connection."""
        for connection in self._runner.server.connections:
            if connection.transport:
                connection.transport.abort()


def json_reply(document):
    return web.Response(body=msgspec.json.encode(document), content_type="application/json")


def frame(document):
    return b"data: %b\n\n" % msgspec.json.encode(document)
