"""A2A 0.1: the client names the task, a context is a session, and only tasks have ids.

Nulls are read but never written, since fasta2a 0.2 refuses them.
"""

import hashlib
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from msgspec.structs import replace

from anya2a._model import exact
from anya2a._model.content import Artifact, FilePart, Message
from anya2a._model.errors import Code, Error
from anya2a._model.fold import fold
from anya2a._model.task import SETTLED, ArtifactUpdate, Send, State, Status, StatusUpdate, Task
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

_STAND_INS = {State.REJECTED: State.FAILED, State.AUTH_REQUIRED: State.INPUT_REQUIRED}

# 0.1 gives -32006 to -32011 other meanings than later versions do.
_CODES_IN = {
    -32006: Code.UNSUPPORTED_OPERATION,  # streaming is not supported
    -32007: Code.INVALID_REQUEST,  # authentication is required
    -32008: Code.INVALID_REQUEST,  # authorization failed
    -32009: Code.UNSUPPORTED_OPERATION,  # the task is in the wrong state
    -32010: Code.INTERNAL_ERROR,  # rate limit
    -32011: Code.INTERNAL_ERROR,  # resource unavailable
}
_CODES_OUT = {
    -32006: Code.INTERNAL_ERROR,
    -32007: Code.UNSUPPORTED_OPERATION,
    -32008: Code.INVALID_REQUEST,
    -32009: Code.INVALID_REQUEST,
    -32010: Code.INTERNAL_ERROR,
    -32011: Code.INTERNAL_ERROR,
}


class V01(V03):
    shapes = version = "0.1"
    part_tag = "type"
    client_names_tasks = True
    states: ClassVar[Mapping[State, str]] = {state: _STAND_INS.get(state, state).value for state in State}
    methods: ClassVar[Mapping[str, Op]] = {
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
        self._read: dict[int, list[Artifact]] = {}  # The first chunk of each artifact read, by index.

    def fresh(self) -> Self:
        return type(self)()

    # Reading

    def read_message(self, value: Any, *, strict: bool = False) -> Message:
        message = super().read_message(value, strict=strict)
        if strict or message.id:
            return message
        # Made from the content, so that a status message keeps its id when it moves into the history.
        return replace(message, id=hashlib.sha256(exact.dumps((message.role, message.parts))).hexdigest()[:32])

    def read_chunk(self, update: Json, artifact: Json) -> tuple[Artifact, bool, bool]:
        chunk = self._read_chunk(artifact, may_replace=True)
        return chunk.artifact, chunk.append, chunk.last_chunk

    def read_artifacts(self, values: list[Any]) -> tuple[Artifact, ...]:
        # A stored task lists the chunks as they were streamed, and its separate artifacts may share an index.
        codec = self.fresh()
        chunks = [codec._read_chunk(read_object(value, "an artifact", reader.ARTIFACT), False) for value in values]
        return fold(chunks, Task("", "", Status(State.WORKING))).artifacts

    def _read_chunk(self, fields: Json, may_replace: bool) -> ArtifactUpdate:
        index = read_count(fields, "index") or 0
        append = bool(read_flag(fields, "append"))
        sharing = self._read.setdefault(index, [])
        artifact = self.read_artifact(fields, f"artifact-{index}-{len(sharing)}" if sharing else f"artifact-{index}")
        if sharing and (append or (may_replace and _same_sort(sharing[-1], artifact))):
            artifact = replace(artifact, id=sharing[-1].id)
        else:
            sharing.append(artifact)
        return ArtifactUpdate(artifact, append, bool(read_flag(fields, "lastChunk")))

    def read_configuration(self, params: Json) -> Json:
        return params

    def read_send(self, params: Json, configuration: Json) -> Send:
        name = read_id(params, "id")
        if name is None:
            raise Malformed("id is required")
        message = self.read_message(params.get("message"), strict=True)
        message = replace(message, task_id=None, context_id=read_id(params, "sessionId"))
        metadata, _ = read_metadata(params, self.shapes)
        return Send(message, True, read_strings(params, "acceptedOutputModes"), (), metadata, name)

    def read_history_length(self, fields: Json) -> int | None:
        return read_count(fields, "historyLength") or 0

    def read_code(self, code: int) -> int:
        return int(_CODES_IN.get(code, code))

    # Writing

    def write_message(self, message: Message) -> Json:
        out = {"role": message.role, "parts": self.write_parts(message)}
        parked = present(referenceTaskIds=message.reference_task_ids, extensions=message.extensions)
        return write_metadata(out, message.metadata, self.shapes, reader.MESSAGE, parked)

    def write_artifact(self, artifact: Artifact) -> Json:
        out = {
            "index": self._indexes.setdefault(artifact.id, len(self._indexes)),
            "parts": self.write_parts(artifact),
            **present(name=artifact.name, description=artifact.description),
        }
        parked = present(extensions=artifact.extensions)
        return write_metadata(out, artifact.metadata, self.shapes, reader.ARTIFACT, parked)

    def write_task(self, task: Task) -> Json:
        out = {
            "id": task.id,
            "status": self.write_status(task.status),
            **present(
                sessionId=task.context_id,
                artifacts=[self.write_artifact(artifact) for artifact in task.artifacts],
                history=[self.write_message(message) for message in task.history],
            ),
        }
        return write_metadata(out, task.metadata, self.shapes, reader.TASK, _true_state(task.status))

    def write_update(self, update: StatusUpdate | ArtifactUpdate) -> Json:
        out: Json = {"id": update.task_id}
        if isinstance(update, StatusUpdate):
            out["status"] = self.write_status(update.status)
            out["final"] = update.status.state in SETTLED
            return write_metadata(out, update.metadata, self.shapes, reader.UPDATE, _true_state(update.status))
        out["artifact"] = self.write_artifact(update.artifact) | present(
            append=update.append, lastChunk=update.last_chunk
        )
        return write_metadata(out, update.metadata, self.shapes, reader.UPDATE)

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

    def write_code(self, code: int) -> int:
        return int(_CODES_OUT.get(code, code))

    def write_error_data(self, error: Error) -> Any:
        data = super().write_error_data(error)
        return data if data is None or type(data) is dict else {"value": data, **present(taskId=error.task_id)}


class V01FastA2A(V01):
    """fasta2a 0.2's spelling of files. It refuses the specification's."""

    def write_file(self, part: FilePart) -> Json:
        source = {"url": part.url} if part.content is None else {"data": part.content}
        return {**source, "mimeType": part.media_type or "application/octet-stream", **present(name=part.filename)}


def _true_state(status: Status) -> Json | None:
    return {"state": status.state.value} if status.state in _STAND_INS else None


def _same_sort(one: Artifact, other: Artifact) -> bool:
    """Agents leave `index` at 0 for everything, so only an artifact like the last one replaces it."""
    return one.name == other.name and [type(part) for part in one.parts[:1]] == [type(part) for part in other.parts[:1]]
