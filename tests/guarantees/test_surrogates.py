"""Half a surrogate pair costs an answer one character, wherever it comes from."""

import json
import sys

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import anya2a
from anya2a._model import exact
from tests.support.configs import configure
from tests.support.hubs import serving
from tests.support.model import ScriptedModel
from tests.support.processes import ROOT
from tests.support.standin import StandIn

CUT, MENDED = "a\ud83d b", "a\ufffd b"


@given(st.text(st.sampled_from('\ud83d\ude00😀\\ud83"é'), max_size=8))
@example("\\ud83d\ud83d")
def test_only_the_halves_are_replaced(text):
    whole = "".join("\ufffd" if "\ud800" <= each <= "\udfff" else each for each in json.loads(json.dumps(text)))
    assert exact.loads(json.dumps({text: [text]}).encode()) == {whole: [whole]}
    assert json.loads(exact.dumps({text: [text]})) == {whole: [whole]}


def test_the_rest_of_the_document_stays_exact():
    document = exact.loads(b'[1.10, "\\uDC00", "\xed\xa0\xbd"]')
    assert exact.dumps([*document, "\ud800"]).decode() == '[1.10,"\ufffd","\ufffd","\ufffd"]'


class Cutting(StandIn):
    """Echoes, with half an emoji in place of each #."""

    async def _send(self, request, params, streams):
        return await super()._send(request, json.loads(json.dumps(params).replace("#", "\\ud83d")), streams)


@pytest.mark.parametrize("dialect", ["0.1", "0.2", "0.3", "0.3-rest", "1.0", "1.0-rest"])
@pytest.mark.parametrize("streaming", [True, False])
async def test_from_a_remote_agent(monkeypatch, dialect, streaming):
    monkeypatch.setattr("tests.support.standin.frame", lambda value: f"data: {json.dumps(value)}\n\n".encode())
    with Cutting(dialect, streaming) as standin:
        async with anya2a.connect(standin.url) as agent:
            assert (await agent.ask("a# b")).text == MENDED


@pytest.mark.parametrize(
    "work",
    [
        lambda turn: CUT,
        lambda turn: turn.write(CUT),
        lambda turn: anya2a.TextPart(CUT),
        lambda turn: anya2a.Message((anya2a.TextPart(CUT),)),
        lambda turn: turn.status("completed", CUT),
        lambda turn: {"said": CUT},
    ],
)
async def test_from_a_function(tmp_path, work):
    async with serving(anya2a.create_app({"a": work}, db=tmp_path / "log.db")) as url, anya2a.connect(url) as agent:
        reply = await agent.ask("hi")
    assert (reply.state, MENDED in reply.text) == ("completed", True)


@pytest.mark.process
async def test_from_a_coding_cli(tmp_path):
    configure(tmp_path, {"type": "acp", "name": "c", "command": [sys.executable, f"{ROOT}/tests/agents/acp_agent.py"]})
    async with anya2a.connect("c") as agent:
        assert (await agent.ask("half")).text == MENDED


async def test_from_a_model_whose_pair_is_joined_across_pieces():
    pieces = [json.dumps({"choices": [{"delta": {"content": text}}]}) for text in (CUT, "\ud83d", "\ude00", "\ud83d")]
    with ScriptedModel([f"data: {piece}\n\n".encode() for piece in pieces], "Again.") as model:
        async with anya2a.Conversation("m", base_url=model.base_url) as chat:
            assert [await chat.ask("One"), await chat.ask("Two")] == [f"{MENDED}😀\ufffd", "Again."]
