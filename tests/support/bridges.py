"""The MCP bridge, as the official client sees it and as bare JSON-RPC on its pipes."""

import json
import re
import subprocess
from contextlib import asynccontextmanager

from mcp import Client, StdioServerParameters

from tests.support.processes import ANYA2A, Gateway, scratch_env

#: A transport, and whether the client opens with the handshake or with the stateless revision.
WAYS = [("stdio", "legacy"), ("stdio", "auto"), ("http", "legacy"), ("http", "auto")]


@asynccontextmanager
async def mcp_client(home, way=WAYS[0], **options):
    transport, mode = way
    if transport == "stdio":
        command = StdioServerParameters(command=ANYA2A[0], args=[*ANYA2A[1:], "mcp"], cwd=home, env=scratch_env(home))
        async with Client(command, mode=mode, **options) as client:
            yield client
    else:
        with Gateway(home) as gateway:
            async with Client(f"{gateway.url}mcp/", mode=mode, **options) as client:
                yield client
            assert "Traceback" not in gateway.output


async def text_from(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result
    return result.content[0].text


def value_in(text, name):
    """The value that a result tells the model to pass next."""
    return re.findall(rf'{name}="?([\w-]+)', text)[-1]


class Pipes:
    """A bridge process. Every line that it prints must be JSON-RPC."""

    def __init__(self, home, *arguments):
        pipe = subprocess.PIPE
        env = {**scratch_env(home), "PYTHONUNBUFFERED": ""}
        self.process = subprocess.Popen(
            [*ANYA2A, "mcp", *arguments], cwd=home, env=env, stdin=pipe, stdout=pipe, text=True
        )
        self._id = 0
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        self.result(self.request("initialize", hello))
        self.notify("notifications/initialized", {})

    def notify(self, method, params, **id):
        print(
            json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **id}),
            file=self.process.stdin,
            flush=True,
        )

    def request(self, method, params):
        self._id += 1
        self.notify(method, params, id=self._id)
        return self._id

    def start(self, tool, **arguments):
        return self.request("tools/call", {"name": tool, "arguments": arguments})

    def result(self, id):
        return next(message for message in map(json.loads, self.process.stdout) if message.get("id") == id)["result"]

    def call(self, tool, **arguments):
        return self.result(self.start(tool, **arguments))["content"][0]["text"]

    def __enter__(self):
        return self

    def __exit__(self, *exc):
        with self.process:
            self.process.kill()
