"""Each limit is refused with its own status, and one caller's use of it leaves the others alone."""

import json
import socket
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import pytest

from tests.support.accounts import AUTH, configured, rpc, token_of
from tests.support.caller import Caller, bearer, fetch, open_url
from tests.support.configs import scripted
from tests.support.processes import eventually

LIMITS = {"body": 100_000, "nesting": 12, "streams": 2, "tasks": 3, "clientTimeout": 1, "requestsPerSecond": 1000}


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with configured(tmp_path_factory.mktemp("limits"), [scripted()], auth=AUTH, limits=LIMITS) as running:
        yield running
        assert "Traceback" not in running.output


def connected(gateway, data=b""):
    connection = socket.create_connection(("127.0.0.1", urlsplit(gateway.url).port), 30)
    connection.sendall(data)
    return connection


def head(owner, length):
    lines = [
        "POST / HTTP/1.1",
        "Host: localhost",
        f"Authorization: Bearer {token_of(owner)}",
        f"Content-Length: {length}",
    ]
    return "\r\n".join([*lines, "", ""]).encode()


@pytest.mark.parametrize("path", ["jsonrpc", "rest/message:send", "v1/chat/completions", "api/personas", "mcp"])
def test_a_large_body_is_refused_before_it_is_sent(gateway, path):
    headers = bearer(token_of("ann")) | {"Content-Length": "100001", "Content-Type": "application/json"}
    assert fetch(gateway.url + path, "POST", None, headers).status == 413


def test_deep_json_is_refused(gateway):
    deep = json.loads("[" * 12 + "]" * 12)
    assert "limit of 12" in rpc(gateway.url, "GetTask", deep, token_of("ann")).json["error"]["message"]
    response = fetch(f"{gateway.url}v1/chat/completions", "POST", {"model": deep}, bearer(token_of("ann")))
    assert response.status == 400 and "limit of 12" in response.json["error"]["message"]


def test_a_caller_over_its_rate_is_told_when_to_come_back(tmp_path):
    with configured(tmp_path, [scripted()], auth=AUTH, limits={"requestsPerSecond": 0.01}) as gateway:

        def twice(token):
            return [fetch(f"{gateway.url}api/agents", headers=bearer(token)) for _ in range(2)]

        first, second = twice(token_of("noisy"))
        assert (first.status, second.status) == (200, 429) and 1 < int(second.headers["Retry-After"]) <= 100
        assert [each.status for each in twice("not a token")] == [401, 429]
        assert twice(token_of("quiet"))[0].status == 200
        assert fetch(f"{gateway.url}healthz").status == 200


def test_running_tasks_are_limited_for_each_caller(gateway):
    caller = Caller(gateway.url, "1.0", token_of("busy"))
    tasks = [caller.send("hold", wait=False) for _ in range(3)]
    refused = fetch(*caller.request("send", caller.params(["hello"])))
    assert (refused.status, refused.headers["Retry-After"], caller.list()["totalSize"]) == (429, "1", 3)
    assert Caller(gateway.url, "1.0", token_of("other")).send("hello").text == "hello"
    caller.cancel(tasks[0].id)
    eventually(lambda: fetch(*caller.request("send", caller.params(["hello"]))).status == 200)


def test_open_streams_are_limited_for_each_caller(gateway):
    caller = Caller(gateway.url, "1.0", token_of("reader"))
    subscription = caller.request("subscribe", {"id": caller.send("hold", wait=False).id})

    def opens(stack):
        connection, response = open_url(*subscription)
        stack.enter_context(closing(connection))
        return response.status

    with ExitStack() as stack:
        assert [opens(stack) for _ in range(3)] == [200, 200, 429]
        chat = {"model": "scripted", "stream": True, "messages": [{"role": "user", "content": "hello"}]}
        assert fetch(f"{gateway.url}v1/chat/completions", "POST", chat, caller.headers).status == 429
        assert caller.list()["totalSize"] == 1
        assert Caller(gateway.url, "1.0", token_of("other")).send("hello", streaming=True).text == "hello"
    with ExitStack() as stack:
        eventually(lambda: opens(stack) == 200)


@pytest.mark.parametrize(
    "sent", [b"", b"POST / HTTP/1.1\r\nHost: local", head("slow", 500) + b"{"], ids=["nothing", "head", "body"]
)
def test_a_request_that_stalls_times_out(gateway, sent):
    with connected(gateway, sent) as connection:
        assert connection.makefile("rb").read().startswith(b"HTTP/1.1 408")


def test_endless_headers_are_refused(gateway):
    with connected(gateway, b"GET / HTTP/1.1\r\n") as connection, pytest.raises(OSError):
        for _ in range(10_000):
            connection.sendall(b"A: " + b"b" * 10_000 + b"\r\n")


def test_a_reader_that_stalls_is_cut_off_and_its_task_goes_on(gateway):
    caller = Caller(gateway.url, "1.0", token_of("stalled"))
    body = json.dumps(caller.request("stream", caller.params(["big 300"]))[2]).encode()
    with ExitStack() as stack:
        for _ in range(2):
            stack.enter_context(connected(gateway, head("stalled", len(body)) + body))
        eventually(lambda: caller.list(status="TASK_STATE_COMPLETED")["totalSize"] == 2, 60)
        # Both of its streams were taken by the connections that read nothing.
        eventually(lambda: fetch(*caller.request("stream", caller.params(["hello"]))).status == 200)


def test_a_slow_answer_is_not_a_slow_client(gateway):
    assert Caller(gateway.url, "1.0", token_of("patient")).send("count 2 1.5").text == "0 1 "
