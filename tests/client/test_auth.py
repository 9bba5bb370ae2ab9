"""Credentials: where they come from, where they go, and where they must never show."""

import asyncio
import json
import logging
import os
import ssl
import sys
import time
import traceback
from contextlib import nullcontext

import pytest
import trustme
from aiohttp import web
from yarl import URL

import anya2a
from anya2a import auth
from anya2a._client.http.transport import Transport
from tests.support.clouds import AWS_KEYS, Issuer
from tests.support.processes import free_port
from tests.support.scripts import Script, card, message, task
from tests.support.site import Site, result, rpc_error

SECRET = "hunter2-hunter2"
CLIENT = ("app", "s3cret &=+")


async def requests_with(credentials, own_card=None, **settings):
    with Script(own_card, send=[message("in")]) as script:
        async with anya2a.connect(script.url, auth=credentials, **settings) as agent:
            await agent.ask("hi")
    return script.seen


async def from_a_coroutine():
    return SECRET


def guarded(accepts, **site):
    async def handler(request):
        if not accepts(request):
            return 401
        return card(capabilities={}) if request.method == "GET" else result(message("in"))

    return Site(handler, **site)


CASES = {
    "value": (lambda: auth.bearer(f"{SECRET}\n"), "Authorization", f"Bearer {SECRET}"),
    "value with its scheme": (lambda: auth.bearer(f"bearer {SECRET}"), "Authorization", f"Bearer {SECRET}"),
    "variable": (lambda: auth.bearer(env="KEY"), "Authorization", f"Bearer {SECRET}"),
    "function": (lambda: auth.bearer(lambda: SECRET), "Authorization", f"Bearer {SECRET}"),
    "coroutine": (lambda: auth.bearer(from_a_coroutine), "Authorization", f"Bearer {SECRET}"),
    "command": (lambda: auth.bearer(command=["echo", SECRET]), "Authorization", f"Bearer {SECRET}"),
    "scheme": (lambda: auth.scheme("Token", SECRET), "Authorization", f"Token {SECRET}"),
    "elastic": (lambda: auth.elastic(env="KEY"), "Authorization", f"ApiKey {SECRET}"),
    "key": (lambda: auth.api_key(SECRET), "X-API-Key", SECRET),
    "named key": (lambda: auth.api_key(SECRET, header="X-K"), "X-K", SECRET),
    "headers": (lambda: auth.headers({"X-K": SECRET}), "X-K", SECRET),
    "headers from variables": (lambda: auth.headers(env={"X-K": "KEY", "X-Unset": "UNSET"}), "X-K", SECRET),
    "several": (
        lambda: [auth.none(), auth.headers({"x-k": "lost"}), auth.api_key(SECRET, header="X-K")],
        "X-K",
        SECRET,
    ),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.process
async def test_credentials_go_on_every_request_and_in_no_repr(case, monkeypatch, caplog):
    monkeypatch.setenv("KEY", SECRET)
    make, name, value = CASES[case]
    seen = await requests_with(make())
    assert [(request.headers.getall(name), "X-Unset" in request.headers) for request in seen] == [([value], False)] * 2
    assert SECRET not in repr(make())
    assert "is not set" not in caplog.text


async def test_a_key_goes_in_the_query_or_where_the_card_asks():
    assert [request.raw.query["k"] for request in await requests_with(auth.api_key("a&b c", query="k"))] == [
        "a&b c"
    ] * 2
    asking = card(
        capabilities={}, securitySchemes={"odd": 5, "k": {"type": "apiKey", "in_": "header", "name": "X-Key"}}
    )
    assert (await requests_with(auth.api_key(SECRET), asking))[-1].headers["X-Key"] == SECRET


async def test_an_unset_variable_connects_without_auth_and_warns_once(caplog):
    assert not any("Authorization" in request.headers for request in await requests_with(auth.bearer(env="UNSET")))
    assert caplog.text.count("UNSET is not set") == 1


@pytest.mark.parametrize(
    "make",
    [
        lambda: auth.bearer(),
        lambda: auth.bearer("a", env="B"),
        lambda: auth.bearer(env="sk-live-pasted"),
        lambda: auth.bearer(command="az account get-access-token"),
        lambda: auth.api_key("a", header="b", query="c"),
        lambda: auth.scheme("two words", "a"),
        lambda: auth.tls(ca="missing.pem"),
        lambda: auth.sigv4(credentials=("only-an-id", None)),
    ],
)
def test_misuse_is_refused_at_once(make):
    with pytest.raises(anya2a.UsageError):
        make()


@pytest.mark.parametrize(
    ("credentials", "why"),
    [
        (auth.bearer(command=["no-such-program"]), "Cannot run no-such-program"),
        (auth.bearer(command=[sys.executable, "-c", "exit('Please run az login')"]), "status 1. Please run az login"),
        (auth.bearer(command=["echo", "token:", SECRET]), "nothing else"),
        (auth.bearer(lambda: 1 / 0), "ZeroDivisionError"),
        (auth.google("missing.json"), "Cannot read"),
    ],
)
@pytest.mark.process
async def test_a_token_that_cannot_be_had_says_why(credentials, why):
    with pytest.raises(anya2a.Refused, match=why) as error:
        await requests_with(credentials)
    assert SECRET not in str(error.value)


@pytest.mark.process
async def test_closing_a_connection_ends_its_token_fetch_and_another_goes_on():
    credentials = auth.bearer(command=[sys.executable, "-c", f"import time; time.sleep(0.5); print({SECRET!r})"])
    with Script(send=[message("in")]) as script:
        async with anya2a.connect(script.url, auth=credentials) as second:
            async with anya2a.connect(script.url, auth=credentials, deadline=0.1) as first:
                with pytest.raises(anya2a.Timeout):
                    await first.ask("hi")
                [fetch] = [each for each in asyncio.all_tasks() if each.get_name() == "anya2a-token"]
                asking = asyncio.create_task(second.ask("hi"))
                await asyncio.sleep(0.05)
            assert (fetch.cancelled(), (await asking).text) == (True, "in")


@pytest.mark.process
async def test_a_commands_token_is_kept_until_it_is_refused(tmp_path):
    wanted = ["Bearer 1"]
    count = "import os; open('runs', 'a').write('x'); print(os.path.getsize('runs'))"
    with guarded(lambda request: request.headers["Authorization"] in wanted) as site:
        async with anya2a.connect(site.url, auth=auth.bearer(command=[sys.executable, "-c", count])) as agent:
            await asyncio.gather(*(agent.ask("hi") for _ in range(5)))
            wanted[0] = "Bearer 2"
            await asyncio.gather(*(agent.ask("hi") for _ in range(5)))
    assert (tmp_path / "runs").read_text() == "xx"


@pytest.mark.parametrize("basic", [False, True])
async def test_oauth2_fetches_one_token_for_many_calls_and_one_more_after_a_401(basic):
    with Issuer(scope="a b") as issuer, guarded(issuer.accepts) as site:
        async with anya2a.connect(site.url, auth=auth.oauth2(issuer.url, *CLIENT, scope="a b", basic=basic)) as agent:
            for tokens in (1, 2):
                assert {reply.text for reply in await asyncio.gather(*(agent.ask("hi") for _ in range(10)))} == {"in"}
                assert len(issuer.seen) == tokens
                issuer.live.clear()
            issuer.seconds, before = -1, len(site.seen)
            with pytest.raises(anya2a.Refused, match="401"):
                await agent.ask("hi")
            assert len(site.seen) == before + 2


async def test_oauth2_renews_early_and_outlasts_an_issuer_that_is_down(monkeypatch):
    with Issuer() as issuer, guarded(issuer.accepts) as site:
        async with anya2a.connect(site.url, auth=auth.oauth2(issuer.url, *CLIENT)) as agent:
            await agent.ask("hi")
            later = time.time() + 3570
            monkeypatch.setattr(time, "time", lambda: later)
            for issuer.down in (True, False, False):
                await agent.ask("hi")
        assert len(issuer.seen) == 3
        assert (len({request.headers["Authorization"] for request in site.seen}), len(site.seen)) == (2, 5)


@pytest.mark.parametrize("basic", [False, True])
async def test_a_wrong_client_secret_is_explained_and_not_retried(basic):
    with Issuer() as issuer, pytest.raises(anya2a.Refused, match="invalid_client AADSTS7000215") as error:
        await requests_with(auth.oauth2(issuer.url, "app", f"{SECRET}/+=", basic=basic))
    assert (len(issuer.seen), SECRET in str(error.value)) == (1 if basic else 2, False)
    assert str(error.value).count("[hidden]") == 2


@pytest.mark.parametrize(("takes", "by_basic"), [("basic", [True, True]), ("form", [True, False, False])])
async def test_oauth2_finds_how_the_secret_is_taken_and_remembers(takes, by_basic):
    with Issuer(takes=[takes]) as issuer, guarded(issuer.accepts) as site:
        async with anya2a.connect(site.url, auth=auth.oauth2(issuer.url, *CLIENT)) as agent:
            for _ in range(2):
                assert (await agent.ask("hi")).text == "in"
                issuer.live.clear()
    assert ["Authorization" in request.headers for request in issuer.seen] == by_basic
    assert [b"client_secret" not in request.body for request in issuer.seen] == by_basic


@pytest.mark.parametrize("status", [200, 400, 422, 500])
async def test_an_issuer_that_reads_only_the_form_may_refuse_basic_with_any_status(status):
    with Issuer(takes=["form"]) as issuer, guarded(issuer.accepts) as site:
        issuer.faults = [web.json_response({"detail": "client_id is required"}, status=status)]
        async with anya2a.connect(site.url, auth=auth.oauth2(issuer.url, *CLIENT)) as agent:
            assert (await agent.ask("hi")).text == "in"


@pytest.mark.parametrize(("asks", "requests"), [(["0.01", "0"], 3), (["3600"], 1), (["0"] * 4, 4)])
async def test_a_token_endpoints_429_is_retried_within_the_policy(asks, requests):
    with Issuer() as issuer:
        issuer.faults = [web.Response(status=429, headers={"Retry-After": each}) for each in asks]
        with nullcontext() if requests > len(asks) else pytest.raises(anya2a.Refused, match="HTTP 429"):
            await requests_with(auth.oauth2(issuer.url, *CLIENT), retry=anya2a.Retry(first_delay=0.01))
    assert len(issuer.seen) == requests


@pytest.mark.process
async def test_a_token_command_is_found_from_the_configs_folder(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/token").write_text(f"#!/bin/sh\necho {SECRET}\n")
    (tmp_path / "sub/token").chmod(0o755)
    with guarded(lambda request: request.headers["Authorization"] == f"Bearer {SECRET}") as site:
        provider = {
            "type": "a2a",
            "name": "a",
            "baseUrl": site.url,
            "auth": {"scheme": "bearer", "command": ["./token"]},
        }
        (tmp_path / "sub/agents.json").write_text(json.dumps({"providers": [provider]}))
        async with anya2a.connect("a", config="sub/agents.json") as agent:
            assert (await agent.ask("hi")).text == "in"


@pytest.fixture
def pki(tmp_path):
    ca, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    ca.cert_pem.write_to_path(tmp_path / "ca.pem")
    ca.issue_cert("client.test").private_key_and_cert_chain_pem.write_to_path(tmp_path / "client.pem")
    ca.issue_cert("127.0.0.1", "agent.test").configure_cert(context)
    ca.configure_trust(context)
    context.verify_mode = ssl.CERT_OPTIONAL
    return context


def certificate_of(request):
    return request.raw.transport.get_extra_info("peercert")


async def test_a_private_ca_and_a_client_certificate(pki):
    with guarded(certificate_of, ssl=pki) as site:
        for credentials, error in ((None, "private CA"), (auth.tls(ca="ca.pem"), "401")):
            async with anya2a.connect(site.url, auth=credentials) as agent:
                with pytest.raises(anya2a.Unreachable, match=error):
                    await agent.ask("hi")
        provider = {"type": "a2a", "baseUrl": site.url, "tls": {"ca": "ca.pem", "cert": "client.pem"}}
        async with anya2a.connect(provider) as agent:
            assert (await agent.ask("hi")).text == "in"


async def test_a_card_that_says_http_behind_tls_is_still_called_over_tls(pki):
    async def handler(request):
        return (
            card(capabilities={}, url="http://127.0.0.1/a2a")
            if request.method == "GET"
            else result(message(request.path))
        )

    with Site(handler, ssl=pki) as site:
        async with anya2a.connect(site.url, auth=auth.tls(ca="ca.pem")) as agent:
            assert (await agent.ask("hi")).text == "/a2a"


@pytest.mark.parametrize("via", ["card", "redirect", "card redirect", "card override"])
async def test_no_credential_reaches_another_origin(pki, via):
    async def elsewhere(request):
        assert not certificate_of(request)
        return card(capabilities={}, url=site.url) if request.method == "GET" else result(message("in"))

    async def first(request):
        moved = web.Response(status=307, headers={"Location": f"{other.url}?{request.raw.query_string}"})
        if request.method == "GET":
            return moved if via == "card redirect" else card(capabilities={}, url=other.url if via == "card" else "/")
        return {"card": 404, "redirect": moved}.get(via, result(message("in")))

    with Site(elsewhere, ssl=pki) as other, Site(first, ssl=pki) as site:
        credentials = [
            auth.api_key(SECRET, query="k"),
            auth.headers({"X-K": SECRET}),
            auth.sigv4(region="us-west-2", credentials=AWS_KEYS),
            auth.tls(ca="ca.pem", cert="client.pem"),
        ]
        async with anya2a.connect(
            site.url, auth=credentials, card=other.url if via == "card override" else None
        ) as agent:
            assert (await agent.ask("hi")).text == "in"
        arrived = str([(request.headers, request.raw.query) for request in other.seen])
        assert other.seen
        assert not any(secret in arrived for secret in (SECRET, *AWS_KEYS))


async def test_an_endpoint_that_the_user_names_is_trusted():
    with guarded(lambda request: request.headers["X-K"] == SECRET) as other:
        seen = await requests_with(auth.headers({"X-K": SECRET}), endpoint=other.url)
        assert ([request.method for request in seen], [request.method for request in other.seen]) == (["GET"], ["POST"])


async def test_secrets_show_in_no_error_log_or_database(tmp_path, caplog):
    async def quoting(request):
        said = f"bad {request.headers['Authorization']} at {request.raw.raw_path}"
        how = request.json["params"]["message"]["parts"][0]["text"]
        if how == "drop":
            request.raw.transport.abort()
        error = {**rpc_error(-32602, said)["error"], "data": {"got": [said]}}
        return {
            "error": {"error": error},
            "status": web.json_response({"message": said}, status=500),
            "task": result({**task(), "status": {"state": "failed", "message": message(said, id="m")}}),
        }.get(how, 403)

    caplog.set_level(logging.DEBUG, "anya2a")
    shown = []
    with Script(send=[quoting]) as script:
        for url in (script.url, f"http://127.0.0.1:{free_port()}/"):
            credentials = [auth.bearer(SECRET), auth.api_key(f"{SECRET}/2", query="k")]
            settings = {"auth": credentials, "db": tmp_path / "runs.db", "retry": anya2a.Retry(count=0)}
            async with anya2a.connect(f"{url}?own={SECRET}3", **settings) as agent:
                for how in ("error", "status", "task", "drop", "refuse"):
                    try:
                        shown.append((await agent.ask(how)).reason)
                    except anya2a.Error as error:
                        shown += [*traceback.format_exception(error), repr(error), repr(vars(error))]
                shown.append(repr(agent))
    stored = "".join(path.read_bytes().decode("latin-1") for path in tmp_path.glob("runs.db*"))
    assert "bad Bearer [hidden]" in stored
    assert "hunter2" not in "".join([*shown, caplog.text, stored])


@pytest.fixture
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return monkeypatch


async def test_https_goes_through_the_proxy_that_the_environment_names(pki, no_proxies):
    tunnels = []

    async def pipe(reader, writer):
        try:
            while data := await reader.read(65536):
                writer.write(data)
        finally:
            writer.close()

    async def proxy(reader, writer):
        tunnels.append(await reader.readuntil(b"\r\n\r\n"))
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", site.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer), return_exceptions=True)

    with guarded(lambda request: "Authorization" in request.headers, ssl=pki) as site:
        server = await asyncio.start_server(proxy, "127.0.0.1", 0)
        no_proxies.setenv("HTTPS_PROXY", f"user:pass@127.0.0.1:{server.sockets[0].getsockname()[1]}")
        for url in ("https://agent.test", site.url):
            async with anya2a.connect(url, auth=[auth.bearer(SECRET), auth.tls(ca="ca.pem")]) as agent:
                assert (await agent.ask("hi")).text == "in"
        server.close()
    [tunnel] = tunnels  # Loopback is never proxied.
    assert tunnel.startswith(b"CONNECT agent.test:443 ")
    assert (b"Basic dXNlcjpwYXNz" in tunnel, SECRET.encode() in tunnel) == (True, False)


def test_no_proxy_is_honoured(no_proxies):
    no_proxies.setenv("https_proxy", "http://127.0.0.1:1")
    no_proxies.setenv("no_proxy", ".inside.test")
    transport = Transport(1, 1, lambda: os.environ)
    assert [transport._proxy(URL(f"https://a.{zone}.test")) for zone in ("inside", "outside")] == [
        None,
        "http://127.0.0.1:1",
    ]
