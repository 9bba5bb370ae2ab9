"""The least that a relay with a log can do on anya2a's stack: uvicorn, aiohttp, msgspec and SQLite.

It stores a blocking send, asks the agent for a stream as anya2a does, stores the task that the events make, and returns
it. Each write is flushed, and those that are ready together share a commit. It validates nothing, and it cannot stream,
list, cancel or recover a task.
"""

import asyncio
import sqlite3
import sys
import threading
import time
from queue import SimpleQueue
from typing import Any

import aiohttp
from msgspec import json
from starlette.types import ASGIApp, Receive, Scope, Send

from benchmarks.programs.serving import serve

Batch = list[tuple[tuple[int, int, bytes], asyncio.Future[None]]]
_HEADERS = {"A2A-Version": "1.0", "Content-Type": "application/json"}


class Log:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._waiting: Batch = []
        self._busy = False
        self._batches = SimpleQueue[Batch]()
        threading.Thread(target=self._commit_each, daemon=True).start()

    def write(self, task: int, number: int, body: bytes) -> asyncio.Future[None]:
        self._waiting.append(((task, number, body), committed := self._loop.create_future()))
        if not self._busy:
            self._busy = True
            self._loop.call_soon(self._hand_over)
        return committed

    def _hand_over(self) -> None:
        self._busy = bool(self._waiting)
        if self._waiting:
            self._batches.put(self._waiting)
            self._waiting = []

    def _commit_each(self) -> None:
        db = sqlite3.connect("log.db")
        db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            "CREATE TABLE events (task INTEGER, number INTEGER, body BLOB, PRIMARY KEY (task, number))"
        )
        while batch := self._batches.get():
            with db:
                db.executemany("INSERT INTO events VALUES (?, ?, ?)", [row for row, _ in batch])
            self._loop.call_soon_threadsafe(self._committed, batch)

    def _committed(self, batch: Batch) -> None:
        for _, committed in batch:
            committed.set_result(None)
        self._loop.call_soon(self._hand_over)


class Relay:
    def __init__(self, upstream: str) -> None:
        self._upstream, self._log = upstream, Log()
        self._session = aiohttp.ClientSession(headers=_HEADERS, connector=aiohttp.TCPConnector(limit=0))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        call, task = json.decode((await receive())["body"]), time.time_ns()
        await self._log.write(task, 1, json.encode(call["params"]))
        result = {"task": await self._ask(call)}
        await self._log.write(task, 2, json.encode(result))
        body = json.encode({"jsonrpc": "2.0", "id": call["id"], "result": result})
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    async def _ask(self, call: dict[str, Any]) -> dict[str, Any]:
        task: dict[str, Any] = {"artifacts": []}
        request = json.encode({**call, "method": "SendStreamingMessage"})
        async with self._session.post(self._upstream, data=request) as response:
            stream = await response.read()
        for frame in stream.split(b"\n\n")[:-1]:
            [(kind, event)] = json.decode(frame.removeprefix(b"data:"))["result"].items()
            if kind == "artifactUpdate":
                task["artifacts"].append(event["artifact"])
            else:
                task |= event if kind == "task" else {"status": event["status"]}
        return task


async def make_app(_: str) -> ASGIApp:
    return Relay(sys.argv[1])


if __name__ == "__main__":
    serve(make_app, int(sys.argv[2]))
