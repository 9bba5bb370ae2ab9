"""Google's ADK streams its answer twice: in a working status, and then as an artifact."""

import pytest

import anya2a
from tests.interop.callers import Seen
from tests.support.peers import PeerAgent
from tests.support.processes import Gateway

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module")
def peer(tmp_path_factory):
    with PeerAgent("adk", tmp_path_factory.mktemp("agent")) as peer:
        yield peer


@pytest.fixture(scope="module")
def gateway(peer, tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("gateway"), peer.url) as gateway:
        yield gateway


@pytest.fixture(params=["direct", "gateway"])
async def agent(request, peer, gateway):
    async with anya2a.connect(peer.url if request.param == "direct" else gateway.url) as agent:
        yield agent


async def test_the_answer_arrives_once(agent):
    stream = agent.stream("hello")
    assert [event.text async for event in stream if event.kind == "text"] == ["HELLO"]
    for reply in (stream.reply, await agent.get(stream.reply.task_id)):
        assert (reply.state, reply.text) == ("completed", "HELLO")


async def test_an_exception_fails_the_task(agent):
    reply = await agent.ask("fail")
    assert (reply.state, reply.reason.partition(" (error_id")[0]) == ("failed", "Agent execution failed.")


async def test_an_unknown_task_is_not_found(agent):
    with pytest.raises(anya2a.TaskNotFound):
        await agent.get("no-such-task")


@pytest.mark.parametrize("name", ["a2a-min", "py-0.2", "py-0.3", "py-1.0"])
def test_a_client_of_each_version_gets_the_answer_once(callers, name, gateway):
    client = callers(name)
    for seen in (client.send(gateway.url, "hello"), Seen().read(client.stream(gateway.url, "hello"))):
        assert (seen.state, seen.parts) == ("completed", ("HELLO",))
