"""Short cuts for chunks of plain text, which are nearly all the events of a long stream.

Each gives exactly what the general way would, and leaves anything else to it.
"""

import secrets
from collections.abc import Callable
from typing import Literal

import msgspec
from msgspec.structs import replace

from anya2a._model import exact
from anya2a._model.content import Artifact, TextPart
from anya2a._model.task import ArtifactUpdate


class _Strict(msgspec.Struct, forbid_unknown_fields=True, rename="camel", gc=False):
    """Any other field, or any null, fails the short cut."""


class _Part(_Strict):
    text: str
    kind: Literal["text"] = "text"


class _Artifact(_Strict):
    artifact_id: str
    parts: tuple[_Part]
    name: str = ""


class _Update(_Strict):
    task_id: str
    context_id: str
    artifact: _Artifact
    append: bool = False
    last_chunk: bool = False
    kind: Literal["artifact-update"] = "artifact-update"


class _Wrapped(_Strict):
    artifact_update: _Update


class _Frame10(_Strict):
    jsonrpc: str
    id: str | int
    result: _Wrapped


class _Frame03(_Strict):
    jsonrpc: str
    id: str | int
    result: _Update


_decode_10, _decode_03 = msgspec.json.Decoder(_Frame10).decode, msgspec.json.Decoder(_Frame03).decode
_MARK = secrets.token_hex(16)


def read_chunk(frame: bytes) -> ArtifactUpdate | None:
    """A JSON-RPC frame of 0.2 or later, if it is one part of text and nothing more."""
    try:
        if b'"artifactUpdate"' in frame:
            update = _decode_10(frame).result.artifact_update
        elif b'"artifact-update"' in frame:
            update = _decode_03(frame).result
        else:
            return None
    except (msgspec.MsgspecError, ValueError):
        return None
    stated = update.artifact
    artifact = Artifact(stated.artifact_id or "artifact-0", (TextPart(stated.parts[0].text),), stated.name or None)
    return ArtifactUpdate(artifact, update.append, update.last_chunk, None, update.task_id, update.context_id)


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
