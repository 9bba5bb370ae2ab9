"""Parts, and the messages and artifacts made of them.

The log stores these structs as JSON, so their tags and field names are part of the database format.
"""

import mimetypes
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol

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


class Dataclass(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]


class PydanticModel(Protocol):
    def model_dump_json(self) -> str: ...


#: What users may give wherever a part is wanted.
Content = str | bytes | Path | dict[str, Any] | list[Any] | Part | Dataclass | PydanticModel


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


def text_of(parts: Sequence[Part], separator: str) -> str:
    if len(parts) == 1 and type(only := parts[0]) is TextPart:
        return only.text
    return separator.join([part.text for part in parts if type(part) is TextPart])


def data_as_text(parts: Iterable[Part]) -> str:
    return "\n".join(exact.dumps(part.data).decode() for part in parts if type(part) is DataPart)


def as_parts(contents: Iterable[Content]) -> tuple[Part, ...]:
    """A list is data, unless it holds parts or files: then it is those."""
    parts: list[Part] = []
    for content in contents:
        if isinstance(content, list) and any(isinstance(item, Part | Path | bytes) for item in content):
            parts += as_parts(content)
        else:
            parts.append(_as_part(content))
    return tuple(parts)


def _as_part(content: Content) -> Part:
    """A part for what a user gave, checked and copied so that it can always be stored and sent."""
    match content:
        case str():
            return TextPart(checked_json(content) if not content.isascii() else str(content))
        case bytes():
            return FilePart(content)
        case Path():
            return _read_file(content)
        case dict() | list():
            return DataPart(checked_json(content))
        case DataPart():
            return structs.replace(content, data=checked_json(content.data))
        case TextPart() | FilePart():
            return content
    if hasattr(type(content), "__dataclass_fields__") or hasattr(type(content), "model_dump"):
        return DataPart(checked_json(content))
    kinds = "text, bytes, a path, a dict, a list, a dataclass, a Pydantic model or a part"
    raise UsageError(f"Content is {kinds}, not {type(content).__name__}.")


def _read_file(path: Path) -> FilePart:
    try:
        media_type = mimetypes.guess_type(path.name)[0] or "application/octet-stream"
        return FilePart(path.read_bytes(), None, media_type, path.name.encode(errors="replace").decode())
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error


def checked_json(value: Any) -> Any:
    return checked_and_written(value)[0]


def checked_and_written(value: Any) -> tuple[Any, bytes]:
    """The value as JSON gives it back, and that JSON."""
    try:
        return exact.loads(body := exact.dumps(value)), body
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"This content cannot be sent as JSON: {error}") from error
