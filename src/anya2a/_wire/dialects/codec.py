"""What a codec is, and the writing that the dialects share.

Where dialects differ only in a name or a number, that is a class variable here, with its value in 1.0.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from anya2a._model.content import Artifact, Message, Part
from anya2a._model.errors import AgentError, Code, Error
from anya2a._model.task import (
    SETTLED,
    ArtifactUpdate,
    Page,
    Query,
    Send,
    State,
    Status,
    StatusUpdate,
    StreamEvent,
    Task,
)
from anya2a._wire.call import Call, Op, Result
from anya2a._wire.dialects import reader
from anya2a._wire.dialects.fields import Json, present, write_time
from anya2a._wire.dialects.spare_fields import write_metadata


class Codec(reader.Reader, ABC):
    #: JSON-RPC method names. The first name of an operation is the one that a client sends.
    methods: ClassVar[Mapping[str, Op]] = {}
    roles: ClassVar[Mapping[str, str]] = {"user": "ROLE_USER", "agent": "ROLE_AGENT"}
    states: ClassVar[Mapping[State, str]] = reader.PROTO_STATES
    #: Status updates say whether they end the stream. Such streams end with the turn, not with the task.
    marks_final: ClassVar[bool] = True
    #: The client, not the server, gives a new task its id.
    client_names_tasks: ClassVar[bool] = False
    parts_key: ClassVar[str] = "parts"
    #: The lists of a message or an artifact that it has no field for.
    lacks: ClassVar[tuple[str, ...]] = ()
    #: The states that it has no name for, each with the nearest that it has.
    nearest_states: ClassVar[Mapping[State, State]] = {}
    #: Its JSON-RPC error numbers as 1.0 numbers them, and the other way.
    codes_in: ClassVar[Mapping[int, int]] = {}
    codes_out: ClassVar[Mapping[int, int]] = {}

    def fresh(self) -> Self:
        """A codec for one exchange. Only 0.1 needs to remember anything between events."""
        return self

    def method_of(self, op: Op) -> str:
        for method, each in self.methods.items():
            if each is op:
                return method
        raise AgentError(f"A2A {self.version} has no way to {op.name.lower()}.", code=Code.UNSUPPORTED_OPERATION)

    # Content

    @abstractmethod
    def write_part(self, part: Part) -> Json: ...

    def write_message(self, message: Message) -> Json:
        parts = [*map(self.write_part, message.parts)]
        out: Json = {"messageId": message.id, "role": self.roles[message.role], self.parts_key: parts}
        if message.task_id:
            out["taskId"] = message.task_id
        if message.context_id:
            out["contextId"] = message.context_id
        if message.extensions or message.reference_task_ids:
            out |= present(extensions=message.extensions, referenceTaskIds=message.reference_task_ids)
        if not (message.metadata or self.lacks):
            return out
        return write_metadata(out, message.metadata, self.shapes, reader.MESSAGE, self._take_spare(out))

    def write_artifact(self, artifact: Artifact) -> Json:
        out: Json = {"artifactId": artifact.id, "parts": [*map(self.write_part, artifact.parts)]}
        if artifact.name or artifact.description or artifact.extensions:
            out |= present(name=artifact.name, description=artifact.description, extensions=artifact.extensions)
        if not (artifact.metadata or self.lacks):
            return out
        return write_metadata(out, artifact.metadata, self.shapes, reader.ARTIFACT, self._take_spare(out))

    def _take_spare(self, out: Json) -> Json | None:
        return {key: out.pop(key) for key in self.lacks if key in out} if self.lacks else None

    # Replies

    def write_status(self, status: Status) -> Json:
        out: Json = {"state": self.states[self.nearest_states.get(status.state, status.state)]}
        if status.message:
            out["message"] = self.write_message(status.message)
        if status.timestamp:
            out["timestamp"] = write_time(status.timestamp)
        return out

    def write_task(self, task: Task) -> Json:
        out: Json = {"id": task.id, "contextId": task.context_id, "status": self.write_status(task.status)}
        if task.artifacts:
            out["artifacts"] = [*map(self.write_artifact, task.artifacts)]
        if task.history:
            out["history"] = [*map(self.write_message, task.history)]
        return write_metadata(out, task.metadata, self.shapes, reader.TASK, self._true_state(task.status))

    def write_update(self, update: StatusUpdate | ArtifactUpdate) -> Json:
        out: Json = {"taskId": update.task_id, "contextId": update.context_id}
        if isinstance(update, StatusUpdate):
            out["status"] = self.write_status(update.status)
            if self.marks_final:
                out["final"] = update.status.state in SETTLED
            return write_metadata(out, update.metadata, self.shapes, reader.UPDATE, self._true_state(update.status))
        out["artifact"] = self.write_artifact(update.artifact)
        if update.omits_append == "no":
            out["append"] = update.append  # Even if false, so that a reader need not guess.
        out |= present(lastChunk=update.last_chunk)
        return write_metadata(out, update.metadata, self.shapes, reader.UPDATE)

    def _true_state(self, status: Status) -> Json | None:
        return {"state": status.state.value} if status.state in self.nearest_states else None

    def write_event(self, event: StreamEvent) -> Json:
        if isinstance(event, ArtifactUpdate):
            return {"artifactUpdate": self.write_update(event)}
        if isinstance(event, StatusUpdate):
            return {"statusUpdate": self.write_update(event)}
        return {"task": self.write_task(event)} if isinstance(event, Task) else {"message": self.write_message(event)}

    def write_frames(self, call: Call, event: Task | StatusUpdate | ArtifactUpdate) -> list[Json]:
        """One event of a stream, as the frames that it takes in this dialect."""
        return [self.write_event(event)]

    def follows(self, task: Task) -> None:
        """Note what the reader of a resumed stream already has."""

    def write_result(self, call: Call, result: Result) -> Any:
        if isinstance(result, Page):
            return self.write_page(result, call.query or Query())
        return self.write_task(result) if call.send is None and isinstance(result, Task) else self.write_event(result)

    def write_page(self, page: Page, query: Query) -> Any:
        tasks = [self.write_task(task) for task in page.tasks]
        return {"tasks": tasks, "nextPageToken": page.next_token, "pageSize": query.page_size, "totalSize": page.total}

    # Requests

    def write_params(self, call: Call) -> Json:
        if call.send is not None:
            return self.write_send(call.send)
        if (query := call.query) is not None:
            return present(
                contextId=query.context_id,
                status=query.state and self.states[query.state],
                statusTimestampAfter=query.since and write_time(query.since),
                pageSize=query.page_size,
                pageToken=query.page_token,
                includeArtifacts=query.artifacts,
            )
        return {} if call.op is Op.EXTENDED_CARD else {"id": call.task_id}

    def write_send(self, send: Send) -> Json:
        out: Json = {"message": self.write_message(send.message)}
        if configuration := self.write_configuration(send):
            out["configuration"] = configuration
        return write_metadata(out, send.metadata, self.shapes, reader.SEND)

    def write_configuration(self, send: Send) -> Json:
        # Servers before 1.0 disagree on whether a send waits, so it is always stated.
        return {"blocking": send.wait, **present(acceptedOutputModes=send.output_modes)}

    def write_headers(self, extensions: tuple[str, ...]) -> dict[str, str]:
        return dict.fromkeys(("A2A-Extensions", "X-A2A-Extensions"), ", ".join(extensions)) if extensions else {}

    # Errors

    def write_error_data(self, error: Error) -> Any:
        data = error.data if isinstance(error, AgentError) else None
        if error.task_id and (data is None or type(data) is dict):
            return {**(data or {}), "taskId": error.task_id}
        return data


def code_of(error: Error) -> int:
    return error.code if isinstance(error, AgentError) else Code.INTERNAL_ERROR.value
