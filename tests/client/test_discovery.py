"""Finding the card, the endpoint and the dialect, when cards and addresses are less than perfect."""

import json

import pytest
from aiohttp import web
from yarl import URL

import anya2a
from anya2a._client.http.addresses import endpoints
from tests.support.processes import free_port
from tests.support.scripts import CARD_PATH, Script, card, message
from tests.support.shapes import DIALECTS
from tests.support.site import Site, result
from tests.support.standin import StandIn


async def answer(url, **settings):
    async with anya2a.connect(url, **settings) as agent:
        return (await agent.ask("hello")).text


def agent_at(card_path, rpc_path, **fields):
    async def handler(request):
        if (request.method, request.path) == ("GET", card_path):
            return card(capabilities={}, **{"url": rpc_path, **fields})
        return result(message("found")) if (request.rpc, request.path) == ("message/send", rpc_path) else 405

    return Site(handler)


@pytest.mark.parametrize(
    ("source", "stated", "first"),
    [
        ("http://agent.test:8080", "http://[::]:8080/invoke", "http://agent.test:8080/invoke"),
        ("https://agent.test", "http://0.0.0.0:9000/a", "https://agent.test/a"),
        ("https://agent.test/sub/", "http://localhost:9000/", "https://agent.test/sub/"),
        ("https://agent.test", "localhost:8080", "https://agent.test"),
        ("https://agent.test", "http://agent.test/a2a", "https://agent.test/a2a"),
        ("https://agent.test/sub/", "/a2a", "https://agent.test/a2a"),
        ("https://agent.test/sub/", "//other.test/a2a", "https://agent.test/other.test/a2a"),
        ("https://agent.test/sub/", "", "https://agent.test/sub/"),
        ("https://agent.test/sub/", "PLACEHOLDER", "https://agent.test/sub/"),
        ("https://agent.test/sub/", "http://0.0.0.0:{{PORT}}/", "https://agent.test/sub/"),
        ("https://agent.test", "https://other.test/rpc", "https://other.test/rpc"),
        ("https://agent.test", "http://agent.ns.svc.cluster.local:8080/rpc", "https://agent.test/rpc"),
        ("https://agent.test/sub/", "http://10.1.2.3:8080", "https://agent.test/sub/"),
        ("http://registry:80", "http://agent:8080/rpc", "http://agent:8080/rpc"),
        ("http://127.0.0.1:1/", "http://localhost:2/rpc", "http://127.0.0.1:1/rpc"),
    ],
)
def test_the_address_in_a_card_is_corrected(source, stated, first):
    found = endpoints(stated, URL(source), URL(source.rstrip("/") + CARD_PATH))
    assert found[0] == URL(first)
    assert "127.0.0.1" in source or not {"localhost", "0.0.0.0"} & {url.host for url in found}


@pytest.mark.parametrize(
    ("given", "card_path", "rpc_path"),
    [
        ("", "/.well-known/agent.json", "/"),
        ("serve/42", "/serve/42/.well-known/agent-card.json", "/serve/42"),
        ("serve/42/", "/serve/42/.well-known/agent.json", "/serve/42/rpc"),
        ("x/.well-known/agent-card.json", "/x/.well-known/agent-card.json", "/x/"),
        ("cards/one.json", "/cards/one.json", "/one"),
        ("deep/a2a/rpc", CARD_PATH, "/deep/a2a/rpc"),
    ],
)
async def test_the_card_is_found(given, card_path, rpc_path):
    with agent_at(card_path, rpc_path) as site:
        assert await answer(site.url + given) == "found"


async def test_the_hosts_own_card_is_not_taken_for_another_paths():
    with agent_at(CARD_PATH, "/") as site:
        with pytest.raises(anya2a.Unreachable, match="no A2A agent"):
            await answer(f"{site.url}typo")
        assert not site.calls("message/send")


async def test_a_listen_address_is_replaced_with_a_warning(caplog):
    with agent_at(CARD_PATH, "/invoke", url="http://0.0.0.0:1/invoke") as site:
        assert await answer(site.url) == "found"
    assert f"{site.url}invoke is called instead" in caplog.text


async def test_a_card_in_snake_case_with_no_capabilities_still_works(caplog):
    with Script({"name": "A", "url": "/", "default_input_modes": ["text"]}, send=[message("found")]) as agent:
        assert await answer(agent.url) == "found"
    assert "snake_case" in caplog.text


@pytest.mark.parametrize("dialect", ["0.1", "0.2"])
async def test_a_harmless_probe_tells_lookalike_cards_apart(dialect):
    with StandIn(dialect) as agent:
        assert await answer(agent.url) == "hello"
        sends = ["tasks/sendSubscribe" if dialect == "0.1" else "message/stream"]
        assert [request.rpc for request in agent.seen if request.rpc] == ["tasks/pushNotificationConfig/get", *sends]


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_every_dialect_is_found_unaided(dialect):
    with StandIn(dialect) as agent:
        assert await answer(agent.url) == "hello"
        assert len(agent.received) == 1


async def test_a_card_that_overstates_its_version_is_stepped_down_from_once():
    claims = {"name": "A", "supportedInterfaces": [{"url": "/", "protocolBinding": "JSONRPC"}], "provider": None}
    with Script(claims, send=[message("found")]) as script:
        async with anya2a.connect(script.url) as agent:
            assert [(await agent.ask("hi")).text for _ in range(2)] == ["found"] * 2
        assert [request.rpc for request in script.seen if request.rpc] == [
            "SendMessage",
            "message/send",
            "message/send",
        ]


async def test_a_card_that_overstates_streaming():
    with Script(card(), send=[message("found")]) as script:
        assert await answer(script.url) == "found"


async def test_an_endpoint_with_no_card():
    with Script(send=[message("found")], get=[-32001]) as script:
        script.card = 404
        assert await answer(script.url) == "found"


async def test_what_is_not_an_agent_says_so():
    async def page(request):
        return web.Response(text="<html>")

    with Site(page) as site, pytest.raises(anya2a.AgentError, match="not an A2A agent card"):
        await answer(site.url)
    with pytest.raises(anya2a.Unreachable, match="nothing is listening") as error:
        await answer(f"http://user:hunter2@127.0.0.1:{free_port()}/?key=hunter2")
    assert "hunter2" not in str(error.value)


async def test_plain_http_to_another_machine_is_refused_before_connecting():
    with pytest.raises(anya2a.UsageError, match=r"--allow-http.*allowHttp.*allow_http"):
        await answer("http://agent.invalid")
    with Script(card(url="http://agent.invalid/")) as script, pytest.raises(anya2a.UsageError, match="needs https"):
        await answer(script.url)


async def test_headers_go_on_the_card_request_and_a_refusal_names_credentials():
    async def guarded(request):
        if request.headers.get("Authorization") != "Bearer test-token":
            return 403
        return card(capabilities={}) if request.method == "GET" else result(message("in"))

    with Site(guarded) as site:
        assert await answer(site.url, headers={"Authorization": "Bearer test-token"}) == "in"
        with pytest.raises(anya2a.Refused, match="needs credentials"):
            await answer(site.url)


@pytest.mark.parametrize("via", ["card", "redirect"])
async def test_credentials_do_not_follow_to_another_origin(via):
    with Script(send=[message("elsewhere")]) as other:

        async def first(request):
            if request.method == "GET":
                return card(capabilities={}, url=other.url if via == "card" else "/")
            return 404 if via == "card" else web.Response(status=307, headers={"Location": other.url})

        with Site(first) as site:
            assert await answer(f"{site.url}?key=secret", headers={"X-Key": "secret"}) == "elsewhere"
        assert all(request.headers["X-Key"] == request.raw.query["key"] == "secret" for request in site.seen)
        assert "secret" not in str([(request.headers, request.raw.query) for request in other.seen])


@pytest.mark.parametrize("given", ["dict", "file", "url"])
async def test_the_card_can_be_given(tmp_path, given):
    own = card(capabilities={}, name="Given", url="/rpc")
    (tmp_path / "card.json").write_text(json.dumps(own))
    with agent_at("/elsewhere/card", "/rpc", name="Given") as site:
        source = {"dict": own, "file": "card.json", "url": f"{site.url}elsewhere/card"}[given]
        async with anya2a.connect(site.url, card=source) as agent:
            assert ((await agent.ask("hi")).text, (await agent.card()).name) == ("found", "Given")
        assert len(site.seen) == (2 if given == "url" else 1)


@pytest.mark.parametrize(
    ("headers", "fetches", "asks_if"),
    [
        ({}, 1, None),
        ({"Cache-Control": "public, max-age=60"}, 1, None),
        ({"Cache-Control": "max-age=60", "Age": "60", "ETag": '"v1"'}, 3, "If-None-Match"),
        ({"Cache-Control": "no-cache", "Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT"}, 3, "If-Modified-Since"),
        ({"Cache-Control": "no-store", "ETag": '"v1"'}, 3, None),
        ({"Expires": "0"}, 3, None),
        ({"Expires": "Fri, 01 Jan 2100 00:00:00 GMT"}, 1, None),
    ],
)
async def test_card_caching_obeys_http(headers, fetches, asks_if):
    async def handler(request):
        unchanged = any(name.startswith("If-") for name in request.headers)
        return web.Response(status=304, headers=headers) if unchanged else web.json_response(card(), headers=headers)

    with Site(handler) as site:
        async with anya2a.connect(site.url) as agent:
            assert [(await agent.card()).name for _ in range(3)] == ["A"] * 3
        assert len(site.seen) == fetches
        assert [name for name in site.seen[-1].headers if name.startswith("If-")] == ([asks_if] if asks_if else [])


async def test_a_changed_card_is_taken_up_and_a_stale_one_outlasts_an_outage():
    cards = [card(name="One"), card(name="Two"), None]

    async def handler(request):
        return web.json_response(cards[0], headers={"Cache-Control": "no-cache"}) if cards[0] else 500

    with Site(handler) as site:
        async with anya2a.connect(site.url) as agent:
            for name in ("One", "Two", "Two"):
                assert (await agent.card()).name == name
                cards.pop(0)
