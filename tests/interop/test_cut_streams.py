"""The connection to an agent breaks, and the caller's stream shows no sign of it."""

import pytest

import anya2a
from tests.interop.proxy import Proxy
from tests.support.peers import PeerAgent, numbers
from tests.support.processes import Gateway

NAMES = ["py-1.0", "py-1.0-rest", "py-0.3", "py-0.3-rest", "js-1.0", "js-1.0-rest", "js-0.3", "js-0.3-rest"]


@pytest.fixture(scope="module", params=NAMES)
def peer(request, tmp_path_factory):
    with Proxy() as proxy, PeerAgent(request.param, tmp_path_factory.mktemp("agent"), proxy.url) as peer:
        proxy.forward_to(peer.url)
        peer.proxy = proxy
        yield peer


@pytest.fixture(scope="module")
def gateway(peer, tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("gateway"), peer.proxy.url) as gateway:
        yield gateway


@pytest.fixture(params=["direct", "gateway"])
async def agent(request, peer, gateway):
    async with anya2a.connect(peer.proxy.url if request.param == "direct" else gateway.url) as agent:
        yield agent


async def follow(stream, actions):
    """Read a stream in which the text only ever grows. Each action is done once its number has come."""
    text = ""
    async for event in stream:
        assert not event.replaces
        text += event.text
        for number in [number for number in actions if number <= text.count(" ")]:
            actions.pop(number)()
    return text


async def test_a_stream_that_is_cut_goes_on_where_it_was(agent, peer):
    count = peer.count(30, stops=[10, 20])

    def cut():
        peer.proxy.cut()
        count.go_on_from(10)

    stream = agent.stream(count.text)
    assert await follow(stream, {10: cut, 20: lambda: count.go_on_from(20)}) == numbers(30)
    assert stream.reply.state == "completed"
    assert peer.times_heard(count.text) == 1


async def test_cuts_under_fast_chunks_neither_repeat_nor_drop_one(agent, peer):
    count = peer.count(500)
    stream = agent.stream(count.text)
    assert await follow(stream, dict.fromkeys(range(25, 500, 50), peer.proxy.cut)) == numbers(500)
    assert stream.reply.state == "completed"
    assert peer.times_heard(count.text) == 1
