"""Codecs, cards and SSE, with no sockets."""

import csv
import itertools
import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from anya2a import AgentError, Artifact, DataPart, FilePart, Message, State, TextPart
from anya2a._model import exact
from anya2a._model.errors import BadReply
from anya2a._model.task import Status, Task
from anya2a._wire.bindings import sse
from anya2a._wire.bindings.jsonrpc import RpcExchange
from anya2a._wire.bindings.table import DIALECTS
from anya2a._wire.call import Op
from anya2a._wire.cards.reader import read_card
from anya2a._wire.cards.writer import served_interfaces, write_card
from tests.support import strategies
from tests.support.processes import ROOT, missing

CARDS = ROOT.parent / "shared" / "cards"
EXACT = [name for name in DIALECTS if name != "0.1-fasta2a"]  # Which must give every file a media type.


def read(dialect, document, op=Op.SEND):
    return DIALECTS[dialect].read(op, exact.dumps(document), DIALECTS[dialect].codec.fresh())


@pytest.mark.parametrize("dialect", EXACT)
@given(message=strategies.messages, artifact=strategies.artifacts, state=st.sampled_from(State))
def test_a_task_survives_every_dialect(dialect, message, artifact, state):
    task = Task("t", "c", Status(state, message, datetime(2026, 1, 2, tzinfo=UTC)), (artifact,), (message,), {"k": 1})
    back = read(dialect, DIALECTS[dialect].codec.fresh().write_event(task))
    if dialect == "0.1":  # Which has no ids for either.
        message, artifact = replace(message, id=back.history[0].id), replace(artifact, id="artifact-0")
        task = replace(task, status=replace(task.status, message=message), artifacts=(artifact,), history=(message,))
    assert back == task


KEYS = "kind task message status state parts content text file data raw url artifact artifacts history id role"
KEYS += " metadata anya2a unknown error code details result params configuration index final messageId bytes"
shapeless = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | st.sampled_from(["", "text", "user", "task", "aGk=", "working"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=5),
    max_leaves=25,
)


@given(shapeless)
def test_any_json_reads_or_is_a_protocol_error(document):
    outcomes = []
    for dialect in DIALECTS:
        for wrapped in (document, {"task": document}, {"kind": "message", "parts": [document]}):
            try:
                outcomes.append(read(dialect, wrapped))
            except AgentError as error:
                outcomes.append(error)
    for method in ("SendMessage", "tasks/send", "message/send", "ListTasks", "tasks/get"):
        for params in (document, {"id": "t", "message": document}):
            try:
                outcomes.append(
                    RpcExchange({}, {}, None).read(exact.dumps({"jsonrpc": "2.0", "method": method, "params": params}))
                )
            except AgentError as error:
                assert error.code == -32602
    assert None not in outcomes


@pytest.mark.parametrize(
    ("dialect", "written", "part"),
    [
        ("1.0", {"text": ""}, TextPart("")),
        ("1.0", {"data": None}, DataPart(None)),
        ("1.0", {"raw": "-_8", "media_type": "a/b"}, FilePart(b"\xfb\xff", media_type="a/b")),
        ("1.0", {"data": {"data": {}}}, DataPart({"data": {}})),
        ("0.3-rest", {"data": {"data": {}}}, DataPart({})),
        ("0.3-rest-python", {"file": {"file_with_bytes": "YUdrPQ=="}}, FilePart(b"hi")),
        ("0.3", {"kind": "data", "data": {"value": [1]}, "metadata": {"data_part_compat": True}}, DataPart([1])),
        ("0.3", {"kind": "hologram", "x": 1}, DataPart({"kind": "hologram", "x": 1})),
        ("0.1", {"type": "file", "file": {"bytes": None, "uri": "u", "name": None}}, FilePart(url="u")),
        ("0.1", {"type": "file", "file": {"mimeType": "a/b", "data": "aGk="}}, FilePart(b"hi", media_type="a/b")),
    ],
)
def test_parts_as_peers_write_them(dialect, written, part):
    assert read(dialect, {"role": "agent", "parts": [written]}).parts == (part,)


@pytest.mark.parametrize(
    ("timestamp", "hour"),
    [
        ("2025-08-01T10:00:00.123456", 10),
        ("2025-08-01T12:00:00+02:00", 10),
        ("2025-08-01T10:00:00.123456789Z", 10),
        ("soon", None),
        (5, None),
    ],
)
def test_a_bad_timestamp_never_costs_the_reply(timestamp, hour):
    task = read("1.0", {"task": {"id": "t", "status": {"state": 3, "timestamp": timestamp}}})
    assert (task.status.state, task.status.timestamp and task.status.timestamp.hour) == ("completed", hour)


def test_0_1_artifacts_that_share_an_index_stay_apart():
    one, two = ({"parts": [{"type": "text", "text": text}]} for text in "ab")
    task = read("0.1", {"id": "t", "status": {"state": "completed"}, "artifacts": [one, two, {**two, "append": True}]})
    assert task.artifacts == (Artifact("artifact-0", (TextPart("a"),)), Artifact("artifact-0-1", (TextPart("bb"),)))


def test_0_1_error_numbers_are_translated_both_ways():
    with pytest.raises(AgentError) as error:
        read("0.1", {"error": {"code": -32006, "message": "no streaming"}})
    assert error.value.code == -32004
    assert json.loads(RpcExchange({}, {}, "0.1").error(BadReply("x")).body)["error"]["code"] == -32603


def test_a_message_with_no_kind_is_told_by_its_shape():
    assert isinstance(read("0.3", {"result": {"role": "agent", "parts": [{"text": "hi"}]}}), Message)


STREAM = '\ufeff: hi\r\n\r\ndata: {"a":\r\ndata: 1}\r\n\r\n'
STREAM += 'event: ping\ndata: x\n\ndata:\n\nid: 3\rdata:"\u2028"\r\rdata: [DONE]\n\n'


@given(st.lists(st.integers(0, len(STREAM.encode()))))
def test_sse_is_the_same_however_it_is_cut(cuts):
    raw, parser, edges = STREAM.encode(), sse.Parser(), [0, *sorted(cuts), None]
    events = [event for start, end in itertools.pairwise(edges) for event in parser.feed(raw[start:end])]
    assert events + parser.finish() == [b'{"a":\n1}', '"\u2028"'.encode()]


def test_every_sample_card_reads_as_expected():
    if not CARDS.is_dir():
        missing("the sample cards in ../shared/cards")
    rows = list(csv.DictReader((CARDS / "expected.tsv").read_text("utf-8").splitlines(), delimiter="\t"))
    assert len(rows) >= 25
    for row in rows:
        raw = (CARDS / row["file"]).read_bytes()
        if row["is_card"] == "no":
            with pytest.raises(BadReply, match="not an A2A agent card"):
                read_card(raw)
            continue
        card = read_card(raw)
        version = max(interface.version or "" for interface in card.interfaces) or "unsure"
        assert (card.name, len(card.skills), version) == (row["name"], int(row["skills"]), row["dialect"]), row["file"]
        assert read_card(b"\xef\xbb\xbf" + raw.replace(b"\n", b"\r\n")) == card


def test_a_card_with_no_name_is_flawed_but_a_lone_url_is_no_card():
    card = read_card(b'{"name": null, "url": "https://a.test", "capabilities": {}}')
    assert (card.name, card.flaws[0].problem) == ("agent", "It has no name.")
    with pytest.raises(BadReply, match="not an A2A agent card"):
        read_card(b'{"url": "https://a.test"}')


def test_security_schemes_cross_versions_and_a_bad_one_voids_nothing():
    schemes = {"k": {"type": "apiKey", "in_": "header", "name": "X-Key"}, "odd": {"type": "psychic"}}
    card = read_card(exact.dumps({"name": "A", "url": "u", "securitySchemes": schemes, "security": [{"k": []}]}))
    assert any("odd" in flaw.problem for flaw in card.flaws)
    card = replace(card, interfaces=served_interfaces("r", "h", None))
    assert write_card(card, "1.0")["securitySchemes"] == {
        "k": {"apiKeySecurityScheme": {"name": "X-Key", "location": "header"}}
    }
    for version in ("1.0", "0.3", None):
        back = read_card(exact.dumps(write_card(card, version)))
        assert (back.security_schemes, back.security) == (card.security_schemes, ({"k": ()},))
