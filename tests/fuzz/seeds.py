"""Valid inputs to start from, and mutations that keep enough of their form to reach the parser and the codecs."""

import inspect
import json
import re
from datetime import UTC, datetime
from pathlib import Path

from anya2a._model import exact
from anya2a._model.card import Card, Skill
from anya2a._model.content import Artifact, DataPart, FilePart, Message, TextPart
from anya2a._model.errors import AgentError
from anya2a._model.task import ArtifactUpdate, Page, Query, Send, State, Status, StatusUpdate, Task
from anya2a._wire.bindings.jsonrpc import RpcExchange
from anya2a._wire.bindings.rest import RestExchange
from anya2a._wire.bindings.table import DIALECTS
from anya2a._wire.call import Call, Op
from tests.fuzz.targets import served

_WIRE = Path(inspect.getfile(Call)).parent
#: The short strings in the wire layer's source, which take in every field's name.
WORDS = sorted({word for path in _WIRE.rglob("*.py") for word in re.findall(r'"([\w/.-]+)"', path.read_text("utf-8"))})
ODD = [None, True, 0, -1, 2**63, 10**400, 1e308, 0.5, "", "\0", "²", "9" * 5000, "=", "http://[", [], {}, [[]], [{}]]
ODD += ["0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59"]
#: What streams are made of, with a byte order mark and a byte that is no UTF-8.
PIECES = [b"\n", b"\r", b"\r\n", b"\n\n", b":", b" ", b"data:", b"data: ", b"data", b"event: ", b"ping", b"id: 1"]
PIECES += [b"[DONE]", b'{"a":1}', b"\xef\xbb\xbf", b"\xff", b""]


def seeds(target):
    parts = (TextPart("a"), DataPart([1]), FilePart(b"b", filename="f"), FilePart(url="https://example.com/"))
    message = Message(parts, "user", "m", "t", "c", metadata={"k": 1}, extensions=("e",), reference_task_ids=("r",))
    status, artifact = Status(State.WORKING, message, datetime(2025, 1, 1, tzinfo=UTC)), Artifact("a", parts, "n")
    task = Task("t", "c", status, (artifact,), (message,))
    if target == "stream":
        yield b"\xef\xbb\xbfdata: 1\r\n\r\nevent: ping\rdata: 2\r\r: note\nid: 1\ndata: 3\r\ndata:4\n\ndata: [DONE]"
        yield b'event: error\ndata: {"a":\ndata:  1}\n\n: keep-alive\n\ndata:\n\nretry: 5\ndata: {"b":2}\n\n'
        yield b'{"bare":1}\r\ndata: data: {"twice":2}\n\ndata: {"close":3}\ndata: {"together":4}\n'
    elif target == "card":
        scheme = {"type": "oauth2", "flows": {"clientCredentials": {"tokenUrl": "https://example.com/", "scopes": {}}}}
        more = {"url": "https://example.com/", "securitySchemes": {"s": scheme}, "security": [{"s": ["x"]}]}
        for version in (None, "1.0", "0.3", "0.1"):
            yield exact.dumps(served(Card("n", "d", "1", (Skill("i", "n", "d", ("t",)),)), version) | more)
    for dialect in DIALECTS.values():
        codec = dialect.codec.fresh()
        if target == "reply":
            events = [task, message, StatusUpdate(status, None, "t", "c"), ArtifactUpdate(artifact, task_id="t")]
            yield from (exact.dumps(codec.write_event(event)) for event in events)
            yield exact.dumps(codec.write_page(Page((task,), "next", 1), Query()))
            error = AgentError("no", data={"k": 1}, task_id="t")
            yield RpcExchange({}, {}, codec.version).error(error).body
            yield RestExchange("GET", "/", {}, {}, codec.version).error(error).body
        elif target == "request":
            hook = {"url": "https://example.com/", "authentication": {"schemes": ["Bearer"], "credentials": "c"}}
            query = codec.write_params(Call(Op.LIST, query=Query("c", State.WORKING, status.timestamp)))
            named = {"id": "t", "taskId": "t", "pushNotificationConfig": hook, "historyLength": 1, **hook, **query}
            for params in (codec.write_send(Send(message, task_name="t")), named):
                yield exact.dumps(params)
                yield from (
                    exact.dumps({"jsonrpc": "2.0", "id": 1, "method": m, "params": params}) for m in codec.methods
                )


def spliced(data, dice):
    """The stream with a piece put in at one place, perhaps over a few of its bytes."""
    at = dice.choice([dice.randint(0, len(data)), *(found.end() for found in re.finditer(b"^|[\r\n:]", data))])
    return data[:at] + dice.choice(PIECES) + data[at + dice.choice([0, 0, 1, 5]) :]


def mutated(data, dice):
    """The document with one value replaced, added or removed."""
    nodes = [root := json.loads(data)]
    for node in nodes:
        nodes += node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    value = dice.choice(dice.choice([ODD, WORDS, nodes]))
    value = json.loads(json.dumps(dice.choice([value, value, [value], {dice.choice(WORDS): value}])))
    holder = dice.choice([node for node in nodes if isinstance(node, dict | list)] or [[]])
    if isinstance(holder, list):
        at = dice.randint(0, len(holder))
        holder[at : at + dice.randint(0, 1)] = [value] * dice.randint(0, 2)
    elif holder and dice.random() < 0.15:
        del holder[dice.choice(list(holder))]
    else:
        holder[dice.choice(dice.choice([list(holder) or WORDS, WORDS]))] = value
    return json.dumps(root).encode()
