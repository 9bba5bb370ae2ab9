"""The client's rules over gRPC. `interop/test_sdk_agents.py` has its ordinary calls to the official SDK."""

import asyncio
import re
from contextlib import asynccontextmanager
from pathlib import Path

import grpc
import pytest
import trustme
from a2a.types import a2a_pb2, a2a_pb2_grpc
from google.rpc import error_details_pb2, status_pb2
from yarl import URL

import anya2a
from anya2a import auth
from anya2a._client.http.addresses import grpc_endpoints
from tests.interop.proxy import Proxy
from tests.support.peers import PeerAgent, numbers
from tests.support.processes import eventually, free_port

Code = grpc.StatusCode
QUICK = anya2a.Retry(first_delay=0.01)


class Agent(a2a_pb2_grpc.A2AServiceServicer):
    """It does each of `steps` for one message, and answers the later ones."""

    def __init__(self, steps):
        self.steps, self.heard = list(steps), []

    async def SendMessage(self, request, context):  # noqa: N802
        self.heard.append(dict(context.invocation_metadata()) | {"tenant": request.tenant})
        if self.steps:
            await self.steps.pop(0)(context)
        return a2a_pb2.SendMessageResponse(message={"role": "ROLE_AGENT", "parts": request.message.parts})

    async def SendStreamingMessage(self, request, context):  # noqa: N802
        yield a2a_pb2.StreamResponse(message=(await self.SendMessage(request, context)).message)

    async def GetTask(self, request, context):  # noqa: N802
        await context.abort(Code.NOT_FOUND, "No such task")


@asynccontextmanager
async def serving(*steps, port=0, tls=None):
    agent, server = Agent(steps), grpc.aio.server()
    a2a_pb2_grpc.add_A2AServiceServicer_to_server(agent, server)
    port = server.add_secure_port(f"127.0.0.1:{port}", tls) if tls else server.add_insecure_port(f"127.0.0.1:{port}")
    agent.url = f"{'https' if tls else 'http'}://127.0.0.1:{port}"
    await server.start()
    try:
        yield agent
    finally:
        await server.stop(0)


def card(url, version="1.0"):
    interface = {"url": url, "protocolBinding": "GRPC", "protocolVersion": version, "tenant": "t1"}
    return {"name": "A", "capabilities": {"streaming": True}, "supportedInterfaces": [interface]}


async def ask(url, text="hi", **settings):
    async with anya2a.connect(url, **{"card": card(url), "retry": QUICK, **settings}) as agent:
        return (await agent.ask(text)).text


def fails(code, message="no", retry=False):
    async def step(context):
        status = status_pb2.Status(code=code.value[0])
        if retry:
            status.details.add().Pack(error_details_pb2.RetryInfo(retry_delay={"nanos": 10_000_000}))
        await context.abort(code, message, (("grpc-status-details-bin", status.SerializeToString()),))

    return step


async def test_credentials_go_only_to_an_address_that_the_user_gave():
    async with serving(fails(Code.UNAUTHENTICATED)) as agent:
        settings = {"card": card(agent.url), "auth": auth.bearer("sesame"), "headers": {"X-Team": "blue"}}
        with pytest.raises(anya2a.Refused, match=r"with gRPC UNAUTHENTICATED\..*give it as the endpoint"):
            await ask("http://127.0.0.1:9", **settings)
        assert await ask("http://127.0.0.1:9", endpoint=agent.url, **settings) == "hi"
    unnamed, named = agent.heard
    assert not {"authorization", "x-team"} & unnamed.keys()
    assert {
        "authorization": "Bearer sesame",
        "x-team": "blue",
        "a2a-version": "1.0",
        "tenant": "t1",
    }.items() <= named.items()


async def test_a_refused_token_is_renewed_and_a_quoted_one_is_hidden():
    tokens = iter(["first-token", "second-token"])
    async with serving(fails(Code.UNAUTHENTICATED), fails(Code.INTERNAL, "bad second-token")) as agent:
        with pytest.raises(anya2a.AgentError, match=r"bad \[hidden\]"):
            await ask(agent.url, auth=auth.bearer(lambda: next(tokens)))
    assert [each["authorization"] for each in agent.heard] == ["Bearer first-token", "Bearer second-token"]


@pytest.mark.parametrize("code", [Code.UNAVAILABLE, Code.RESOURCE_EXHAUSTED])
async def test_a_message_is_sent_again_only_if_the_agent_asks_for_that(code):
    async with serving(fails(code, retry=True), fails(code)) as agent:
        with pytest.raises(anya2a.Error) as caught:
            await ask(agent.url)
    assert len(agent.heard) == 2 and not caught.value.unsent


async def test_a_message_whose_connection_breaks_is_sent_again_only_by_policy():
    async def cut(context):
        proxy.cut()
        await asyncio.sleep(60)

    async with serving(cut, cut) as agent:
        with Proxy() as proxy:
            proxy.forward_to(agent.url)
            with pytest.raises(anya2a.Unreachable, match="broke") as caught:
                await ask(proxy.url)
            assert len(agent.heard) == 1 and not caught.value.unsent
            assert await ask(proxy.url, retry=anya2a.Retry(resend=True)) == "hi"
            assert len(agent.heard) == 3


async def test_an_agent_that_is_down_has_not_been_sent_to_and_is_reached_once_it_is_up():
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    async with anya2a.connect(url, card=card(url)) as connection:
        with pytest.raises(anya2a.Unreachable, match="nothing is listening") as caught:
            await connection.ask("hi")
        assert caught.value.unsent
        async with serving(port=port):
            assert (await connection.ask("hi")).text == "hi"


async def test_silence_and_size_are_limited():
    async with serving(lambda context: asyncio.sleep(60)) as agent:
        with pytest.raises(anya2a.Timeout):
            await ask(agent.url, timeout=2)
        with pytest.raises(anya2a.AgentError, match="over the limit of 1,000 bytes"):
            await ask(agent.url, "x" * 2000, max_reply=1000)
    assert len(agent.heard) == 2


async def test_what_grpc_cannot_carry_is_refused_before_it_is_sent():
    async with serving() as agent:
        for text, settings in (
            ({"n": 10**400}, {}),
            ("hi", {"auth": auth.api_key("sesame", query="key")}),
            ("hi", {"headers": {"X-Name": "Zoë"}}),
        ):
            with pytest.raises(anya2a.UsageError, match="gRPC"):
                await ask(agent.url, text, **settings)
    assert not agent.heard


async def test_a_private_ca_and_a_client_certificate():
    ca = trustme.CA()
    own = ca.issue_cert("127.0.0.1")
    ca.cert_pem.write_to_path("ca.pem")
    ca.issue_cert("client.test").private_key_and_cert_chain_pem.write_to_path("client.pem")
    pair = own.private_key_pem.bytes(), own.cert_chain_pems[0].bytes()
    async with serving(tls=grpc.ssl_server_credentials([pair], Path("ca.pem").read_bytes(), True)) as agent:
        both, bare = auth.tls(ca="ca.pem", cert="client.pem"), card(agent.url.removeprefix("https://"))
        with pytest.raises(anya2a.Unreachable, match="private CA"):
            await ask(agent.url)
        for url, credentials in ((agent.url, auth.tls(ca="ca.pem")), ("https://127.0.0.1:9", both)):
            with pytest.raises(anya2a.Unreachable):
                await ask(url, card=bare, auth=credentials)
        assert not agent.heard
        assert await ask(agent.url, card=bare, auth=both) == "hi"


async def test_a_port_with_no_card_is_called_when_the_dialect_is_named():
    async with serving() as agent:
        assert await ask(agent.url, card=None, dialect="1.0-grpc") == "hi"
        with pytest.raises(anya2a.Unreachable, match=r"only gRPC before A2A 1\.0"):
            await ask(agent.url, card=card(agent.url, "0.3"))


@pytest.mark.parametrize(
    ("stated", "called"),
    [
        ("rpc.example.com:50051", "https://rpc.example.com:50051"),
        ("dns:///rpc.example.com:443", "https://rpc.example.com"),
        ("https://rpc.example.com/a2a", "https://rpc.example.com"),
        ("grpc://rpc.example.com:50051", "http://rpc.example.com:50051"),
        ("[::]:50051", "https://agent.example.com:50051"),
        ("localhost:50051", "https://agent.example.com:50051"),
        ("unix:/run/agent.sock", None),
        ("unix:///run/agent.sock", None),
        ("", None),
    ],
)
def test_a_cards_address(stated, called):
    urls = grpc_endpoints(stated, URL("https://agent.example.com/card"))
    assert list(map(str, urls)) == ([called] if called else [])


@pytest.mark.parametrize(("total", "stops"), [(30, [10, 20]), (300, [])])
async def test_a_stream_from_the_official_sdk_that_is_cut_goes_on_where_it_was(tmp_path, total, stops):
    with Proxy() as proxy, PeerAgent("py-1.0-grpc", tmp_path, proxy.url) as peer:
        proxy.forward_to("//" + eventually(lambda: re.search(r"gRPC on (\S+)\n", peer.output))[1])
        count, text, cuts = peer.count(total, stops), "", stops[:] or [25, 100, 175, 250]
        async with anya2a.connect(peer.url) as agent:
            stream = agent.stream(count.text)
            async for event in stream:
                assert not event.replaces
                text += event.text
                if cuts and text.count(" ") >= cuts[0]:
                    proxy.cut()
                    if (number := cuts.pop(0)) in stops:
                        count.go_on_from(number)
        assert (text, stream.reply.state, peer.times_heard(count.text)) == (numbers(total), "completed", 1)
