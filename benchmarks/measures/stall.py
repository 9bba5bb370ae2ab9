"""What a reader that never reads costs the gateway. It must be cut off, and its task must still finish whole."""

import json
import socket
import time
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from urllib.parse import urlsplit

import psutil
from aiohttp import ClientSession

from benchmarks import calls, load
from benchmarks.contenders import Server, agent, gateway
from benchmarks.programs.script import WrongReply, question
from benchmarks.results import MIB, SECONDS, Result
from benchmarks.rounds import Plan, columns, interleave

#: The reply is not scaled, since it has to be far more than the kernel's socket buffers hold.
CHUNKS, WIDTH = 5_000, 10_000
#: The default of `server.limits.clientTimeout`.
TIMEOUT = 30


def measure(plan: Plan) -> list[Result]:
    timeout = plan.sized(TIMEOUT)
    readers = {"reads": _read, "never reads": partial(_stall, patience=timeout + 60)}

    def sample(name: str) -> tuple[float, float]:
        with gateway(upstream, server={"limits": {"clientTimeout": timeout}}) as server:
            load.repeat(calls.stream, server.url, 1)
            before, began = server.child.memory(), time.perf_counter()
            text = question(CHUNKS, width=WIDTH)
            readers[name](server, text)
            seconds = time.perf_counter() - began
            server.child.settle()
            added = server.child.memory(peak=True) - before
            load.run(partial(_check_stored, url=server.url, text=text))
            return added, seconds

    with agent() as upstream:
        samplers = {name: partial(sample, name) for name in readers}
        memory, seconds = columns(interleave(samplers, plan.long_rounds, warm_up=False))
    title = f"The reader of a {CHUNKS * WIDTH / 1e6:g} MB reply"
    return [
        Result(f"{title}: peak memory added", MIB, memory),
        Result(f"{title}: time until it is done, or cut off with a limit of {timeout} s", SECONDS, seconds),
    ]


def _request(text: str) -> calls.Json:
    return calls.envelope("SendStreamingMessage", calls.saying(text))


def _read(server: Server, text: str) -> None:
    load.run(lambda session: calls.follow(session, server.url, _request(text), text))


def _stall(server: Server, text: str, patience: float) -> None:
    with closing(HTTPConnection(urlsplit(server.url).netloc)) as connection:
        headers = {"A2A-Version": "1.0", "Content-Type": "application/json"}
        connection.request("POST", "/", json.dumps(_request(text)), headers)
        connection.sock.settimeout(patience)
        connection.sock.recv(1, socket.MSG_PEEK)
        # The close waits behind the unread bytes, so it shows only among the gateway's own sockets.
        process, give_up = psutil.Process(server.child.pid), time.monotonic() + patience
        while connection.sock.getsockname() in [each.raddr for each in process.net_connections("tcp4")]:
            if time.monotonic() > give_up:
                raise WrongReply(f"a reader that never reads was still connected after {patience} s")
            time.sleep(0.2)


async def _check_stored(session: ClientSession, url: str, text: str) -> None:
    [newest] = (await calls.rpc(session, url, "ListTasks", {"pageSize": 1}))["tasks"]
    calls.check_task(text, await calls.rpc(session, url, "GetTask", {"id": newest["id"]}))
