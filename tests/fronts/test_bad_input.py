"""Bad callers, bad agents and a full disk. The gateway answers each properly, and stays up."""

import json
import resource
import sys

import pytest
from aiohttp import web

from tests.support.caller import Caller, Outcome, Refusal, fetch
from tests.support.hubs import ECHO, SCRIPTED
from tests.support.processes import Gateway, eventually
from tests.support.shapes import DIALECTS, SETTLED
from tests.support.site import Site, frame, open_stream, result, stream_of

MIB = 1024 * 1024


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("bad"), ECHO) as gateway:
        yield gateway
        assert Caller(gateway.url, "1.0").send("still up").text == "still up"
        assert "Traceback" not in gateway.output


def refusal_of(caller, body, headers=None):
    url, verb, _, own = caller.request("send", {})
    response = fetch(url, verb, body, {**own, **(headers or {})})
    return caller.shapes.read_error(response.json)[0], response.status


def nested(depth):
    return json.loads('{"a":' * depth + "1" + "}" * depth)


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"", -32700),
        (b'{"jsonrpc":', -32700),
        (b'{"a":"\xff"}', -32700),
        (b'{"a":NaN}', -32700),
        (b"1" * 10_000, -32700),
        (b"[" * 1_000_000, -32600),
        (b"[]", -32600),
        (b'"text"', -32600),
        ({"jsonrpc": "1.0", "id": 1, "method": "tasks/get"}, -32600),
        ({"jsonrpc": "2.0", "id": 1}, -32600),
        ({"jsonrpc": "2.0", "id": {}, "method": "tasks/get"}, -32600),
        ({"jsonrpc": "2.0", "method": {"a": 1}}, -32600),
        ({"jsonrpc": "2.0", "id": 1, "method": "nothing"}, -32601),
        ({"jsonrpc": "2.0", "id": 1, "method": "tasks/get"}, -32602),
        ({"jsonrpc": "2.0", "id": 1, "method": "tasks/get", "params": ["x"]}, -32602),
        ({"jsonrpc": "2.0", "id": 1, "method": "tasks/get", "params": {"id": 5}}, -32602),
        ({"jsonrpc": "2.0", "id": 1, "method": "tasks/get", "params": {"id": "x" * 2000}}, -32602),
        ({"jsonrpc": "2.0", "id": 1, "method": "tasks/get", "params": {"id": "' OR 1=1 --"}}, -32001),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_bad_envelope(gateway, body, code):
    assert refusal_of(Caller(gateway.url, "0.3"), body) == (code, 200)


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    "change",
    [
        {"parts": []},
        {"parts": "hi"},
        {"parts": ["hi"]},
        {"parts": [{}]},
        {"parts": [{"text": 5}]},
        {"parts": [{"kind": "video", "type": "video", "video": "x"}]},
        {"parts": [{"file": {"name": "empty"}}]},
        {"parts": [{"raw": "not base64!"}]},
        {"role": "king"},
        {"role": ["user"]},
        {"role": None},
        {"metadata": []},
        {"contextId": 5},
        {"extensions": [1]},
    ],
    ids=str,
)
def test_a_message_of_the_wrong_shape(gateway, dialect, change):
    caller = Caller(gateway.url, dialect)
    params = caller.params(["hi"])
    params["message"] |= {caller.shapes.parts_key if key == "parts" else key: value for key, value in change.items()}
    assert refusal_of(caller, caller.request("send", params)[2])[0] == -32602


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_limits_on_size_and_nesting(gateway, dialect):
    caller = Caller(gateway.url, dialect)
    assert refusal_of(caller, b"{", {"Content-Type": "text/plain"})[0] == -32005
    assert refusal_of(caller, b"{")[0] == -32700
    assert refusal_of(caller, b"", {"Content-Length": str(32 * MIB + 1)}) == (-32600, 413)
    assert refusal_of(caller, iter([b" " * MIB] * 33)) == (-32600, 413)
    assert refusal_of(caller, caller.request("send", caller.params([("data", nested(100))]))[2])[0] == -32600
    assert caller.send(("data", nested(90))).parts == [("data", nested(90))]


def test_a_20_mb_file_crosses_two_gateways(gateway, tmp_path):
    file = ("bytes", bytes(range(250)) * 80_000, "big.bin", "application/octet-stream")
    with Gateway(tmp_path, gateway.url) as outer:
        assert Caller(outer.url, "0.3").send(file).parts == [file]


def test_a_byte_order_mark_is_ignored(gateway):
    caller = Caller(gateway.url, "1.0-rest")
    url, verb, body, headers = caller.request("send", caller.params(["hi"]))
    assert fetch(url, verb, json.dumps(body).encode("utf-8-sig"), headers).status == 200


TASK = {"kind": "task", "id": "t", "contextId": "c", "status": {"state": "working"}}
CHUNK = {"kind": "artifact-update", "append": True, "artifact": {"artifactId": "a", "parts": [{"text": "x" * 1000}]}}


async def misbehave(request):
    if request.method == "GET":
        return {"name": "Bad", "url": "/", "protocolVersion": "0.3.0", "capabilities": {"streaming": True}}
    if request.rpc != "message/stream":
        return 404
    how = request.json["params"]["message"]["parts"][0]["text"]
    if how.startswith("endless"):
        stream = await open_stream(request) if how != "endless json" else web.StreamResponse()
        await stream.prepare(request.raw)
        await stream.write(frame(result(TASK)) if how == "endless events" else b"data: ")
        while True:
            await stream.write((frame(result(CHUNK)) if how == "endless events" else b"x" * 1000) * 64)
    if how == "not http":
        request.raw.transport.write(b"\x00\x01 hello\r\n\r\n")
    return {
        "html": lambda: web.Response(text="<html>", content_type="text/html"),
        "empty": lambda: web.Response(),
        "wrong shape": lambda: result({"hello": "world"}),
        "wrong types": lambda: result({**TASK, "artifacts": 5}),
        "too deep": lambda: web.Response(body=b"[" * 100_000, content_type="application/json"),
        "no id": lambda: result({"kind": "task", "status": {"state": "working"}}),
        "not http": lambda: 200,
    }.get(how, lambda: None)() or await stream_of(request, TASK, b"data: {broken\n\n")


@pytest.fixture(scope="module")
def relay(tmp_path_factory):
    home = tmp_path_factory.mktemp("relay")
    with Site(misbehave) as site:
        providers = [
            {"type": "a2a", "name": "bad", "baseUrl": site.url, "maxReply": 2 * MIB},
            {"type": "python", "name": "function", "target": SCRIPTED, "maxReply": 2 * MIB},
            {"type": "command", "name": "yes", "command": ["yes"]},
        ]
        (home / "agents.json").write_text(json.dumps({"providers": providers}))
        with Gateway(home) as gateway:
            yield gateway
            assert "Traceback" not in gateway.output


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize(
    ("agent", "how"),
    [
        *(("bad", how) for how in ("html", "empty", "wrong shape", "wrong types", "too deep", "no id", "not http")),
        *(("bad", how) for how in ("broken frame", "endless line", "endless events", "endless json")),
        ("function", "endless"),
    ],
)
def test_a_garbage_or_endless_reply_is_an_error_and_a_failed_task(relay, agent, how, streaming):
    caller = Caller(relay.base(agent), "1.0")
    with pytest.raises(Refusal) as refusal:
        caller.send(how, streaming=streaming)
    assert refusal.value.code == -32006
    assert "127.0.0.1" not in refusal.value.message
    assert caller.list(pageSize=1)["tasks"][0]["status"]["state"] == "TASK_STATE_FAILED"


def test_an_endless_command_meets_the_default_limit(relay):
    with pytest.raises(Refusal) as refusal:
        Caller(relay.base("yes"), "1.0").send("go")
    assert refusal.value.code == -32006
    assert "134,217,728 bytes" in relay.output


@pytest.mark.skipif(sys.platform != "linux", reason="it limits another process's file size, which needs prlimit")
def test_a_full_disk_refuses_new_work_and_loses_nothing(tmp_path):
    with Gateway(tmp_path, SCRIPTED) as gateway:
        caller = Caller(gateway.url, "1.0")
        kept = caller.send("kept").id
        events = caller.stream(f"hold {tmp_path / 'gate'}")
        held = Outcome([next(events) for _ in range(3)])
        size = gateway.db.with_name("gateway.db-wal").stat().st_size
        resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

        with pytest.raises(Refusal, match="disk is full") as refusal:
            caller.send("no room")
        assert refusal.value.code == -32603
        (tmp_path / "gate").touch()
        with pytest.raises(Refusal, match="disk is full"):
            list(events)
        assert (caller.get(kept).text, caller.get(held.id).text) == ("kept", "first ")

        resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        eventually(lambda: caller.get(held.id).state in SETTLED)
        assert (caller.get(held.id).state, caller.get(held.id).text) == ("completed", "first second")
        assert caller.send("room again").text == "room again"
