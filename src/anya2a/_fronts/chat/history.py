"""A chat request's messages, and what an agent is sent of them."""

import base64
import binascii
import hashlib
import re
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from anya2a._model import exact
from anya2a._model.content import FilePart, Part, TextPart, text_of
from anya2a._model.errors import Declined

_DATA_URL = re.compile(r"data:([^;,]*)[^,]*;base64,(.*)", re.DOTALL)
#: Open WebUI puts what it has retrieved before the newest message.
_RETRIEVED = re.compile(r"\A### Task:.*</(?:context|user_query)>\s*", re.DOTALL)


class Said(Struct, frozen=True):
    role: str
    parts: tuple[Part, ...]

    @property
    def text(self) -> str:
        """Without the space around it, which chat apps trim."""
        return text_of(self.parts, "\n").strip()

    @property
    def files(self) -> list[Part]:
        return [part for part in self.parts if type(part) is FilePart]

    @property
    def is_system(self) -> bool:
        return self.role in ("system", "developer")

    def as_typed(self) -> "Said":
        return Said(self.role, (TextPart(_RETRIEVED.sub("", self.text)), *self.files))


def read_messages(values: Any) -> list[Said]:
    if type(values) is not list or not all(type(each) is dict and type(each.get("role")) is str for each in values):
        raise Declined("invalid", "messages must be a list of objects, each with a role.")
    said = [Said(each["role"], _read_content(each.get("content"))) for each in values]
    last = next((each for each in reversed(said) if not each.is_system), None)
    if last is None or last.role != "user" or not last.parts:
        raise Declined("invalid", "The last message must be the user's, and have content.")
    return said


def _read_content(content: Any) -> tuple[Part, ...]:
    if not content or type(content) is str:
        return (TextPart(content),) if content else ()
    try:
        return tuple(map(_read_part, content))
    except (TypeError, KeyError, AttributeError, binascii.Error, ValueError):
        raise Declined(
            "invalid", "content must be text, or a list of text, image_url, input_audio and file parts."
        ) from None


def _read_part(part: Any) -> Part:
    kind = part["type"]
    value = part[kind]
    if kind in ("text", "refusal") and type(value) is str:
        return TextPart(value)
    if kind == "input_audio":
        return FilePart(base64.b64decode(value["data"], validate=True), None, f"audio/{value['format']}")
    address, name = (value["url"], None) if kind == "image_url" else (value["file_data"], value.get("filename"))
    name = None if name is None else str(name)
    if inline := _DATA_URL.fullmatch(address):
        return FilePart(base64.b64decode(inline[2], validate=True), None, inline[1] or None, name)
    return FilePart(None, address) if kind == "image_url" else FilePart(base64.b64decode(address), filename=name)


def as_answer(message: Said) -> Said:
    """A yes or a no goes without retrieved text, since only a bare yes approves."""
    typed = message.as_typed()
    return typed if typed != message and re.fullmatch(r"(?i)(y|yes|n|no)[.!]*", typed.text) else message


def format_1_digest(owner: str, agent_id: str, history: Sequence[Said]) -> str:
    """Of the links that a log had before it was migrated."""
    shown = [(each.role, each.text, each.files) for each in history]
    return hashlib.sha256(exact.dumps((owner, agent_id, shown))).hexdigest()


def with_transcript(history: Sequence[Said], message: Said) -> tuple[Part, ...]:
    """The message, for an agent that has not heard what came before it."""
    lines = "\n\n".join(f"{each.role}: {each.text}" for each in history if each.text)
    files = [part for each in history for part in each.files]
    if not lines:
        return (*files, *message.parts)
    # One text part, since some agents read only the first.
    text = TextPart(f"The conversation so far:\n\n{lines}\n\nThe user now says:\n\n{message.text}")
    return (text, *files, *message.files)
