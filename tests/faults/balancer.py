"""The callers' way to the replicas. As behind a load balancer, a request goes to any that passed its last check.

A replica that does not answer a check has its connections broken.
"""

import asyncio
import random

import aiohttp
import msgspec

#: Seconds for a check. It is well under a lease, so what a paused replica was sent is repeated while it has its turns.
_CHECK = 2
#: Seconds of silence after which a caller tries again. Any sooner, and repeats would swamp a replica that is only slow.
_SILENCE = 30


class Refusal(Exception):
    def __init__(self, code, message):
        super().__init__(code, message)
        self.code = code


class Broken(Exception):
    """The request may be made again."""


class Balancer:
    def __init__(self, urls):
        self._urls, self._up = urls, set(urls)
        self._sessions = {url: _session() for url in urls}

    async def __aenter__(self):
        self._checks = [asyncio.create_task(self._check(url)) for url in self._urls]
        return self

    async def __aexit__(self, *exc):
        for check in self._checks:
            check.cancel()
        await asyncio.wait(self._checks)
        for session in self._sessions.values():
            await session.close()

    async def call(self, agent, method, params, headers, replica=None):
        """Each result of a JSON-RPC call, after its SSE id if it has one."""
        url = random.choice(list(self._up) or self._urls) if replica is None else self._urls[replica]
        body = msgspec.json.encode({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        headers = {"Content-Type": "application/json", "A2A-Version": "1.0", **headers}
        session = self._sessions[url]
        try:
            async with session.post(f"{url}api/a2a/{agent}/jsonrpc", data=body, headers=headers) as response:
                if response.status == 503:
                    raise Broken
                if response.content_type != "text/event-stream":
                    yield None, _result(await response.read())
                    return
                cursor = None
                async for line in response.content:
                    if line.startswith(b"id: "):
                        cursor = int(line[4:])
                    elif line.startswith(b"data: ") and line.endswith(b"\n"):
                        yield cursor, _result(line[6:])
                        cursor = None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Broken from error

    async def _check(self, url):
        session = self._sessions[url]
        while True:
            try:
                async with asyncio.timeout(_CHECK), session.get(f"{url}healthz", raise_for_status=True):
                    self._up.add(url)
            except aiohttp.ClientError:
                self._up.discard(url)
            except TimeoutError:
                self._up.discard(url)
                # Closing the session would leave its readers waiting, and aiohttp has no public way to break them.
                for connection in list(session.connector._acquired):
                    if transport := getattr(connection, "transport", None):
                        transport.abort()
            await asyncio.sleep(0.25)


def _session():
    timeout = aiohttp.ClientTimeout(sock_connect=_CHECK, sock_read=_SILENCE)
    return aiohttp.ClientSession(timeout=timeout, connector=aiohttp.TCPConnector(limit=0))


def _result(body):
    reply = msgspec.json.decode(body)
    if error := reply.get("error"):
        raise Broken if error["code"] == -32603 else Refusal(error["code"], error["message"])
    return reply["result"]
