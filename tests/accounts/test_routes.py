"""Every route, as a stranger, a member, a non-member and an operator. A route that is not listed fails."""

import json
import time
import uuid
from contextlib import closing
from types import SimpleNamespace

import pytest

import anya2a
from anya2a._wire.bindings import jsonrpc, rest
from tests.support.accounts import AUTH, SECRET, configured, new_key, office, token_of
from tests.support.caller import Caller, bearer, fetch, open_url
from tests.support.configs import scripted
from tests.support.processes import eventually, free_port

#: In everything that the owner has stored or configured.
PRIVATE = "classified"
HOOK = {"url": f"http://127.0.0.1:{free_port()}/{PRIVATE}", "id": "hook"}
OPERATORS = {"operators": ["group:platform"]}
ISSUERS = {"jwt": [AUTH["jwt"], AUTH["jwt"] | {"issuer": "http://127.0.0.1:9"}]}
MCP = {"Accept": "application/json, text/event-stream"}

#: Routes that hold nothing of anyone's.
OPEN = {
    "/healthz": "/healthz",
    "/readyz": "/readyz",
    "/console": "/console",
    "/console/static/{name}": "/console/static/app.js",
    "/.well-known/oauth-protected-resource": "/.well-known/oauth-protected-resource",
    "/.well-known/oauth-protected-resource/{resource:path}": "/.well-known/oauth-protected-resource/mcp",
}

#: Routes that take no id.
LISTINGS = [
    "/api/agents",
    "/v1/models",
    "/metrics",
    "/api/audit",
    *(f"/console/api/{each}" for each in ("session", "agents", "overview", "accounts", "replicas")),
]


def own_routes(of):
    """The requests that try each route, given the ids of an agent, a persona, a task and an MCP session."""
    chat = {"messages": [{"role": "user", "content": "hello"}]}
    call = {"name": "get_task", "arguments": {"task_id": of.task}}
    task = f"/console/api/tasks/{of.task}"
    return {
        **{path: [("GET", path, None)] for path in LISTINGS},
        "/console/api/agents/{id}": [("GET", f"/console/api/agents/{name}", None) for name in (of.agent, of.persona)],
        "/console/api/conversations": [
            ("GET", f"/console/api/conversations?agent={name}", None) for name in ("open/default", of.agent)
        ],
        "/console/api/tasks": [
            *(("GET", f"/console/api/tasks?agent={name}", None) for name in ("", "open", of.agent)),
            *(("GET", f"/console/api/tasks?owner={name}", None) for name in ("ann", "*")),
            *(("GET", f"/console/api/tasks?find={text}", None) for text in (PRIVATE, of.task)),
        ],
        "/console/api/tasks/{id}": [("GET", task, None)],
        "/console/api/tasks/{id}/tree": [("GET", f"{task}/tree", None)],
        "/console/api/tasks/{id}/events/{number}": [("GET", f"{task}/events/1", None)],
        "/console/api/tasks/{id}/transcript": [("GET", f"{task}/transcript?follow=false", None)],
        "/console/api/tasks/{id}/cancel": [("POST", f"{task}/cancel", {})],
        "/console/api/tasks/{id}/retry": [("POST", f"{task}/retry", {})],
        "/api/tasks": [("GET", f"/api/tasks{query}", None) for query in ("", "?owner=ann", "?owner=*")],
        "/api/tasks/{id}": [(verb, f"/api/tasks/{of.task}", None) for verb in ("GET", "DELETE")],
        "/api/tasks/{id}/cancel": [("POST", f"/api/tasks/{of.task}/cancel", {})],
        "/api/personas": [
            ("GET", "/api/personas", None),
            ("POST", "/api/personas", {"name": "thief", "tools": [of.agent]}),
            ("POST", "/api/personas", {"name": "thief", "tools": [of.persona]}),
        ],
        "/api/personas/{id}": [
            (verb, f"/api/personas/{of.persona}", {"name": "stolen"} if verb[0] == "P" else None)
            for verb in ("GET", "PUT", "PATCH", "DELETE")
        ],
        "/v1/models/{name:path}": [("GET", f"/v1/models/{name}", None) for name in (of.agent, of.persona)],
        "/v1/chat/completions": [
            ("POST", "/v1/chat/completions", {**chat, "model": name}) for name in (of.agent, of.persona)
        ],
        "/mcp": [
            ("POST", "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}, of.session),
            ("GET", "/mcp", None, of.session),
            ("DELETE", "/mcp", None, of.session),
        ],
    }


def a2a_requests(base, task):
    """Every method of every dialect, taken from the tables that the gateway serves them from."""
    message = {"messageId": "m", "role": "user", "taskId": task, "parts": [{"text": "hello"}]}
    params = {"id": task, "taskId": task, "message": message, "pushNotificationConfig": HOOK, "url": HOOK["url"]}
    for version, codec in jsonrpc._CODECS.items():
        yield "GET", f"{base}{version}/.well-known/agent-card.json", None
        for method in codec.methods:
            # In 0.1, an unknown id names a new task, so the replies hold fresh ids.
            if not (method.startswith("tasks/send") and base.endswith("/open/")):
                body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
                yield "POST", f"{base}{version}/jsonrpc", body
    for path in ("", "jsonrpc", ".well-known/agent.json", "agent/authenticatedExtendedCard", "v1/card", "nothing"):
        yield "GET", base + path, None
    for _, template, verbs in rest._ROUTES:
        path = template.replace("(?:extendedAgentCard|card)", "card").replace("s/{id}", "s/" + task, 1)
        for verb in verbs:
            for prefix in ("rest", "rest/v1"):
                yield verb, base + prefix + path.format(taskId=task, id="hook"), params if verb == "POST" else None


def all_requests(of):
    yield from (request for requests in own_routes(of).values() for request in requests)
    for base in ("/", f"/api/a2a/{of.agent}/", f"/api/a2a/{of.persona}/", "/api/a2a/open/"):
        yield from a2a_requests(base, of.task)


def answer(gateway, token, verb, path, body, session=None):
    headers = bearer(token) | (MCP | {"Mcp-Session-Id": session} if session else {})
    connection, response = open_url(gateway.url.rstrip("/") + path, verb, body, headers)
    with closing(connection):
        return response.status, response.read().decode()


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    providers = [scripted("open"), scripted("anns", allow=["group:hr"], description=PRIVATE)]
    models = {"m": {"baseUrl": "http://127.0.0.1:9/v1", "name": "m"}}
    server = {"default": "anns", "webhookHosts": ["127.0.0.1"], "limits": {"requestsPerSecond": 1e6}}
    auth = AUTH | OPERATORS | ISSUERS
    with configured(tmp_path_factory.mktemp("routes"), providers, models, auth=auth, **server) as running:
        yield running
        assert "Traceback" not in running.output


@pytest.fixture(scope="module")
def keys(gateway):
    """Ann has things, and is in the group of an agent. So is Cy. Bo is in another, and Op is an operator."""
    groups = {"ann": "hr", "cy": "hr", "bo": "sales", "op": "platform"}
    return {name: new_key(gateway, name, "--group", group) for name, group in groups.items()}


@pytest.fixture(scope="module")
def real(gateway, keys):
    """The ids of what Ann has."""
    ann = bearer(keys["ann"])
    task = Caller(gateway.base("open"), "1.0", keys["ann"]).send(f"ask {PRIVATE}").id
    assert fetch(f"{gateway.base('open')}rest/tasks/{task}/pushNotificationConfigs", "POST", HOOK, ann).status == 200
    persona = fetch(f"{gateway.url}api/personas", "POST", {"name": PRIVATE}, ann).json["id"]
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    opened = fetch(
        f"{gateway.url}mcp", "POST", {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}, ann | MCP
    )
    return SimpleNamespace(agent="anns", persona=persona, task=task, session=opened.headers["Mcp-Session-Id"])


MADE_UP = SimpleNamespace(agent="nobodys", persona=str(uuid.uuid4()), task=str(uuid.uuid4()), session=uuid.uuid4().hex)


def test_every_route_is_walked(tmp_path):
    config = {"providers": [scripted()], "server": {"auth": {"apiKeys": True}}}
    app = anya2a.create_app(config=config, db=tmp_path / "db")
    assert {route.path for route in app.app.open_routes.routes} == OPEN.keys()
    assert {route.path for route in app.app.account_routes.routes} == own_routes(MADE_UP).keys()


def test_the_open_routes_tell_nothing(gateway, real):
    for path in OPEN.values():
        status, body = answer(gateway, None, "GET", path, None)
        assert status == 200 and not any(each in body for each in (PRIVATE, *vars(real).values()))


def revoked(gateway):
    key = new_key(gateway, "ann")
    assert office(gateway, "keys", "revoke", key).returncode == 0
    return key


def expired_key(gateway):
    key = new_key(gateway, "ann", "--expires", "0.01s")
    eventually(lambda: "expired" in office(gateway, "keys", "list").stdout)
    return key


BAD_TOKENS = {
    "no one": lambda _: None,
    "expired": lambda _: token_of("ann", exp=time.time() - 1),
    "expired key": expired_key,
    "revoked": revoked,
    "wrongly signed": lambda _: token_of("ann", SECRET.upper()),
    "unsigned": lambda _: token_of("ann", None, "none"),
    "wrong audience": lambda _: token_of("ann", aud="another"),
}


@pytest.mark.parametrize("kind", BAD_TOKENS)
def test_without_an_account_every_route_gives_one_answer(gateway, real, kind):
    token = BAD_TOKENS[kind](gateway)
    [(status, body)] = {answer(gateway, token, *request) for of in (real, MADE_UP) for request in all_requests(of)}
    assert status == 401 and PRIVATE not in body


@pytest.mark.parametrize("name", ["bo", "group:hr"])
def test_to_a_non_member_nothing_of_anothers_exists(gateway, real, keys, name):
    bo, statuses = keys.get(name) or token_of(name), set()
    for request, control in zip(all_requests(real), all_requests(MADE_UP), strict=True):
        status, body = answer(gateway, bo, *request)
        assert PRIVATE not in body, request
        echoed = [name for name in vars(real) if getattr(real, name) in json.dumps(request)]
        for name in echoed:
            body = body.replace(getattr(real, name), getattr(MADE_UP, name))
        if request != control:
            assert (status, body) == answer(gateway, bo, *control), request
        statuses.add(status)
    assert {200, 404} <= statuses

    # None of it took effect, and the same requests do reach Ann's things when she makes them.
    ann = keys["ann"]
    assert Caller(gateway.base("open"), "1.0", ann).get(real.task).state == "input-required"
    for path in (
        f"/api/personas/{real.persona}",
        f"/api/a2a/open/rest/tasks/{real.task}/pushNotificationConfigs",
        "/",
        "/console/api/tasks",
        f"/console/api/tasks/{real.task}/events/1",
    ):
        assert PRIVATE in answer(gateway, ann, "GET", path, None)[1]
    assert "Which one?" in answer(gateway, ann, *own_routes(real)["/mcp"][0])[1]


def test_a_member_has_the_agent_and_nothing_of_another_members(gateway, real, keys):
    assert Caller(gateway.base("anns"), "1.0", keys["cy"]).send("hello").state == "completed"
    assert PRIVATE in answer(gateway, keys["cy"], "GET", "/api/agents", None)[1]
    hers, made_up = (SimpleNamespace(**vars(each) | {"agent": "nobodys"}) for each in (real, MADE_UP))
    for request, control in zip(all_requests(hers), all_requests(made_up), strict=True):
        if request != control and "tasks/send" not in repr(request):  # In 0.1, an unknown id names a new task.
            status, body = answer(gateway, keys["cy"], *request)
            for name in ("persona", "task", "session"):
                body = body.replace(getattr(real, name), getattr(MADE_UP, name))
            assert (status, body) == answer(gateway, keys["cy"], *control), request


def operation(verb, path, body, *_):
    """What a request is to an operator: `cancel`, `read`, or something that it may not do to another's."""
    method = (body or {}).get("method", "") if "jsonrpc" in path else ""
    if "cancel" in (path + method).lower():
        return "cancel"
    gets = method in ("GetTask", "tasks/get") or (verb == "GET" and "tasks/" in path and "pushNot" not in path)
    return "read" if gets or "subscribe" in (path + method).lower() else "other"


def test_an_operator_reads_and_cancels_any_task_and_can_do_nothing_else_to_it(gateway, real, keys):
    op, anns = keys["op"], Caller(gateway.base("open"), "1.0", keys["ann"])
    reads = cancels = 0
    for request, control in zip(all_requests(real), all_requests(MADE_UP), strict=True):
        kind, reaches = operation(*request), "/api/a2a/open/" in request[1] or "/api/tasks/" in request[1]
        if reaches and kind == "cancel":
            task = anns.send("ask me").id
            answer(gateway, op, *json.loads(json.dumps(request).replace(real.task, task)))
            assert anns.get(task).state == "canceled", request
            cancels += 1
        elif reaches and kind == "read":
            if "subscribe" not in repr(request).lower():  # It would stay open.
                status, body = answer(gateway, op, *request)
                body = body.replace('"error":null', "")  # A node of a tree has that field.
                assert status == 200 and '"error"' not in body and (PRIVATE in body or real.task in body), request
                reads += 1
        elif request != control:
            status, body = answer(gateway, op, *request)
            for name in vars(real):
                body = body.replace(getattr(real, name), getattr(MADE_UP, name))
            expected = answer(gateway, op, *control)
            assert (status, body) == (expected[0], expected[1].replace(real.agent, MADE_UP.agent)), request
    assert (reads >= 6, cancels >= 6, anns.get(real.task).state) == (True, True, "input-required")
    for path in ("/api/tasks?owner=ann", "/api/tasks?owner=*", "/api/audit?account=ann&limit=1000"):
        assert real.task in answer(gateway, op, "GET", path, None)[1]
        assert answer(gateway, keys["cy"], "GET", path, None)[0] == 403
    assert [answer(gateway, key, "GET", "/metrics", None)[0] for key in (op, keys["bo"])] == [200, 404]


async def test_mcp_tools_show_an_owner_only_its_own(gateway, real, keys):
    import httpx2
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    async def results(owner, of):
        calls = [
            ("list_agents", {}),
            *(("get_agent_card", {"agent_id": name}) for name in (of.agent, of.persona)),
            ("get_task", {"task_id": of.task}),
        ]
        if owner == "bo":
            calls += [
                ("cancel_task", {"task_id": of.task}),
                ("send_message", {"agent_id": of.agent, "message": "hello"}),
                ("send_message", {"agent_id": "open", "message": "hello", "task_id": of.task}),
            ]
        async with (
            httpx2.AsyncClient(headers=bearer(keys[owner])) as http,
            Client(streamable_http_client(f"{gateway.url}mcp", http_client=http)) as client,
        ):
            texts = [(await client.call_tool(*call)).content[0].text for call in calls]
        for name, value in vars(of).items():
            texts = [text.replace(value, name) for text in texts]
        return texts

    assert await results("bo", real) == await results("bo", MADE_UP)
    assert not any(PRIVATE in text for text in await results("bo", real))
    assert [PRIVATE in text for text in await results("ann", real)] == [True, True, True, False]
