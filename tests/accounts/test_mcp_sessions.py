"""MCP clients that leave without ending their sessions."""

import asyncio
from contextlib import asynccontextmanager

import httpx2
import pytest

import anya2a
from anya2a._fronts.mcp import sessions
from tests.support.accounts import AUTH, SECRET, token_of
from tests.support.caller import bearer

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}


@asynccontextmanager
async def serving(tmp_path, auth, agents):
    server = {"auth": auth, "limits": {"requestsPerSecond": 1e6}}
    gateway = anya2a.create_app(agents, config={"server": server}, db=tmp_path / "db")
    headers = {"Accept": "application/json, text/event-stream", **bearer(token_of("ann"))}
    transport = httpx2.ASGITransport(gateway)
    async with gateway, httpx2.AsyncClient(transport=transport, base_url="http://localhost", headers=headers) as http:
        yield http


async def call(http, session, method="ping", **params):
    body = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
    return await http.post("/mcp", json=body, headers={"Mcp-Session-Id": session} if session else {})


async def opened(http):
    response = await call(http, None, "initialize", **HELLO)
    assert response.status_code == 200
    return response.headers["Mcp-Session-Id"]


async def statuses(http, *named):
    return [(await call(http, each)).status_code for each in named]


@pytest.mark.parametrize(("auth", "count"), [(None, 1000), (AUTH, 20)], ids=["open", "auth"])
async def test_clients_that_left_lock_no_one_out(tmp_path, monkeypatch, auth, count):
    if auth:  # The real number takes seconds, so it is tried once.
        monkeypatch.setattr(sessions, "_UNUSED_EACH", count)
    monkeypatch.setenv("JWT_SECRET", SECRET)
    async with serving(tmp_path, auth, {"echo": lambda turn: turn.text}) as http:
        left = [await opened(http) for _ in range(count)]
        assert await statuses(http, left[0]) == [200]
        assert await statuses(http, await opened(http), *left[:3]) == [200, 200, 404, 200]


async def test_a_session_in_use_stays_and_one_that_was_ended_takes_no_room(tmp_path, monkeypatch):
    monkeypatch.setattr(sessions, "_UNUSED_EACH", 2)
    began, released = asyncio.Event(), asyncio.Event()

    async def slow(turn):
        began.set()
        await released.wait()
        return "done at last"

    async with serving(tmp_path, None, {"slow": slow}) as http:
        busy, arguments = await opened(http), {"agent_id": "slow", "message": "hi"}
        calling = asyncio.create_task(call(http, busy, "tools/call", name="send_message", arguments=arguments))
        await asyncio.wait_for(began.wait(), 20)
        first, second, third = [await opened(http) for _ in range(3)]
        for ended in (third, *[None] * 3):
            await http.delete("/mcp", headers={"Mcp-Session-Id": ended or await opened(http)})
        assert await statuses(http, first, second, "made-up") == [404, 200, 404]
        released.set()
        assert "done at last" in (await calling).text
