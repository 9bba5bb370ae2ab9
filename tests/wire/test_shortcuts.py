"""What was written for speed must do just what the plain way does."""

import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from anya2a import Artifact, TextPart
from anya2a._hub.events.gathering import Gatherer
from anya2a._model import exact
from anya2a._model.content import Message
from anya2a._model.errors import AgentError, Error
from anya2a._model.task import ArtifactUpdate, Send, State, Status, StatusUpdate, Task
from anya2a._wire.bindings.binding import Dialect, Exchange
from anya2a._wire.bindings.jsonrpc import RpcExchange
from anya2a._wire.bindings.table import DIALECTS
from anya2a._wire.call import Call, Op
from anya2a._wire.dialects.shortcuts import ChunkWriter, read_plain, read_plain_send
from tests.support import strategies

texts = st.builds(TextPart, st.text(max_size=8))
plain = st.builds(Artifact, st.sampled_from(["x", "y", ""]), st.tuples(texts), st.none() | strategies.words)
updates = st.builds(
    ArtifactUpdate,
    plain | plain | strategies.artifacts,
    st.sampled_from([True, True, False]),
    st.sampled_from([False, False, True]),
    st.none() | strategies.metadata,
    st.just("t"),
    st.just("c"),
)


def outcome(read, *arguments):
    try:
        return read(*arguments)
    except Error as error:
        return type(error), error.message


def frame(dialect, update, codec=None):
    [result] = (codec or DIALECTS[dialect].codec.fresh()).write_frames(Call(Op.STREAM), update)
    return exact.dumps({"jsonrpc": "2.0", "id": 1, "result": result})


@pytest.mark.parametrize("dialect", ["1.0", "0.3", "0.2"])
@pytest.mark.parametrize(
    "update",
    [
        ArtifactUpdate(Artifact("x", (TextPart('"é\n'),)), True, task_id="t", context_id="c"),
        StatusUpdate(Status(State.COMPLETED), task_id="t", context_id="c"),
        Task("t", "c", Status(State.SUBMITTED), history=(Message((TextPart("hi"),), "user", "m", "t", "c"),)),
    ],
    ids=["chunk", "state", "task"],
)
def test_a_plain_update_takes_the_short_cut(dialect, update):
    assert read_plain(frame(dialect, update), dialect) == update


@pytest.mark.parametrize("dialect", ["1.0", "0.3", "0.2"])
@pytest.mark.parametrize("reader", ["1.0", "0.3"])
@given(update=updates)
def test_a_chunk_reads_as_it_does_the_general_way(dialect, reader, update):
    data, reader = frame(dialect, update), DIALECTS[reader]
    general = Dialect.read(reader, Op.STREAM, data, reader.codec.fresh())
    assert reader.read(Op.STREAM, data, reader.codec.fresh()) == general


@pytest.mark.parametrize("reader", ["1.0", "0.3"])
@given(
    wrapped=st.booleans(),
    state=st.sampled_from(["TASK_STATE_WORKING", "input-required", "cancelled", "Completed", "odd", "", 2, None]),
    timestamp=st.sampled_from(["2026-01-02T03:04:05.678Z", "2026-01-02T03:04:05", "2026-01-02T03:04+02:00", "", "no"]),
    more=st.fixed_dictionaries({}, optional={"final": st.sampled_from([True, False, None, "false"])}),
    extra=st.sampled_from([{}, {}, {}, {"metadata": {"a": 1}}, {"new": 1}, {"id": "other"}]),
)
def test_a_state_reads_as_it_does_the_general_way(reader, wrapped, state, timestamp, more, extra):
    update = {"taskId": "t", "contextId": "c", "status": {"state": state, "timestamp": timestamp}, **more, **extra}
    result = {"statusUpdate": update} if wrapped else {"kind": "status-update", **update}
    data, reader = exact.dumps({"jsonrpc": "2.0", "id": 1, "result": result}), DIALECTS[reader]
    general = Dialect.read(reader, Op.STREAM, data, reader.codec.fresh())
    assert reader.read(Op.STREAM, data, reader.codec.fresh()) == general


ids = st.sampled_from(["m", "m", "m", "", "a b", "é", "x\n", "\0", "x" * 5000, None, 1])
messages = st.fixed_dictionaries(
    {
        "messageId": ids,
        "role": st.sampled_from(["user", "ROLE_USER", "ROLE_USER", "agent", 1]),
        "parts": st.sampled_from(
            [[{"text": "hi"}], [{"kind": "text", "text": ""}], [], [{"text": "a"}, {"text": "b"}], [{"text": 1}]]
        ),
    },
    optional={"taskId": ids, "contextId": ids, "kind": st.sampled_from(["message", "task"])},
)


@pytest.mark.parametrize("reader", ["1.0", "0.3"])
@given(
    wrapper=st.sampled_from([None, "task", "statusUpdate"]),
    more=st.fixed_dictionaries(
        {}, optional={"history": st.lists(messages, max_size=2), "kind": st.sampled_from(["task", "message"])}
    ),
)
def test_a_task_reads_as_it_does_the_general_way(reader, wrapper, more):
    task = {"id": "t", "contextId": "c", "status": {"state": "submitted"}, **more}
    data = exact.dumps({"jsonrpc": "2.0", "id": 1, "result": {wrapper: task} if wrapper else task})
    reader = DIALECTS[reader]
    general = outcome(Dialect.read, reader, Op.STREAM, data, reader.codec.fresh())
    assert outcome(reader.read, Op.STREAM, data, reader.codec.fresh()) == general


@settings(max_examples=400)
@given(
    method=st.sampled_from(["SendMessage", "SendStreamingMessage", "message/send", "message/stream", "tasks/send"]),
    message=messages,
    configuration=st.none()
    | st.fixed_dictionaries(
        {},
        optional={
            "blocking": st.booleans(),
            "returnImmediately": st.booleans(),
            "acceptedOutputModes": st.sampled_from([[], ["text/plain"]]),
        },
    ),
    call_id=st.sampled_from([1, "a", 10**30, None]),
    stated=st.sampled_from(["", "1.0", "0.3", "0.2", "9.9"]),
    pinned=st.sampled_from([None, None, "1.0", "0.3", "0.1"]),
    media_type=st.sampled_from(["application/json", "application/json", "text/plain"]),
)
def test_a_send_reads_as_it_does_the_general_way(method, message, configuration, call_id, stated, pinned, media_type):
    params = {"message": message} | ({} if configuration is None else {"configuration": configuration})
    body = exact.dumps({"jsonrpc": "2.0", "id": call_id, "method": method, "params": params})
    short, general = (RpcExchange({"a2a-version": stated, "content-type": media_type}, {}, pinned) for _ in range(2))
    assert outcome(short.read_call, body) == outcome(Exchange.read_call, general, body)
    assert type(short.codec) is type(general.codec)
    assert short.refusal(AgentError("no")) == general.refusal(AgentError("no"))


@pytest.mark.parametrize("dialect", ["1.0", "0.3"])
def test_a_plain_send_takes_the_short_cut(dialect):
    send = Send(Message((TextPart("hi"),), "user", "m", None, "c"), wait=False, output_modes=("text/plain",))
    [request] = DIALECTS[dialect].requests(Call(Op.SEND, send=send), None)
    assert read_plain_send(request.body)[2] == send


@pytest.mark.parametrize("dialect", list(DIALECTS))
@given(firsts=st.lists(updates, max_size=3), more=st.lists(texts, max_size=3))
def test_chunks_are_written_as_they_are_the_general_way(dialect, firsts, more):
    stream = [
        update
        for first in firsts
        for update in (first, *(replace(first, artifact=replace(first.artifact, parts=(part,))) for part in more))
    ]
    writer, short, general = ChunkWriter(), DIALECTS[dialect].codec.fresh(), DIALECTS[dialect].codec.fresh()
    written = [writer.write(update, lambda each: frame(dialect, each, short)) for update in stream]
    assert written == [frame(dialect, update, general) for update in stream]


async def test_an_event_after_a_pause_goes_at_once_and_the_next_ones_gather():
    gatherer, sent = Gatherer(), asyncio.Queue()
    gatherer.soon(lambda: sent.put_nowait("first"))
    await asyncio.sleep(0)
    assert sent.get_nowait() == "first"
    gatherer.soon(lambda: sent.put_nowait("second"))
    gatherer.soon(lambda: sent.put_nowait("third"))
    assert (await sent.get(), sent.get_nowait()) == ("second", "third")
