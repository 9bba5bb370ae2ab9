"""A2A 0.1: the client names the task, a context is a session, and only tasks have ids.

Nulls are read but never written, since fasta2a 0.2 refuses them.
"""

import hashlib
from typing import Any, Self

from msgspec.structs import replace

from anya2a._model import exact
from anya2a._model.content import Artifact, FilePart, Message
from anya2a._model.errors import Code, Error
from anya2a._model.fold import fold
from anya2a._model.task import ArtifactUpdate, Send, State, Status, StatusUpdate, Task
from anya2a._wire.call import Call, Op, Result
from anya2a._wire.dialects import reader
from anya2a._wire.dialects.fields import (
    Json,
    Malformed,
    present,
    read_count,
    read_flag,
    read_id,
    read_object,
    read_strings,
)
from anya2a._wire.dialects.spare_fields import read_metadata, write_metadata
from anya2a._wire.dialects.v03 import V03

#: The first chunk of each artifact that has been read, by index.
_ByIndex = dict[int, list[Artifact]]


class V01(V03):
    shapes = version = "0.1"
    part_tag = "type"
    client_names_tasks = True
    history_lengths = {None: 0}
    lacks = ("referenceTaskIds", "extensions")
    nearest_states = {State.REJECTED: State.FAILED, State.AUTH_REQUIRED: State.INPUT_REQUIRED}
    # 0.1 gives -32006 to -32011 other meanings than later versions do.
    codes_in = {
        -32006: Code.UNSUPPORTED_OPERATION,  # streaming is not supported
        -32007: Code.INVALID_REQUEST,  # authentication is required
        -32008: Code.INVALID_REQUEST,  # authorization failed
        -32009: Code.UNSUPPORTED_OPERATION,  # the task is in the wrong state
        -32010: Code.INTERNAL_ERROR,  # rate limit
        -32011: Code.INTERNAL_ERROR,  # resource unavailable
    }
    codes_out = {
        **dict.fromkeys((-32006, -32010, -32011), Code.INTERNAL_ERROR),
        **dict.fromkeys((-32008, -32009), Code.INVALID_REQUEST),
        -32007: Code.UNSUPPORTED_OPERATION,
    }
    methods = {
        "tasks/send": Op.SEND,
        "tasks/sendSubscribe": Op.STREAM,
        "tasks/get": Op.GET,
        "tasks/cancel": Op.CANCEL,
        "tasks/resubscribe": Op.SUBSCRIBE,
        "tasks/pushNotification/get": Op.GET_WEBHOOK,
        "tasks/pushNotification/set": Op.SET_WEBHOOK,
    }

    def __init__(self) -> None:
        self._indexes: dict[str, int] = {}  # Artifacts written, numbered by first appearance.
        self._read: _ByIndex = {}

    def fresh(self) -> Self:
        return type(self)()

    # Reading

    def read_message(self, value: Any, *, strict: bool = False) -> Message:
        message = super().read_message(value, strict=strict)
        if strict or message.id:
            return message
        # Made from the content, so that a status message keeps its id when it moves into the history.
        return replace(message, id=hashlib.sha256(exact.dumps((message.role, message.parts))).hexdigest()[:32])

    def read_chunk(self, update: Json, artifact: Json) -> tuple[Artifact, Json]:
        return self._read_indexed(artifact, self._read, may_replace=True), artifact

    def read_artifacts(self, values: list[Any]) -> tuple[Artifact, ...]:
        # A stored task lists the chunks as they were streamed, and its separate artifacts may share an index.
        read: _ByIndex = {}
        chunks = [
            ArtifactUpdate(self._read_indexed(fields, read, may_replace=False), bool(read_flag(fields, "append")))
            for fields in (read_object(value, "an artifact", reader.ARTIFACT) for value in values)
        ]
        return fold(chunks, Task("", "", Status(State.WORKING))).artifacts

    def _read_indexed(self, fields: Json, read: _ByIndex, *, may_replace: bool) -> Artifact:
        index = read_count(fields, "index") or 0
        sharing = read.setdefault(index, [])
        artifact = self.read_artifact(fields, f"artifact-{index}-{len(sharing)}" if sharing else f"artifact-{index}")
        if sharing and (read_flag(fields, "append") or (may_replace and _same_sort(sharing[-1], artifact))):
            return replace(artifact, id=sharing[-1].id)
        sharing.append(artifact)
        return artifact

    def read_configuration(self, params: Json) -> Json:
        return params

    def read_send(self, params: Json, configuration: Json) -> Send:
        name = read_id(params, "id")
        if name is None:
            raise Malformed("id is required")
        message = self.read_message(params.get("message"), strict=True)
        message = replace(message, task_id=None, context_id=read_id(params, "sessionId"))
        metadata, _ = read_metadata(params, self.shapes)
        modes = read_strings(params, "acceptedOutputModes")
        return Send(message, output_modes=modes, metadata=metadata, task_name=name)

    # Writing

    def write_message(self, message: Message) -> Json:
        return _without(super().write_message(message), "kind", "messageId", "taskId", "contextId")

    def write_artifact(self, artifact: Artifact) -> Json:
        index = self._indexes.setdefault(artifact.id, len(self._indexes))
        return {"index": index, **_without(super().write_artifact(artifact), "artifactId")}

    def write_task(self, task: Task) -> Json:
        return _without(super().write_task(task), "kind", "contextId") | present(sessionId=task.context_id)

    def write_update(self, update: StatusUpdate | ArtifactUpdate) -> Json:
        out = _without(super().write_update(update), "taskId", "contextId")
        if isinstance(update, ArtifactUpdate):
            out["artifact"] |= {flag: out.pop(flag) for flag in ("append", "lastChunk") if flag in out}
        return {"id": update.task_id, **out}

    def write_frames(self, call: Call, event: Task | StatusUpdate | ArtifactUpdate) -> list[Json]:
        if not isinstance(event, Task):
            return [self.write_update(event)]
        # 0.1 streams have no task event. A sender has the earlier turns' artifacts; a subscriber may not.
        self.follows(event)
        artifacts = event.artifacts if call.op is Op.SUBSCRIBE else ()
        return [
            *(self.write_update(ArtifactUpdate(artifact, task_id=event.id)) for artifact in artifacts),
            self.write_update(StatusUpdate(event.status, event.metadata, event.id)),
        ]

    def follows(self, task: Task) -> None:
        self._indexes = {artifact.id: index for index, artifact in enumerate(task.artifacts)}

    def write_result(self, call: Call, result: Result) -> Any:
        if isinstance(result, Message) and call.send is not None:
            status, artifact = Status(State.COMPLETED, result), Artifact(result.id, result.parts)
            result = Task(call.send.task_name or "", result.context_id or "", status, (artifact,))
        return super().write_result(call, result)

    def write_send(self, send: Send) -> Json:
        message = send.message
        out = {
            "id": message.task_id or send.task_name,
            "message": self.write_message(message),
            **present(sessionId=message.context_id, acceptedOutputModes=send.output_modes),
        }
        return write_metadata(out, send.metadata, self.shapes, reader.SEND)

    def write_error_data(self, error: Error) -> Any:
        data = super().write_error_data(error)
        return data if data is None or type(data) is dict else {"value": data, **present(taskId=error.task_id)}


class V01FastA2A(V01):
    """fasta2a 0.2's spelling of files. It refuses the specification's."""

    file_keys = ("url", "data")

    def write_file(self, part: FilePart) -> Json:
        return {"mimeType": "application/octet-stream", **super().write_file(part)}


def _without(out: Json, *keys: str) -> Json:
    return {key: value for key, value in out.items() if key not in keys}


def _same_sort(one: Artifact, other: Artifact) -> bool:
    """Agents leave `index` at 0 for everything, so only an artifact like the last one replaces it."""
    return one.name == other.name and [type(part) for part in one.parts[:1]] == [type(part) for part in other.parts[:1]]
