"""A model's response, put together from the pieces of its stream.

Whatever the model attached to its message or to a call is kept under the name that it gave, known to us or not.
Gemini, DeepSeek and Claude refuse a history that lacks their signatures or their reasoning.
"""

import json
import re
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from anya2a._model import exact

#: Fields whose pieces are running text. In any other, a value that every piece repeats is a label.
_PROSE = frozenset({"text", "summary", "thinking", "reasoning", "reasoning_content", "reasoning_text"})
#: OpenAI has `length` and `content_filter`. Other endpoints have their own words, for a good end too.
_STOPPED_EARLY = re.compile("length|max_|filter|safety|recitation|sensitive|error|abort|malformed|insufficient", re.I)
#: In place of an empty message, after which Mistral, Moonshot and Claude would refuse every request.
SILENCE = "..."


@dataclass
class Call:
    """A tool call, as the model wrote it."""

    id: str
    name: str = ""
    arguments: str = ""
    attached: dict[str, Any] = field(default_factory=dict)

    def parsed(self) -> dict[str, Any] | None:
        """None unless the arguments are one JSON object."""
        try:
            value = exact.mended(json.loads(self.arguments.strip() or "{}", parse_constant=int))  # NaN is not JSON.
        except (ValueError, RecursionError):
            return None
        return value if isinstance(value, dict) else None

    def written(self) -> dict[str, Any]:
        # An endpoint may parse the arguments in the history, so broken ones are kept only in their result.
        function = {"name": self.name, "arguments": self.arguments if self.parsed() else "{}"}
        return {**self.attached, "id": self.id, "type": "function", "function": function}


class Response:
    def __init__(self) -> None:
        self.begun = False
        self.spoke = False
        #: Its tokens, if the endpoint counted them.
        self.usage: dict[str, float] = {}
        self._reason: str | None = None
        self._content: list[Any] = []  # Text, or Mistral's chunks of text and thinking.
        self._attached: list[dict[str, Any]] = []
        self._held = ""  # What may be reasoning, or the first half of a surrogate pair.
        self._calls: list[Call] = []
        self._at: dict[int | None, Call] = {}

    def add(self, choice: dict[str, Any]) -> str:
        """Take a piece, and give the text of the answer that it adds."""
        self._reason = choice.get("finish_reason") or self._reason
        delta = dict(choice.get("delta") or {})
        self.begun |= bool(delta or self._reason)
        for piece in delta.pop("tool_calls", None) or ():
            self._add_to_call(piece)
        refusal = delta.pop("refusal", None)
        content = delta.pop("content", None) or refusal or []
        chunks = content if isinstance(content, list) else [content]
        self._content += chunks
        self._attached += [delta] if delta else []
        self._held += _said(chunks)
        if not (text := self._held if self.spoke else _past_reasoning(self._held)):
            return ""
        text, self._held = (text[:-1], text[-1]) if "\ud800" <= text[-1] <= "\udbff" else (text, "")
        self.spoke = True
        return str(exact.mended(text))

    def rest(self) -> str:
        """The text that `add` was still holding back."""
        return "" if "<think>" in self._held else str(exact.mended(self._held))

    @property
    def cut_off(self) -> str | None:
        """Why the model did not finish, if it did not."""
        if self._reason is None:
            return "its stream ended early"
        return f"its finish_reason is {self._reason[:100]!r}" if _STOPPED_EARLY.search(self._reason) else None

    def calls(self) -> list[Call]:
        """Each has an id of its own, without which the endpoint would refuse the results."""
        calls: dict[str, Call] = {}
        for call in self._calls:
            id = call.id if call.id and call.id not in calls else f"call_{uuid.uuid4().hex}"
            calls[id] = Call(*exact.mended([id, call.name, call.arguments, call.attached]))
        return list(calls.values())

    def message(self, calls: list[Call]) -> dict[str, Any]:
        """The response as it goes in the history, with those of its calls that are made."""
        content: Any = _said(self._content) or (None if calls else SILENCE)
        if not all(isinstance(chunk, str) for chunk in self._content):
            content = _joined([[{"type": "text", "text": c} if isinstance(c, str) else c for c in self._content]])
        message = exact.mended({**(_joined(self._attached) or {}), "role": "assistant", "content": content})
        return {**message, "tool_calls": [call.written() for call in calls]} if calls else message

    def _add_to_call(self, piece: dict[str, Any]) -> None:
        attached = {key: value for key, value in piece.items() if key not in ("index", "id", "type", "function")}
        function, id = piece.get("function") or {}, piece.get("id") or ""
        name, arguments = function.get("name") or "", function.get("arguments") or ""
        arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
        call = self._at.get(piece.get("index"))
        # Some endpoints give every call one index, or one id. So a name and an object after a whole one begin a call.
        again = bool(
            call and name and arguments[:1] == "{" and call.arguments.rstrip()[-1:] == "}" and call.parsed() is not None
        )
        if call and again and id and (id, name, arguments) == (call.id, call.name, call.arguments):
            arguments = ""  # The whole call, repeated at the end.
        elif call is None or again or (id and call.id not in ("", id)) or (name and call.name not in ("", name)):
            call = self._at[piece.get("index")] = Call(id)
            self._calls.append(call)
        call.id, call.name = call.id or id, call.name or name
        call.arguments += arguments
        call.attached = _joined([call.attached, attached])


def _said(chunks: Iterable[Any]) -> str:
    return "".join(c if isinstance(c, str) else c["text"] if c.get("type") == "text" else "" for c in chunks)


def _past_reasoning(start: str) -> str:
    """A server that does not parse a model's reasoning leaves it in tags at the start of the text."""
    if start.lstrip().startswith("<think>"):
        return start.partition("</think>")[2].lstrip()
    return "" if "<think>".startswith(start.lstrip()) else start


def _joined(pieces: list[Any], name: str = "") -> Any:
    """The value of a field that was streamed in pieces. None if it had none."""
    pieces = [piece for piece in pieces if piece is not None]
    pieces = [piece for piece in pieces if type(piece) is type(pieces[-1])]
    match pieces:
        case [str(), *_]:
            is_label = name not in _PROSE and len(set(pieces) - {""}) == 1
            return max(pieces) if is_label else "".join(pieces)
        case [dict(), *_]:
            fields: dict[str, list[Any]] = {}
            for key, value in (item for piece in pieces for item in piece.items() if item[1] is not None):
                fields.setdefault(key, []).append(value)
            return {key: _joined(values, key) for key, values in fields.items()}
        case [list(), *_]:
            blocks: list[list[Any]] = []
            for item in (item for piece in pieces for item in piece):
                if blocks and _continues(blocks[-1][0], blocks[-1][-1], item):
                    blocks[-1].append(item)
                else:
                    blocks.append([item])
            return [_joined(block) if len(block) > 1 else block[0] for block in blocks]
    return pieces[-1] if pieces else None


def _continues(first: Any, last: Any, item: Any) -> bool:
    """Whether an item is more of a block of text. A signature comes last, and is good only for the whole block."""
    if not (isinstance(first, dict) and isinstance(item, dict)) or _PROSE.isdisjoint(first) or last.get("signature"):
        return False
    return all(item.get(key) in (None, first.get(key)) for key in ("type", "index", "id"))
