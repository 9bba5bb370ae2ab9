"""The personas' model. It passes the message to its one tool, and then says the first line of its result."""

import asyncio
from contextlib import suppress

import msgspec
from aiohttp import web

from tests.faults.listener import Listener, frame


class Model(Listener):
    async def handle(self, request):
        asked = msgspec.json.decode(await request.read())
        last = asked["messages"][-1]
        if last["role"] == "tool":
            pieces, reason = [{"content": "The clerk said "}, {"content": last["content"].partition("\n")[0]}], "stop"
        else:
            arguments = msgspec.json.encode({"query": f"{last['content']}.b"}).decode()
            function = {"name": asked["tools"][0]["function"]["name"], "arguments": arguments}
            pieces = [{"tool_calls": [{"index": 0, "id": "call_1", "type": "function", "function": function}]}]
            reason = "tool_calls"
        stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        with suppress(ConnectionError):
            await stream.prepare(request)
            for piece in pieces:
                await stream.write(_chunk(piece, None))
                await asyncio.sleep(0.05)  # So that a fault can cut a response off.
            await stream.write(_chunk({}, reason) + b"data: [DONE]\n\n")
        return stream


def _chunk(delta, reason):
    choice = {"index": 0, "delta": delta, "finish_reason": reason}
    return frame({"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]})
