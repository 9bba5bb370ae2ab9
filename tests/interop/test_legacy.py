"""The packages that speak 0.1, with the official 1.0 SDK on the gateway's other side.

a2a-min's client can do enough to be in test_clients.py.
"""

import subprocess

import pytest

import anya2a
from anya2a import DataPart, FilePart
from tests.interop.callers import Seen
from tests.support.peers import ClientError, PeerAgent, installed
from tests.support.processes import Gateway, scratch_env

LEGACY = ["a2a-min", "fasta2a"]
each_agent = pytest.mark.parametrize("name", LEGACY)


@pytest.fixture(scope="module")
def peers(tmp_path_factory):
    home = tmp_path_factory.mktemp("agents")
    with PeerAgent("a2a-min", home) as one, PeerAgent("fasta2a", home) as two, PeerAgent("py-1.0", home) as three:
        yield {peer.name: peer for peer in (one, two, three)}


@pytest.fixture(scope="module")
def gateway(peers, tmp_path_factory):
    with Gateway(
        tmp_path_factory.mktemp("gateway"), *[f"{name}={peer.url}" for name, peer in peers.items()]
    ) as gateway:
        yield gateway


@pytest.fixture(params=["direct", "gateway"])
async def agent(request, name, peers, gateway):
    async with anya2a.connect(peers[name].url if request.param == "direct" else gateway.base(name)) as agent:
        yield agent


@each_agent
async def test_an_answer_comes_once(agent, name, peers, tmp_path):
    text = str(tmp_path)
    stream = agent.stream(text)
    assert [event.text async for event in stream if event.kind == "text"] == [text.upper()]
    for reply in (stream.reply, await agent.get(stream.reply.task_id)):
        assert (reply.state, reply.text) == ("completed", text.upper())
    assert peers[name].times_heard(text) == 1


@each_agent
async def test_a_question_is_answered_in_the_same_task(agent):
    asked = await agent.ask("ask")
    assert (asked.state, asked.text, asked.question) == ("input-required", "Which city?", "Which city?")
    reply = await agent.ask("Oslo", task=asked.task_id)
    assert (reply.state, reply.text, reply.task_id) == ("completed", "Sunny in Oslo.", asked.task_id)


@pytest.mark.parametrize(("name", "reason"), [("a2a-min", "Error: It broke."), ("fasta2a", "The task is failed.")])
async def test_a_task_fails(agent, reason):
    reply = await agent.ask("fail")
    assert (reply.state, reply.reason) == ("failed", reason)


@each_agent
async def test_an_unknown_task_is_not_found(agent):
    with pytest.raises(anya2a.TaskNotFound):
        await agent.get("no-such-task")


@pytest.mark.parametrize("name", ["fasta2a"])
async def test_fasta2a_takes_and_gives_files_and_data(agent):
    reply = await agent.ask("mirror", FilePart(b"\x00\xffab", None, "image/png", "a.png"), {"days": [1, 2]})
    assert reply.artifacts[0].parts == (FilePart(b"ba\xff\x00", None, "image/png", "a.png"), DataPart({"days": [1, 2]}))


async def test_fasta2a_cancels_through_the_gateway(gateway):
    async with anya2a.connect(gateway.base("fasta2a")) as agent:
        asked = await agent.ask("ask")
        assert (await agent.cancel(asked.task_id)).state == "canceled"


async def test_a2a_min_never_cancels(peers):
    async with anya2a.connect(peers["a2a-min"].url) as agent:
        asked = await agent.ask("ask")
        with pytest.raises(anya2a.TaskNotCancelable):
            await agent.cancel(asked.task_id)


@each_agent
@pytest.mark.parametrize("client_name", ["py-1.0", "py-1.0-rest", "js-1.0"])
def test_an_official_client_gets_answers_from_a_legacy_agent(callers, client_name, name, gateway):
    client, url = callers(client_name), gateway.base(name)
    for seen in (client.send(url, "hello"), Seen().read(client.stream(url, "hello"))):
        assert (seen.state, seen.parts) == ("completed", ("HELLO",))
    asked = client.send(url, "ask")
    # A fasta2a agent can speak only in the history: its statuses have no message.
    [task] = client.call("get", url, {"id": asked.id})
    said = task["status"]["message"] if name == "a2a-min" else task["history"][-1]
    assert (asked.state, said["parts"]) == ("input-required", [{"text": "Which city?"}])
    assert client.send(url, "Oslo", task=asked.id).text == "Sunny in Oslo."


@pytest.mark.parametrize(("client_name", "name"), [LEGACY, LEGACY[::-1]])
def test_the_two_that_cannot_talk_directly_can_through_the_gateway(callers, client_name, name, gateway):
    seen = callers(client_name).send(gateway.base(name), "hello")
    assert (seen.state, seen.parts) == ("completed", ("HELLO",))


def test_fasta2as_client_calls_an_official_agent(callers, gateway, peers):
    client, url = callers("fasta2a"), gateway.base("py-1.0")
    sent = client.send(url, peers["py-1.0"].count(3).text)
    assert (sent.state, sent.text) == ("completed", "1 2 3 ")
    assert client.get(url, sent.id) == sent
    failed = client.send(url, "fail")
    assert (failed.state, failed.note) == ("failed", "It broke.")
    with pytest.raises(ClientError) as error:
        client.get(url, "no-such-task")
    assert error.value.reported == -32001


def test_fasta2as_client_sends_and_reads_files_and_data(callers, gateway):
    file = {"type": "file", "file": {"data": "AP9hYg==", "name": "a.png", "mime_type": "image/png"}}
    data = {"type": "data", "data": {"city": "Oslo"}}
    message = {"role": "user", "parts": [{"type": "text", "text": "mirror"}, file, data]}
    [task] = callers("fasta2a").call("send", gateway.base("py-1.0"), {"message": message})
    assert task["artifacts"][0]["parts"] == [{**file, "file": {**file["file"], "data": "YmH/AA=="}}, data]


def test_a2a_cli_sends_gets_and_cancels(callers, gateway, peers, tmp_path):
    client, url = callers("a2a-cli"), gateway.base("py-1.0")
    sent = client.send(url, peers["py-1.0"].count(3).text)
    assert (sent.state, sent.text) == ("completed", "1 2 3 ")
    assert client.get(url, sent.id) == sent
    asked = callers("a2a-min").send(url, "ask")  # a2a-cli cannot read a status that has a message.
    command = [installed("legacy") / "bin" / "a2a-cli", "cancel", asked.id, "--prefix", url]
    subprocess.run(command, env=scratch_env(tmp_path), stdin=subprocess.DEVNULL, check=True)
    assert client.get(url, asked.id).state == "canceled"
