"""What is fuzzed. Each target takes any bytes, and raises only if a promise of the wire layer is broken."""

import json
import re
from contextlib import suppress

from msgspec.structs import replace

from anya2a._model import exact
from anya2a._model.content import Message
from anya2a._model.errors import AgentError, BadReply
from anya2a._model.task import ArtifactUpdate, Page, StatusUpdate, Task
from anya2a._store.records import freeze
from anya2a._wire.bindings import sse
from anya2a._wire.bindings.jsonrpc import RpcExchange
from anya2a._wire.bindings.rest import RestExchange
from anya2a._wire.bindings.table import DIALECTS
from anya2a._wire.call import Call, Op
from anya2a._wire.cards.reader import read_card
from anya2a._wire.cards.writer import served_interfaces, write_card


def stream(data):
    """However a stream is cut, it gives the same events. If it is well formed, a plain reading gives them too."""
    (events, ill_formed), *others = [_parse(data, size) for size in (len(data) + 1, len(data) % 7 + 2, 1)]
    assert others == [(events, ill_formed)] * 2
    lines = re.sub(b"\r\n?", b"\n", data).removeprefix(b"\xef\xbb\xbf")
    if ill_formed:
        # The faults that the parser reads around: bare JSON, `data:` twice, and data straight after a document.
        assert re.search(rb"(?m)^\s*\{|^data: ?data:|^data:.*\}.*\n(.+\n)*data:", lines)
    else:
        assert events == list(_plain_reading(lines))


def _parse(data, size):
    parser = sse.Parser()
    events = [event for at in range(0, len(data), size) for event in parser.feed(data[at : at + size])]
    return events + parser.finish(), parser.ill_formed


def _plain_reading(lines):
    for block in (lines + b"\n\n").split(b"\n\n"):
        fields = [line.partition(b":") for line in block.split(b"\n")]
        names = [value.strip() for name, colon, value in fields if name == b"event" and colon]
        text = b"\n".join(value.removeprefix(b" ") for name, colon, value in fields if name == b"data" and colon)
        if (names or [b""])[-1] not in sse._FILLER_EVENTS and text.strip() not in sse._FILLER_DATA:
            yield text


def reply(data):
    """An agent's reply is refused, or else can be stored and written in every dialect."""
    for dialect in DIALECTS.values():
        if error := dialect.read_failure(data, 400):
            _write_error(error)
        for op in (Op.STREAM, Op.LIST):
            try:
                result = dialect.read(op, data, dialect.codec.fresh())
            except BadReply:
                continue
            except AgentError as error:
                _write_error(error)
                continue
            for event in result.tasks if isinstance(result, Page) else [result]:
                _write_event(event)


def request(data):
    """A caller's request is refused with an error that can be written, or else can be stored and relayed."""
    exchanges = [RpcExchange({}, {}, pinned) for pinned in (None, "1.0", "0.1")]
    paths = ["/message:send", "/tasks/t/pushNotificationConfigs"]
    exchanges += [RestExchange("POST", root + path, {}, {}, None) for root in ("", "/v1") for path in paths]
    with suppress(ValueError, AttributeError, RecursionError):
        query = {key: str(value).encode().decode() for key, value in json.loads(data).items()}
        exchanges += [RestExchange("GET", path, {}, query, None) for path in ("/tasks", "/v1/tasks/t")]
    for exchange in exchanges:
        try:
            call = exchange.read(data)
        except AgentError as error:
            exchange.error(error)
            continue
        if call.send:
            freeze(call.send)
            for dialect in DIALECTS.values():
                dialect.requests(Call(Op.SEND, send=call.send), None)


def card(data):
    """A card is refused, or else can be served in every version and read again."""
    try:
        read = read_card(data)
    except BadReply:
        return
    exact.dumps(write_card(read, "1.0"))
    for version in (None, "1.0", "0.3", "0.1"):
        read_card(exact.dumps(served(read, version)))


def served(card, version):
    return write_card(replace(card, interfaces=served_interfaces("https://a/rpc", "https://a/rest", version)), version)


def _write_event(event):
    whole = isinstance(event, Task)
    updates = whole and [*event.history, *map(ArtifactUpdate, event.artifacts), StatusUpdate(event.status)]
    for each in updates or [event]:
        freeze(each)
    for dialect in DIALECTS.values():
        codec = dialect.codec.fresh()
        exact.dumps(codec.write_event(event) if isinstance(event, Message) else codec.write_frames(Call(Op.GET), event))


def _write_error(error):
    for version in ("1.0", "0.3", "0.1"):
        RpcExchange({}, {}, version).error(error)
        RestExchange("GET", "/", {}, {}, version).error(error)


TARGETS = {target.__name__: target for target in (stream, reply, request, card)}
