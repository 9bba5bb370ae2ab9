"""Parts, and the messages and artifacts made of them.

The log stores these structs as JSON, so their tags and field names are part of the database format.
"""

from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct, structs

from anya2a._model import exact
from anya2a._model.errors import UsageError

Metadata = dict[str, Any]

#: The one metadata key under which anya2a keeps what it adds.
OWN_KEY = "anya2a"


class Value(Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True):
    """Base of the model's immutable values."""


class TextPart(Value, frozen=True, tag="text"):
    text: str
    media_type: str | None = None
    filename: str | None = None
    metadata: Metadata | None = None


class FilePart(Value, frozen=True, tag="file"):
    """A file, as its `content` or as a `url` that anya2a never fetches."""

    content: bytes | None = None
    url: str | None = None
    media_type: str | None = None
    filename: str | None = None
    metadata: Metadata | None = None

    def __post_init__(self) -> None:
        if (self.content is None) == (self.url is None):
            raise UsageError("A FilePart takes either content or url.")


class DataPart(Value, frozen=True, tag="data"):
    """Any JSON value."""

    data: Any
    media_type: str | None = None
    filename: str | None = None
    metadata: Metadata | None = None


Part = TextPart | FilePart | DataPart

#: What users may give wherever a part is wanted.
Content = str | bytes | dict[str, Any] | list[Any] | Part


class Message(Value, frozen=True, tag="message"):
    parts: tuple[Part, ...]
    role: Literal["user", "agent"] = "agent"
    id: str = ""
    task_id: str | None = None
    context_id: str | None = None
    reference_task_ids: tuple[str, ...] = ()
    extensions: tuple[str, ...] = ()
    metadata: Metadata | None = None

    @property
    def text(self) -> str:
        """The text parts, one to a line. With no text, the data parts as JSON."""
        return text_of(self.parts, "\n") or data_as_text(self.parts)


class Artifact(Value, frozen=True):
    id: str
    parts: tuple[Part, ...]
    name: str | None = None
    description: str | None = None
    extensions: tuple[str, ...] = ()
    metadata: Metadata | None = None

    @property
    def text(self) -> str:
        """The text parts with nothing between them, since agents store each streamed chunk as a part."""
        return text_of(self.parts, "")


def text_of(parts: Iterable[Part], separator: str) -> str:
    return separator.join([part.text for part in parts if type(part) is TextPart])


def data_as_text(parts: Iterable[Part]) -> str:
    return "\n".join(exact.dumps(part.data).decode() for part in parts if type(part) is DataPart)


def as_part(content: Content) -> Part:
    """A part for what a user gave, checked and copied so that it can always be stored and sent."""
    match content:
        case str():
            return TextPart(checked_json(content) if not content.isascii() else str(content))
        case bytes():
            return FilePart(content)
        case dict() | list():
            return DataPart(checked_json(content))
        case DataPart():
            return structs.replace(content, data=checked_json(content.data))
        case TextPart() | FilePart():
            return content
    raise UsageError(f"A {type(content).__name__} cannot be a part. Give text, bytes, a dict, a list or a part.")


def checked_json(value: Any) -> Any:
    try:
        return exact.loads(exact.dumps(value))
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"This content cannot be sent as JSON: {error}") from error
