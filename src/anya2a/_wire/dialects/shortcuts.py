"""Short cuts for plain text and bare changes of state, which are nearly all the messages and the events of a stream.

Each gives exactly what the general way would, and leaves anything else to it.
"""

import secrets
from collections.abc import Callable
from typing import Annotated, Generic, Literal, TypeVar

import msgspec
from msgspec.json import Decoder
from msgspec.structs import astuple, replace

from anya2a._model import exact
from anya2a._model.content import Artifact, Message, TextPart
from anya2a._model.task import ArtifactUpdate, Send, State, Status, StatusUpdate, Task
from anya2a._wire.dialects.fields import read_time
from anya2a._wire.dialects.reader import read_state

T = TypeVar("T")
_Id = Annotated[str, msgspec.Meta(pattern=r"\A[!-~]{1,200}\Z")]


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

    def value(self) -> Status:
        return Status(read_state(self.state) or State.UNKNOWN, None, read_time(self.timestamp))


class _Change(_Strict, tag_field="kind", tag="status-update"):
    task_id: str
    context_id: str
    status: _Status
    final: bool = True  # Only a stated `false` means anything.

    def event(self) -> StatusUpdate:
        return StatusUpdate(self.status.value(), None, self.task_id, self.context_id, provisional=not self.final)


class _Message(_Strict):
    """A user's."""

    message_id: _Id
    role: Literal["user", "ROLE_USER"]
    parts: tuple[_Part]
    task_id: _Id = ""
    context_id: _Id = ""
    kind: Literal["message"] = "message"

    def value(self) -> Message:
        said = (TextPart(self.parts[0].text),)
        return Message(said, "user", self.message_id, self.task_id or None, self.context_id or None)


class _Task(_Strict, tag_field="kind", tag="task"):
    """As a stream opens with."""

    id: str
    context_id: str
    status: _Status
    history: tuple[_Message, ...] = ()

    def event(self) -> Task:
        return Task(self.id, self.context_id, self.status.value(), (), tuple(map(_Message.value, self.history)))


class _Wrapped(_Strict):
    artifact_update: _Chunk | None = None
    status_update: _Change | None = None
    task: _Task | None = None


class _Frame(_Strict, Generic[T]):
    jsonrpc: str
    id: str | int
    result: T


class _Configuration(_Strict):
    accepted_output_modes: tuple[str, ...] = ()
    blocking: bool = True
    return_immediately: bool = False


class _Params(_Strict):
    message: _Message
    configuration: _Configuration = msgspec.field(default_factory=_Configuration)


class _Request(_Strict):
    jsonrpc: Literal["2.0"]
    id: str | int
    method: Literal["SendMessage", "SendStreamingMessage", "message/send", "message/stream"]
    params: _Params


_read_10, _read_03 = Decoder(_Frame[_Wrapped]).decode, Decoder(_Frame[_Chunk | _Change | _Task]).decode
_read_request = Decoder(_Request).decode
_MARK = secrets.token_hex(16)


def read_plain(frame: bytes, version: str) -> ArtifactUpdate | StatusUpdate | Task | None:
    """A JSON-RPC frame of 0.2 or later, if it is one part of text, a state or a new task, and nothing more."""
    try:
        if version != "1.0":
            return _read_03(frame).result.event()
        wrapped = _read_10(frame).result
    except (msgspec.MsgspecError, ValueError):
        return None
    only = wrapped.artifact_update or wrapped.status_update or wrapped.task
    return only.event() if only and astuple(wrapped).count(None) == 2 else None


def read_plain_send(body: bytes) -> tuple[str | int, str, Send] | None:
    """The id, the method and the send of a JSON-RPC request of 0.2 or later, if it is one part of text."""
    try:
        request = _read_request(body)
    except (msgspec.MsgspecError, ValueError):
        return None
    stated = request.params.configuration
    wait = stated.blocking and not stated.return_immediately
    return request.id, request.method, Send(request.params.message.value(), wait, stated.accepted_output_modes)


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
