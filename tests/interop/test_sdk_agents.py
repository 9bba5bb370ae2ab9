"""Agents on the official SDKs, reached by our client: directly, and through the gateway."""

import json
import uuid

import pytest

import anya2a
from anya2a import DataPart, FilePart, TextPart
from tests.support.peers import AGENTS, PeerAgent, numbers
from tests.support.processes import Gateway

NAMES = [name for name in AGENTS if name.startswith(("py-", "js-"))]
#: Nothing on the wire tells that this peer encodes a file's bytes twice.
DIALECTS = {"py-0.3-rest": "0.3-rest-python"}
FILE = FilePart(b"\x00\xfb\xffab", None, "application/octet-stream", "a.bin")
DATA = DataPart({"city": "Zürich", "days": [1, 2.5], "metric": True})


@pytest.fixture(scope="module", params=NAMES)
def peer(request, tmp_path_factory):
    with PeerAgent(request.param, tmp_path_factory.mktemp("agent")) as peer:
        yield peer


@pytest.fixture(scope="module")
def gateway(peer, tmp_path_factory):
    home = tmp_path_factory.mktemp("gateway")
    provider = {"type": "a2a", "name": "peer", "baseUrl": peer.url, "dialect": DIALECTS.get(peer.name)}
    (home / "agents.json").write_text(json.dumps({"providers": [provider]}))
    with Gateway(home) as gateway:
        yield gateway


@pytest.fixture(params=["direct", "gateway"])
def url(request, peer, gateway):
    return peer.url if request.param == "direct" else gateway.url


@pytest.fixture
async def agent(url):
    async with anya2a.connect(url) as agent:
        yield agent


async def read_until(stream, text):
    async for _ in stream:
        if stream.reply.text == text:
            return
    pytest.fail(f"the stream ended with {stream.reply}")


async def test_the_card_is_found(agent):
    card = await agent.card()
    assert (card.name, card.description, card.streaming) == ("Scripted", "Follows a script.", True)


async def test_an_answer_streams_in_its_chunks_and_can_be_got(agent, peer):
    count = peer.count(3)
    stream = agent.stream(count.text)
    assert [event.text async for event in stream if event.kind == "text"] == ["1 ", "2 ", "3 "]
    for reply in (stream.reply, await agent.get(stream.reply.task_id)):
        assert (reply.state, reply.text) == ("completed", "1 2 3 ")
    assert peer.times_heard(count.text) == 1


async def test_a_message_is_an_answer(agent):
    reply = await agent.ask("greet")
    assert (reply.state, reply.text) == ("completed", "Hello.")


async def test_text_files_and_data_go_both_ways(url, peer):
    async with anya2a.connect(url, dialect=DIALECTS.get(peer.name) if url == peer.url else None) as agent:
        reply = await agent.ask("mirror", "héllo ✓", FILE, DATA)
    filename = None if peer.name == "js-0.3-rest" else "a.bin"  # Its copy of the proto has no such field.
    mirrored = FilePart(b"ba\xff\xfb\x00", None, "application/octet-stream", filename)
    assert reply.artifacts[0].parts == (TextPart("héllo ✓"), mirrored, DATA)


async def test_a_question_is_answered_in_the_same_task(agent):
    asked = await agent.ask("ask")
    assert (asked.state, asked.question) == ("input-required", "Which city?")
    reply = await agent.ask("Oslo", task=asked.task_id)
    assert (reply.state, reply.text, reply.task_id) == ("completed", "Sunny in Oslo.", asked.task_id)


async def test_a_failed_task_gives_its_reason(agent):
    reply = await agent.ask("fail")
    assert (reply.state, reply.reason) == ("failed", "It broke.")


async def test_a_running_task_is_canceled(agent, url, peer):
    stream = agent.stream(peer.count(3, stops=[2]).text)
    await read_until(stream, numbers(2))
    assert (await agent.cancel(stream.reply.task_id)).state == "canceled"
    if url == peer.url and peer.name.startswith("py-0."):
        # These tell the sender's stream nothing, so it would end only once its silence is looked into.
        await stream.aclose()
        stream = agent.watch(stream.reply.task_id)
    async for _ in stream:
        pass
    assert (stream.reply.state, stream.reply.text) == ("canceled", numbers(2))


async def test_a_second_caller_watches_from_the_beginning(agent, peer):
    count = peer.count(6, stops=[3])
    stream = agent.stream(count.text)
    await read_until(stream, numbers(3))
    watch = agent.watch(stream.reply.task_id)
    await read_until(watch, numbers(3))
    count.go_on_from(3)
    for each in (watch, stream):
        assert "".join([event.text async for event in each]) == "4 5 6 "
        assert (each.reply.state, each.reply.text) == ("completed", numbers(6))


async def test_tasks_are_listed_where_the_version_or_the_gateway_can(agent, url, peer):
    context = str(uuid.uuid4())
    replies = [await agent.ask(text, context=context) for text in (peer.count(2).text, "fail")]
    if url == peer.url and "1.0" not in peer.name:
        with pytest.raises(anya2a.AgentError) as refusal:
            await agent.list(context=context)
        # On REST, the route answers 500 in Python and 404 in JavaScript.
        assert refusal.value.code == {"py-0.3-rest": -32603, "js-0.3-rest": -32601}.get(peer.name, -32004)
    else:
        listed = {reply.task_id: reply.text for reply in await agent.list(context=context)}
        assert listed == {replies[0].task_id: "1 2 ", replies[1].task_id: "It broke."}


async def test_errors_keep_their_meaning(agent, url, peer):
    with pytest.raises(anya2a.TaskNotFound):
        await agent.get("no-such-task")
    with pytest.raises(anya2a.TaskNotFound):
        await agent.cancel("no-such-task")
    if url == peer.url and peer.name == "py-0.2":
        return  # It cancels even a task that has ended.
    failed = await agent.ask("fail")
    with pytest.raises(anya2a.TaskNotCancelable):
        await agent.cancel(failed.task_id)
