"""A provider is told who is calling, by headers or by a token exchange."""

import json
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl

import jwt
import pytest
from aiohttp import web

from tests.support.accounts import AUTH, token_of
from tests.support.caller import bearer, fetch, open_url
from tests.support.configs import configure, remote
from tests.support.deployments import Deployed, function, holding, settled
from tests.support.fronts import FRONTS
from tests.support.processes import eventually
from tests.support.site import Site
from tests.support.standin import StandIn

ISSUER = "https://login.example"
NEEDS_JWT = "needs a JWT"


class Exchanger(Site):
    """Its tokens are the subject's name and the id of the subject's token."""

    async def handle(self, request):
        form = dict(parse_qsl(request.body.decode()))
        assert request.headers["Authorization"].startswith("Basic ") and form["audience"] == "agent"
        if form["grant_type"] == "client_credentials":
            return {"access_token": "the-gateways-own"}
        assert form["grant_type"] == "urn:ietf:params:oauth:grant-type:token-exchange"
        assert form["subject_token_type"] == "urn:ietf:params:oauth:token-type:access_token"
        subject = form["subject_token"]
        claims = jwt.decode(subject, options={"verify_signature": False})
        assert claims["exp"] > time.time() - 1
        if claims["sub"] == "barred":
            return web.json_response({"error": "invalid_grant", "error_description": f"Not {subject}"}, status=400)
        return {"access_token": subject if claims["sub"] == "echoed" else f"{claims['sub']}/{claims['jti']}"}


def token(owner, **claims):
    return token_of(owner, iss=ISSUER, **{"jti": uuid.uuid4().hex, **claims})


def shown(agent, text, header="Authorization"):
    """The header of each message that held the text."""
    return [each.headers.get(header) for each in agent.seen if text.encode() in each.body]


@pytest.fixture(scope="module")
def exchanger():
    with Exchanger() as site:
        yield site


@pytest.fixture(scope="module")
def agents():
    with StandIn("1.0") as told, StandIn("1.0") as acts, StandIn("1.0", streaming=False) as polled:
        yield {"told": told, "acts": acts, "polled": polled}


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, exchanger, agents):
    exchange = {"scheme": "token-exchange", "tokenUrl": exchanger.url, "audience": "agent"}
    exchange |= {"clientId": "gateway", "clientSecret": "its secret", "callerHeader": "X-User"}
    headers = {"scheme": "bearer", "token": "shared", "callerHeader": "X-User", "groupsHeader": "X-Groups"}
    home = configure(
        tmp_path_factory.mktemp("who"),
        remote(agents["told"], "told", auth=headers),
        remote(agents["told"], "untold"),
        remote(agents["acts"], "acts", auth=exchange),
        remote(agents["polled"], "polled", auth=exchange | {"cardAsClient": True}),
        function("delegate", "teams"),
        auth=AUTH | {"jwt": AUTH["jwt"] | {"issuer": ISSUER, "groupsClaim": "groups"}, "operators": ["op"]},
        grpcPort=0,
        limits={"requestsPerSecond": 1e6},
    )
    with Deployed(home, home / "log.db") as running:
        yield running
        signed = token("x").partition(".")[0]  # Every caller's token begins so.
        assert signed not in running.output and "Traceback" not in running.output
        assert not any(signed.encode() in file.read_bytes() for file in home.glob("log.db*"))
        assert not any(signed in f"{each.headers}{each.body}" for agent in agents.values() for each in agent.seen)


def test_headers_name_the_caller_and_only_when_they_are_configured(gateway, agents):
    told, key = agents["told"], gateway.cli("keys", "create", "bot")
    gateway.caller("told", token("zoë", groups=["/hr", "a,b"])).send("from zoe")
    gateway.caller("told", key, {"X-User": "ann", "X-Groups": "hr"}).send("from bot")
    gateway.caller("untold", token("ann")).send("from ann")
    for text, expected in (
        ("from zoe", ["zo%C3%AB", "a%2Cb,hr"]),
        ("from bot", ["bot", None]),
        ("from ann", [None] * 2),
    ):
        assert shown(told, text, "X-User") + shown(told, text, "X-Groups") == expected
    assert {each.headers.get("X-User") for each in told.seen if each.method == "GET"} == {None}

    asks = gateway.caller("told", key).send("ask me").id
    assert gateway.caller("told", token("op")).cancel(asks).state == "canceled"
    assert [each.headers["X-User"] for each in told.calls("CancelTask")] == ["bot"]


@pytest.mark.parametrize("front", FRONTS)
def test_on_every_front_the_agent_gets_a_token_made_from_that_requests(gateway, agents, front):
    gateway.caller("acts", token("ann", exp=time.time() + 7200)).send("another of hers, which lasts longer")
    text = uuid.uuid4().hex
    assert text in FRONTS[front](gateway, "acts", token("ann", jti=front), text)
    assert shown(agents["acts"], text) == [f"Bearer ann/{front}"]


def test_an_mcp_session_uses_the_token_of_each_request(gateway, agents):
    def call(jti, headers, method, **params):
        headers = {"Accept": "application/json, text/event-stream", **bearer(token("ann", jti=jti)), **headers}
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        connection, response = open_url(f"{gateway.url}mcp", "POST", body, headers)
        response.read(), connection.close()
        return {"Mcp-Session-Id": response.headers["Mcp-Session-Id"]}

    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    session = call("first", {}, "initialize", **hello)
    call(
        "refreshed", session, "tools/call", name="send_message", arguments={"agent_id": "acts", "message": "in session"}
    )
    assert shown(agents["acts"], "in session") == ["Bearer ann/refreshed"]


def test_callers_at_once_each_have_their_own_token_exchanged_once(gateway, agents, exchanger):
    tokens = {f"user{number}": token(f"user{number}", jti="1") for number in range(6)}
    before = len(exchanger.seen)
    with ThreadPoolExecutor(9) as pool:
        list(pool.map(lambda name: gateway.caller("acts", tokens[name]).send(f"I am {name}"), [*tokens] * 3))
    assert all(shown(agents["acts"], f"I am {name}") == [f"Bearer {name}/1"] * 3 for name in tokens)
    assert len(exchanger.seen) - before == len(tokens)


def test_a_child_task_acts_as_its_parents_caller(gateway, agents):
    assert gateway.caller("delegate", token("cy", jti="1")).send("acts by proxy").state == "completed"
    assert shown(agents["acts"], "by proxy") == ["Bearer cy/1"]


def test_the_card_is_read_as_no_caller(gateway, agents):
    for name, expected in (("acts", None), ("polled", "Bearer the-gateways-own")):
        gateway.caller(name, token("ann")).send("hi")
        cards = [each.headers for each in agents[name].seen if each.method == "GET"]
        assert {(each.get("Authorization"), each.get("X-User")) for each in cards} == {(expected, None)}


def test_with_no_token_to_exchange_nothing_is_sent(gateway, agents):
    assert gateway.caller("polled", token("ann")).send("hi").state == "completed"
    task = gateway.caller("polled", gateway.cli("keys", "create", "ann")).send("never sent")
    assert task.state == "failed" and NEEDS_JWT in task.say
    for owner in ("barred", "echoed"):
        assert gateway.caller("polled", token(owner)).send("never sent").state == "failed"
    assert shown(agents["polled"], "never sent") == []


def test_a_task_waits_for_its_callers_next_token_after_an_expiry_and_after_a_restart(gateway, agents):
    def as_operator(task):
        return json.dumps(fetch(f"{gateway.base('polled')}rest/tasks/{task}", headers=bearer(token("op"))).json)

    polled = agents["polled"]
    expires = holding(gateway.caller("polled", token("dee", exp=time.time() + 1.5)))
    canceled = holding(gateway.caller("polled", token("eve", exp=time.time() + 1.5)))
    for task in (expires, canceled):
        eventually(lambda: "Waiting for its caller" in as_operator(task))  # noqa: B023
    assert gateway.caller("polled", token("op")).cancel(canceled).state == "canceled"
    restarts = holding(gateway.caller("polled", token("flo")))
    gateway.stop()
    before = len(polled.seen)
    polled.release()
    gateway.start()
    eventually(lambda: "Waiting for its caller" in as_operator(restarts))
    assert not [each for each in polled.seen[before:] if each.rpc]
    for owner, task in (("dee", expires), ("flo", restarts)):
        done = settled(gateway.caller("polled", token(owner, jti="new")), task)
        assert (done.state, done.text) == ("completed", "first second")
    assert {each.headers["Authorization"] for each in polled.seen[before:] if each.rpc} == {
        "Bearer dee/new",
        "Bearer flo/new",
    }
