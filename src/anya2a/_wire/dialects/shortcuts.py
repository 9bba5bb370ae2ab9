"""Short cuts for chunks of plain text and bare changes of state, which are nearly all the events of a stream.

Each gives exactly what the general way would, and leaves anything else to it.
"""

import secrets
from collections.abc import Callable
from typing import Generic, Literal, TypeVar

import msgspec
from msgspec.json import Decoder
from msgspec.structs import replace

from anya2a._model import exact
from anya2a._model.content import Artifact, TextPart
from anya2a._model.task import ArtifactUpdate, State, Status, StatusUpdate
from anya2a._wire.dialects.fields import read_time
from anya2a._wire.dialects.reader import read_state

T = TypeVar("T")


class _Strict(msgspec.Struct, forbid_unknown_fields=True, rename="camel", gc=False):
    """Any other field, or any null, fails the short cut."""


class _Part(_Strict):
    text: str
    kind: Literal["text"] = "text"


class _Artifact(_Strict):
    artifact_id: str
    parts: tuple[_Part]
    name: str = ""


class _Chunk(_Strict, tag_field="kind", tag="artifact-update"):
    task_id: str
    context_id: str
    artifact: _Artifact
    append: bool  # What a missing one means depends on the dialect.
    last_chunk: bool = False

    def event(self) -> ArtifactUpdate:
        stated = self.artifact
        artifact = Artifact(stated.artifact_id or "artifact-0", (TextPart(stated.parts[0].text),), stated.name or None)
        return ArtifactUpdate(artifact, self.append, self.last_chunk, task_id=self.task_id, context_id=self.context_id)


class _Status(_Strict):
    state: str
    timestamp: str = ""


class _Change(_Strict, tag_field="kind", tag="status-update"):
    task_id: str
    context_id: str
    status: _Status
    final: bool = True  # Only a stated `false` means anything.

    def event(self) -> StatusUpdate:
        status = Status(read_state(self.status.state) or State.UNKNOWN, None, read_time(self.status.timestamp))
        return StatusUpdate(status, task_id=self.task_id, context_id=self.context_id, provisional=not self.final)


class _Wrapped(_Strict):
    artifact_update: _Chunk | None = None
    status_update: _Change | None = None


class _Frame(_Strict, Generic[T]):
    jsonrpc: str
    id: str | int
    result: T


_read_10, _read_03 = Decoder(_Frame[_Wrapped]).decode, Decoder(_Frame[_Chunk | _Change]).decode
_MARK = secrets.token_hex(16)


def read_plain(frame: bytes) -> ArtifactUpdate | StatusUpdate | None:
    """A JSON-RPC frame of 0.2 or later, if it is one part of text or a state, and nothing more."""
    try:
        if b'"artifactUpdate"' in frame or b'"statusUpdate"' in frame:
            wrapped = _read_10(frame).result
            update = wrapped.artifact_update or wrapped.status_update
            return update.event() if update and not (wrapped.artifact_update and wrapped.status_update) else None
        if b'-update"' in frame:
            return _read_03(frame).result.event()
    except (msgspec.MsgspecError, ValueError):
        pass
    return None


class ChunkWriter:
    """Writes one chunk the general way with a mark for its text, and puts the text of those like it in that place."""

    __slots__ = ("_after", "_before", "_like")

    def __init__(self) -> None:
        self._like: object = None
        self._before = self._after = b""

    def write(self, update: ArtifactUpdate, general: Callable[[ArtifactUpdate], bytes]) -> bytes:
        artifact = update.artifact
        if not update.append or update.last_chunk or len(artifact.parts) != 1:
            return general(update)
        [part] = artifact.parts
        if type(part) is not TextPart or part.metadata or artifact.metadata or update.metadata:
            return general(update)
        like = artifact.id, artifact.name, artifact.description, artifact.extensions, part.media_type, part.filename
        if like != self._like:
            marked = replace(update, artifact=replace(artifact, parts=(replace(part, text=_MARK),)))
            self._before, _, self._after = general(marked).partition(exact.dumps(_MARK))
            self._like = like
        return self._before + exact.dumps(part.text) + self._after
