"""A loopback HTTP server in a thread of its own, for agents that a test scripts byte by byte."""

import asyncio
import json
import threading
from types import SimpleNamespace

from aiohttp import web


class Site:
    """`handler(request)` answers everything. `request.json` is its parsed body, and `seen` lists the requests."""

    def __init__(self, handler=None, port=0, ssl=None):
        self.handler = handler or self.handle
        self.seen, self.errors = [], []
        self.loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self._thread.start()
        self.port = self.run(self._start(port, ssl))
        self.url = f"{'https' if ssl else 'http'}://127.0.0.1:{self.port}/"

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result()

    async def _start(self, port, ssl):
        self._runner = web.ServerRunner(web.Server(self._serve, handler_cancellation=True), shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", port, ssl_context=ssl).start()
        return self._runner.addresses[0][1]

    async def _serve(self, raw):
        body = await raw.content.read()
        request = SimpleNamespace(raw=raw, method=raw.method, path=raw.path, headers=raw.headers, body=body)
        request.json = json.loads(body) if body[:1] == b"{" else None
        request.rpc = request.json and request.json.get("method")
        self.seen.append(request)
        try:
            reply = await self.handler(request)
        except (AssertionError, KeyError) as error:
            self.errors.append(error)
            raise
        if isinstance(reply, int):
            return web.Response(status=reply)
        return web.json_response(reply) if isinstance(reply, dict | list) else reply

    def calls(self, *methods):
        return [request for request in self.seen if request.rpc in methods]

    async def _stop(self):
        await self._runner.cleanup()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    def close(self):
        if not self.loop.is_closed():
            self.run(self._stop())
            self.loop.call_soon_threadsafe(self.loop.stop)
            self._thread.join()
            self.loop.close()

    def __enter__(self):
        return self

    def __exit__(self, *exc):
        self.close()
        assert not self.errors


async def open_stream(request):
    stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await stream.prepare(request.raw)
    return stream


def frame(document):
    return f"data: {json.dumps(document, ensure_ascii=False)}\n\n".encode()


async def stream_of(request, *pieces, cut=False):
    """Answer with JSON-RPC results as events, and bytes as they are. `cut` breaks the connection after them."""
    stream = await open_stream(request)
    for piece in pieces:
        await stream.write(piece if isinstance(piece, bytes) else frame(result(piece)))
    if cut:
        await asyncio.sleep(0.05)
        request.raw.transport.abort()
    return stream


def result(value):
    return {"jsonrpc": "2.0", "id": "1", "result": value}


def rpc_error(code, message="no"):
    return {"jsonrpc": "2.0", "id": "1", "error": {"code": code, "message": message}}
