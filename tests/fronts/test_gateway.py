"""Routes, cards, versions and the rules that keep web pages out."""

import asyncio
import json
from contextlib import closing

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

import anya2a
from tests.agents.samples import echo
from tests.support.caller import Caller, Outcome, Refusal, fetch, open_url
from tests.support.configs import configure, scripted
from tests.support.hubs import ECHO, serving
from tests.support.processes import ROOT, Gateway, free_port, run_cli
from tests.support.shapes import DIALECTS
from tests.support.site import Site, result

CARD = ".well-known/agent-card.json"


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    providers = [
        {"type": "python", "name": "echo", "target": ECHO},
        scripted(),
        {"type": "python", "name": "kit", "target": f"{ROOT}/tests/agents/conformance.py:agent"},
        {"type": "a2a", "name": "down", "baseUrl": f"http://127.0.0.1:{free_port()}/secret-path"},
    ]
    server = {
        "default": "scripted",
        "heartbeat": 0.05,
        "allowedHosts": ["agents.test"],
        "allowedOrigins": ["https://app.test"],
    }
    with Gateway(configure(tmp_path_factory.mktemp("gateway"), *providers, **server)) as gateway:
        yield gateway


def rpc(url, method, params, headers=None, id=1):
    return fetch(url, "POST", {"jsonrpc": "2.0", "id": id, "method": method, "params": params}, headers).json


@pytest.mark.parametrize("base", ["", "api/a2a/scripted/", "api/a2a/scripted~default/"])
@pytest.mark.parametrize("route", ["", "jsonrpc", "jsonrpc/", "rpc", "1.0", "1.0/jsonrpc//"])
def test_every_route_to_an_agent(gateway, base, route):
    params = Caller("", "1.0").params(["hi"])
    for url in {gateway.url + base + route, (gateway.url + base + route).rstrip("/")}:
        assert rpc(url, "SendMessage", params)["result"]["task"]["artifacts"][0]["parts"] == [{"text": "hi"}]


@pytest.mark.parametrize("path", ["api/a2a/nobody/jsonrpc", f"api/a2a/{CARD}", "api/a2a/default/", "nothing"])
def test_unknown_addresses_are_not_found(gateway, path):
    assert fetch(gateway.url + path).status == 404


def test_one_card_serves_every_version_at_both_paths(gateway):
    base = gateway.base("echo")
    card = fetch(base + CARD).json
    assert card == fetch(base + ".well-known/agent.json").json == fetch(card["url"]).json
    assert (card["name"], card["description"], card["url"]) == ("echo", "Says it back.", f"{base}jsonrpc")
    assert [each["uri"] for each in card["capabilities"].pop("extensions")] == ["urn:anya2a:idempotency-key"]
    assert card["capabilities"] == {"streaming": True, "pushNotifications": True, "extendedAgentCard": True}
    assert [tuple(interface.values()) for interface in card["supportedInterfaces"]] == [
        (base + route, binding, version)
        for version in ("1.0", "0.3")
        for route, binding in (("jsonrpc", "JSONRPC"), ("rest", "HTTP+JSON"))
    ]


@pytest.mark.parametrize(
    ("version", "own_keys"),
    [
        ("1.0", {"supportedInterfaces"}),
        (
            "0.3",
            {
                "url",
                "protocolVersion",
                "preferredTransport",
                "additionalInterfaces",
                "supportsAuthenticatedExtendedCard",
            },
        ),
        ("0.1", {"url"}),
    ],
)
def test_a_versioned_route_speaks_that_version_alone(gateway, version, own_keys):
    base = f"{gateway.base('echo')}{version}/"
    card = fetch(base + CARD).json
    shared = {"name", "description", "version", "capabilities", "skills", "defaultInputModes", "defaultOutputModes"}
    assert set(card) - shared == own_keys
    assert (card.get("url") or card["supportedInterfaces"][0]["url"]) == f"{base}jsonrpc"
    assert Caller(base, version).send("hi").text == "hi"
    assert rpc(base, "message/send" if version != "0.3" else "tasks/send", {})["error"]["code"] == -32601


def test_cards_can_be_cached(gateway):
    first = fetch(gateway.url + CARD)
    again = fetch(gateway.url + CARD, headers={"If-None-Match": first.headers["ETag"]})
    assert (again.status, first.headers["Cache-Control"]) == (304, "max-age=60")
    assert first.headers["Last-Modified"] == again.headers["Last-Modified"] is not None


def test_an_agent_that_is_down_fails_its_tasks_plainly_and_stops_no_other(gateway):
    task = Caller(gateway.base("down"), "1.0").send("hi")
    assert (task.state, task.say) == ("failed", "The agent could not be reached.")
    assert "secret-path" in gateway.output
    assert "cannot be reached" in fetch(gateway.base("down") + CARD).json["description"]
    listed = {agent["id"]: agent for agent in fetch(f"{gateway.url}api/agents").json["agents"]}
    assert (listed["down/default"]["hasCard"], listed["echo/default"]["url"]) == (False, gateway.base("echo"))


def test_an_exception_in_an_agent_goes_to_the_log_only(gateway):
    task = Caller(gateway.url, "1.0").send("crash")
    assert task.state == "failed"
    assert "hunter2" not in task.say
    assert "hunter2" in gateway.output


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9"}, 200),
        ({"Host": "[::1]:9"}, 200),
        ({"Host": "Agents.Test:8443"}, 200),
        ({"Host": "evil.test"}, 403),
        ({"Host": "127.0.0.1.evil.test"}, 403),
        ({"Host": "localhost:1@evil.test"}, 403),
        ({"Host": "evil.test", "X-Forwarded-Host": "localhost"}, 403),
        ({"Origin": "https://app.test"}, 200),
        ({"Host": "localhost:9", "Origin": "http://localhost:9"}, 200),
        ({"Host": "localhost:9", "Origin": "http://localhost:10"}, 403),
        ({"Origin": "https://evil.test"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "[127.0.0.1]", "Origin": "https://other.test"}, 403),
    ],
)
def test_host_and_origin(gateway, headers, status):
    url, verb, body, _ = Caller(gateway.url, "0.3").request("send", Caller("", "0.3").params(["hi"]))
    assert fetch(url, verb, body, headers).status == fetch(gateway.url + CARD, headers=headers).status == status
    assert fetch(f"{gateway.url}healthz", headers=headers).status == 200
    assert fetch(f"{gateway.url}readyz/", headers=headers).status == 200


def test_an_allowed_origin_gets_cors_headers(gateway):
    asked = {"Origin": "https://app.test", "Access-Control-Request-Method": "POST"}
    assert fetch(gateway.url, "OPTIONS", headers=asked).headers["Access-Control-Allow-Origin"] == "https://app.test"


def test_cards_name_the_address_that_the_caller_used(gateway):
    headers = {"Host": "agents.test:81", "X-Forwarded-Proto": "https", "X-Forwarded-Host": "localhost"}
    assert fetch(gateway.url + CARD, headers=headers).json["url"] == "http://agents.test:81/jsonrpc"


def test_forwarded_headers_count_from_a_trusted_proxy(tmp_path):
    with Gateway(
        configure(tmp_path, scripted("echo", target=ECHO), trustedProxies=["127.0.0.0/8"], allowedHosts=["a.test"])
    ) as gateway:
        headers = {"X-Forwarded-Proto": "https", "X-Forwarded-Host": "a.test"}
        assert fetch(gateway.url + CARD, headers=headers).json["url"] == "https://a.test/jsonrpc"
        assert fetch(gateway.url + CARD, headers={"X-Forwarded-Host": "b.test"}).status == 403


def test_exposure_without_auth_needs_the_insecure_flag(tmp_path):
    refused = run_cli(tmp_path, "serve", ECHO, "--host", "0.0.0.0")
    assert (refused.returncode, "--insecure" in refused.stderr) == (2, True)
    configure(tmp_path, scripted("echo", target=ECHO), publicUrl="https://a.test/agents/")
    assert run_cli(tmp_path, "serve").returncode == 2
    with Gateway(tmp_path, "--insecure") as gateway:
        for headers in ({}, {"Host": "a.test", "Origin": "https://a.test"}):
            card = fetch(gateway.base("echo") + CARD, headers=headers).json
            assert card["url"] == "https://a.test/agents/api/a2a/echo/jsonrpc"


def test_idle_streams_get_heartbeats(gateway):
    caller = Caller(gateway.url, "1.0")
    connection, response = open_url(*caller.request("stream", caller.params(["hold"])))
    with closing(connection):
        beats = (line for line in response if line.startswith(b":"))
        assert [next(beats), next(beats)] == [b": keep-alive\n"] * 2


@pytest.mark.parametrize("dialect", DIALECTS)
def test_last_event_id_replays_exactly_what_came_after(gateway, dialect):
    caller = Caller(gateway.url, dialect)
    events = list(caller.stream("count 6"))
    for cut in range(1, len(events)):
        resumed = caller.subscribe(events[0]["id"], {"Last-Event-ID": str(events[cut - 1]["cursor"])})
        assert list(resumed) == events[cut:]
    for cursor, code in ((events[-1]["cursor"], -32004), (999, -32602), ("x", -32602)):
        with pytest.raises(Refusal) as refusal:
            list(caller.subscribe(events[0]["id"], {"Last-Event-ID": str(cursor)}))
        assert refusal.value.code == code


def test_1_0_subscribers_stay_through_a_question_and_see_the_same_events(gateway):
    caller = Caller(gateway.url, "1.0")
    task = caller.send("ask").id
    one, two = caller.subscribe(task), caller.subscribe(task)
    assert next(one) == next(two)
    caller.send("red", task=task)
    events = list(one)
    assert (events, Outcome(events).state) == (list(two), "completed")


def test_a_finished_or_misplaced_task_takes_no_message(gateway):
    caller = Caller(gateway.url, "1.0")
    done, asked = caller.send("hi").id, caller.send("ask").id
    for options, code in (({"task": done}, -32004), ({"task": asked, "context": "x"}, -32602), ({"task": "x"}, -32001)):
        with pytest.raises(Refusal) as refusal:
            caller.send("more", **options)
        assert refusal.value.code == code


def test_0_3_rest_goes_by_the_task_when_the_context_differs(gateway):
    caller = Caller(gateway.url, "0.3-rest")
    asked = caller.send("ask")
    assert caller.send("red", task=asked.id, context="made-up").context == asked.context


@pytest.mark.parametrize(("dialect", "media_type"), [("0.3", "text/event-stream"), ("1.0", "application/json")])
def test_a_refused_stream_is_answered_as_its_dialects_clients_expect(gateway, dialect, media_type):
    response = fetch(*Caller(gateway.url, dialect).request("subscribe", {"id": "nothing"}))
    assert (response.headers.get_content_type(), response.json["error"]["code"]) == (media_type, -32001)


def test_a_repeated_message_id_is_a_new_message(gateway):
    caller = Caller(gateway.url, "1.0")
    assert len({caller.send("hi", message_id="same").id for _ in range(2)}) == 2


@pytest.mark.parametrize(
    ("dialect", "kept"),
    [("1.0", (3, 0, 1)), ("1.0-rest", (3, 0, 1)), ("0.3", (3, 3, 1)), ("0.3-rest", (3, 3, 1)), ("0.1", (0, 0, 1))],
)
def test_history_length_means_what_the_dialect_means(gateway, dialect, kept):
    caller = Caller(gateway.url, dialect)
    task = caller.send("red", task=caller.send("ask").id).id
    tasks = [caller.get(task, **params) for params in ({}, {"historyLength": 0}, {"history_length": 1})]
    assert tuple(len(each.history) for each in tasks) == kept
    assert tasks[2].history[0]["parts"] == [("text", "red")]


def test_list_has_every_key_and_checks_its_arguments(gateway):
    caller = Caller(gateway.url, "1.0-rest")
    assert caller.list(contextId="none") == {"tasks": [], "nextPageToken": "", "pageSize": 50, "totalSize": 0}
    context = caller.send("hi").context
    assert "artifacts" not in caller.list(contextId=context)["tasks"][0]
    assert "artifacts" in caller.list(contextId=context, includeArtifacts=True)["tasks"][0]
    for params in ({"pageSize": 0}, {"pageSize": 101}, {"pageToken": "x"}, {"status": "x"}, {"historyLength": -1}):
        with pytest.raises(Refusal) as refusal:
            caller.list(**params)
        assert refusal.value.code == -32602


def test_an_unknown_version_is_refused(gateway):
    assert rpc(gateway.url, "GetTask", {"id": "x"}, {"A2A-Version": "99.0"})["error"]["code"] == -32009


def test_numbers_metadata_extensions_and_unknown_fields_pass_through(tmp_path):
    extension = "https://ext.test/v1"

    async def mirror(request):
        if request.method == "GET":
            capabilities = {"extensions": [{"uri": extension}]}
            return {"name": "M", "url": site.url, "protocolVersion": "0.3.0", "capabilities": capabilities}
        return result({"kind": "message", "messageId": "r", "role": "agent", "parts": [], "novel": 2})

    numbers = b"[1e400,0.1000000000000000055,1.10,123456789012345678901234567890]"
    message = {"messageId": "m", "role": "user", "parts": [{"kind": "text", "text": "hi"}], "novel": 1}
    forged = {"anya2a": {"unknown": {"0.3": {"taskId": "theirs", "task_id": "theirs"}}}}
    params = {"message": message, "metadata": {"n": "NUMBERS"}}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "message/send", "params": params}).encode()
    with Site(mirror) as site, Gateway(tmp_path, site.url) as gateway:
        asked = {"X-A2A-Extensions": f"{extension}, urn:other", "Authorization": "Bearer callers-own"}
        response = fetch(gateway.url, "POST", body.replace(b'"NUMBERS"', numbers), asked)
        sent = site.seen[-1]
        assert numbers in sent.body
        assert (sent.json["params"]["message"]["novel"], response.json["result"]["novel"]) == (1, 2)
        assert (sent.headers["X-A2A-Extensions"], response.headers["X-A2A-Extensions"]) == (
            asked["X-A2A-Extensions"],
            extension,
        )
        assert "Authorization" not in sent.headers

        message = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "hi"}], "metadata": forged}
        reply = rpc(gateway.url, "SendMessage", {"message": message})["result"]["message"]
        assert not {"taskId", "task_id"} & set(site.seen[-1].json["params"]["message"])
        assert ("novel" in reply, reply["metadata"]) == (False, {"anya2a": {"unknown": {"0.3": {"novel": 2}}}})


@pytest.mark.parametrize(
    ("message_id", "state", "text", "say"),
    [
        ("tck-complete-task-1", "completed", "", "Hello from TCK"),
        ("tck-message-response-1", "completed", "Direct message response", ""),
        ("tck-stream-artifact-chunked-1", "completed", "chunk-1 chunk-2", ""),
        ("tck-reject-task-1", "rejected", "", "rejected"),
        ("anything", "input-required", "", "Anything else?"),
    ],
)
def test_the_conformance_agent_plays_its_scripts(gateway, message_id, state, text, say):
    task = Caller(gateway.base("kit"), "1.0").send("go", message_id=message_id)
    assert (task.state, task.text, task.say) == (state, text, say)


@pytest.mark.process
async def test_the_app_can_be_mounted_in_another(tmp_path):
    gateway = anya2a.create_app({"echo": echo, "shout": "cmd:tr a-z A-Z"}, db=tmp_path / "log.db")
    app = Starlette(routes=[Mount("/agents", gateway)], lifespan=lambda app: gateway)
    async with serving(app) as url, anya2a.connect(f"{url}agents/api/a2a/shout") as agent:
        assert (await agent.ask("hi")).text == "HI"
        card = await asyncio.to_thread(fetch, f"{url}agents/api/a2a/echo/{CARD}")
        assert card.json["url"] == f"{url}agents/api/a2a/echo/jsonrpc"


def test_a_relayed_card_names_only_the_gateways_route_and_a_message_needs_no_kind(tmp_path):
    async def backend(request):
        if request.path == f"/a2a/two/{CARD}":
            return {"name": "Two", "url": f"{site.url}a2a/two/", "protocolVersion": "0.3.0", "capabilities": {}}
        assert (request.path, request.json["params"]["message"]["kind"]) == ("/a2a/two/", "message")
        return result({"role": "agent", "messageId": "r", "parts": [{"text": "ok"}]})

    with Site(backend) as site, Gateway(tmp_path, f"one={site.url}a2a/two") as gateway:
        card = fetch(gateway.base("one") + CARD).json
        urls = {card["url"], *(each["url"] for each in card["supportedInterfaces"] + card["additionalInterfaces"])}
        assert urls == {gateway.base("one") + route for route in ("jsonrpc", "rest")}
        message = {"role": "user", "messageId": "m1", "parts": [{"text": "hi"}]}
        reply = rpc(card["url"], "message/send", {"message": message})["result"]
        assert (reply["kind"], reply["parts"]) == ("message", [{"kind": "text", "text": "ok"}])
