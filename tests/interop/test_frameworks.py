"""Agent frameworks' own servers and clients. The model says a few words, calls a tool, and then answers."""

import json

import pytest

import anya2a
from tests.interop.frameworks import SERVERS, FrameworkServer, ask_with_own_client
from tests.interop.mock_model import MockModel
from tests.support import readers
from tests.support.processes import Gateway

pytestmark = pytest.mark.heavy

ANSWER = "Six times seven is 42."
LINES, GLUED = f"Let me check.\n{ANSWER}", f"Let me check.{ANSWER}"
#: The answer, and then what a reader has that cannot take text back.
EXPECTED = {
    "adk": (ANSWER, ANSWER),
    "adk-stream": (ANSWER, LINES),
    "strands": (ANSWER, GLUED),
    "strands-artifacts": (GLUED, GLUED),
    "agno": (LINES, LINES),
    "agent-framework": (LINES, LINES),
    "agent-framework-stream": (LINES, LINES),
    "fasta2a": (ANSWER, GLUED),
    "mastra": (GLUED, GLUED),
}
#: They send nothing of the answer until the model has finished.
UNSTREAMED = ("adk", "agent-framework")


@pytest.fixture(scope="module")
def model():
    with MockModel() as model:
        yield model


@pytest.fixture(scope="module", params=SERVERS)
def server(request, model, tmp_path_factory):
    with FrameworkServer(request.param, tmp_path_factory.mktemp("agent"), model) as server:
        yield server


@pytest.fixture(scope="module")
def gateway(server, tmp_path_factory):
    home = tmp_path_factory.mktemp("gateway")
    config = {"providers": [{"type": "a2a", "name": "sums", "baseUrl": server.url}], "mcp": {"wait": 1}}
    (home / "agents.json").write_text(json.dumps(config))
    with Gateway(home) as gateway:
        yield gateway


@pytest.mark.parametrize("front", ["python", "python_relayed", "a2a", "cli", "chat_streamed", "mcp"])
def test_the_answer_begins_before_the_turn_ends_and_arrives_whole_and_once(server, gateway, model, front):
    """The model keeps back its last token until the reader has some text."""
    (model.release if server.name in UNSTREAMED else model.hold)()
    read = getattr(readers, front)(server.url, gateway, "sums", "sum", model.release)
    assert read.strip() == EXPECTED[server.name][front in ("cli", "chat_streamed", "mcp")]


def test_an_unstreamed_chat_gets_only_the_answer(server, gateway, model):
    assert readers.chat_whole(server.url, gateway, "sums", "sum", None).strip() == EXPECTED[server.name][0]


@pytest.mark.parametrize("relayed", [False, True])
async def test_a_second_turn_keeps_its_context(server, gateway, relayed):
    async with anya2a.connect(gateway.base("sums") if relayed else server.url) as agent:
        reply = await agent.ask("recall", context=(await agent.ask("sum")).context_id)
    # Agent Framework's executor starts a new session for each message.
    assert reply.text.strip() == f"You said: {'recall' if server.peer == 'agent-framework' else 'sum'}"


def test_its_own_client_gets_the_whole_answer_from_the_gateway(server, gateway, tmp_path):
    relayed = gateway.base("sums") + ("1.0/" if server.peer == "fasta2a" else "")
    own, ours = ask_with_own_client(server.peer, tmp_path, "sum", server.url, relayed)
    for way, text in ours.items():
        assert "".join(text.split()).count(ANSWER.replace(" ", "")) == 1, (way, text, own[way])
