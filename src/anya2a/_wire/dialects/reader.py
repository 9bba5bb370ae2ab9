"""Reading what the dialects share. It goes by shape, so agents that mix generations still read."""

from typing import Any, ClassVar, Literal

from msgspec.structs import replace

from anya2a._model.content import Artifact, DataPart, FilePart, Message, Part, TextPart
from anya2a._model.task import ArtifactUpdate, Page, Query, Send, State, Status, StatusUpdate, StreamEvent, Task
from anya2a._wire.call import WEBHOOK_OPS, Call, Op
from anya2a._wire.dialects import webhooks
from anya2a._wire.dialects.fields import (
    Json,
    Malformed,
    camel,
    read_bytes,
    read_count,
    read_flag,
    read_id,
    read_list,
    read_object,
    read_string,
    read_strings,
    read_time,
)
from anya2a._wire.dialects.spare_fields import read_metadata


def _keys(names: str) -> frozenset[str]:
    return frozenset(names.split())


# Each object's keys in any dialect. `request`, `update` and `msg` are the 0.3 proto's own field names.
PART = _keys("kind type text file data raw url filename mediaType metadata")
FILE = _keys("bytes uri data url fileWithBytes fileWithUri name mimeType")
MESSAGE = _keys("kind messageId role parts content taskId contextId referenceTaskIds extensions metadata")
ARTIFACT = _keys("artifactId parts name description extensions index append lastChunk metadata")
STATUS = _keys("state message update timestamp")
TASK = _keys("kind id contextId sessionId status artifacts history metadata")
UPDATE = _keys("kind id taskId contextId sessionId status final artifact append lastChunk metadata")
SEND = _keys(
    "message request configuration metadata tenant id sessionId pushNotification historyLength acceptedOutputModes"
)
PUSH_KEYS = _keys("pushNotification pushNotificationConfig taskPushNotificationConfig")
CONFIGURATION = _keys("acceptedOutputModes blocking returnImmediately historyLength") | PUSH_KEYS
_BY_ID = _keys("id historyLength")
_LIST = _keys("contextId status statusTimestampAfter pageSize pageToken historyLength includeArtifacts")
_PAGE = _keys("tasks nextPageToken totalSize")
_WRAPPERS = _keys("task message msg statusUpdate artifactUpdate")

#: In the order of their numbers in the 1.0 proto.
PROTO_STATES = {
    State.UNKNOWN: "TASK_STATE_UNSPECIFIED",
    State.SUBMITTED: "TASK_STATE_SUBMITTED",
    State.WORKING: "TASK_STATE_WORKING",
    State.COMPLETED: "TASK_STATE_COMPLETED",
    State.FAILED: "TASK_STATE_FAILED",
    State.CANCELED: "TASK_STATE_CANCELED",
    State.INPUT_REQUIRED: "TASK_STATE_INPUT_REQUIRED",
    State.REJECTED: "TASK_STATE_REJECTED",
    State.AUTH_REQUIRED: "TASK_STATE_AUTH_REQUIRED",
}
_STATES: dict[str | int, State] = {
    **{name: state for state, name in PROTO_STATES.items()},
    **dict(enumerate(PROTO_STATES)),
    **{state.value: state for state in State},
    "cancelled": State.CANCELED,
}
_ROLES: dict[str | int, Literal["user", "agent"]] = {
    **dict.fromkeys(("user", "ROLE_USER", 1), "user"),
    **dict.fromkeys(("agent", "ROLE_AGENT", 2), "agent"),
}

#: How a2a-sdk 1.x marks data that it wrapped as `{"value": ...}` for dialects that take only objects.
WRAPPED_DATA = "data_part_compat"
MAX_PAGE = 100  # The bound that A2A 1.0 sets.


def read_state(value: Any) -> State | None:
    if type(value) is str:
        return _STATES.get(value) or _STATES.get(value.lower().removeprefix("task_state_").replace("_", "-"))
    return _STATES.get(value) if type(value) is int else None


def _read_role(value: Any) -> Literal["user", "agent"] | None:
    return _ROLES.get(value) if type(value) in (str, int) else None


class Reader:
    #: The name under which this dialect's unknown fields are kept.
    shapes: ClassVar[str]
    #: Major and minor, as a card and the version header write it.
    version: ClassVar[str]
    #: It is protobuf's JSON, in which a false flag and a missing one look alike.
    omits_false: ClassVar[bool] = True
    #: The values of `historyLength` that do not mean what they do in 1.0, where None keeps every message.
    history_lengths: ClassVar[dict[int | None, int | None]] = {}

    # Content

    def read_part(self, value: Any, *, strict: bool = False) -> Part:
        fields = read_object(value, "a part", PART)
        metadata, spare = read_metadata(fields, self.shapes, "mediaType", "filename")
        media_type = read_string(fields, "mediaType") or read_string(spare, "mediaType")
        filename = read_string(fields, "filename") or read_string(spare, "filename")
        kind = fields.get("kind") or fields.get("type")
        if (text := fields.get("text")) is not None and kind in (None, "text"):
            if type(text) is not str:
                raise Malformed("text must be a string")
            return TextPart(text, media_type, filename, metadata)
        if fields.get("file") is not None and kind in (None, "file"):
            return replace(self.read_file(read_object(fields["file"], "file", FILE)), metadata=metadata)
        if fields.get("raw") is not None:
            return FilePart(read_bytes(fields["raw"]), None, media_type, filename, metadata)
        if url := read_string(fields, "url"):
            return FilePart(None, url, media_type, filename, metadata)
        if "data" in fields and kind in (None, "data"):
            data = self.read_data(fields["data"])
            if metadata and metadata.get(WRAPPED_DATA) is True and type(data) is dict and "value" in data:
                data, metadata = data["value"], {k: v for k, v in metadata.items() if k != WRAPPED_DATA} or None
            return DataPart(data, media_type, filename, metadata)
        if strict:
            raise Malformed("a part must hold text, a file or data")
        # Writers that leave out defaults send empty text this way. Anything else is kept as data.
        return TextPart("") if not value or kind == "text" else DataPart(value)

    def read_file(self, fields: Json) -> FilePart:
        media_type, filename = read_string(fields, "mimeType"), read_string(fields, "name")
        url = read_string(fields, "uri") or read_string(fields, "fileWithUri") or read_string(fields, "url")
        for key in ("bytes", "fileWithBytes", "data"):
            if fields.get(key) or (fields.get(key) == "" and not url):
                return FilePart(read_bytes(fields[key]), None, media_type, filename)
        if url is None:
            raise Malformed("a file must hold bytes or a URI")
        return FilePart(None, url, media_type, filename)

    def read_data(self, value: Any) -> Any:
        return value

    def read_message(self, value: Any, *, strict: bool = False) -> Message:
        fields = read_object(value, "message", MESSAGE)
        metadata, spare = read_metadata(fields, self.shapes, "referenceTaskIds", "extensions")
        role = _read_role(fields.get("role"))
        parts = read_list(fields, "parts") or read_list(fields, "content")
        if strict and role is None:
            raise Malformed("message.role must name the user or the agent")
        if strict and not parts:
            raise Malformed("a message needs at least one part")
        identifier = read_id if strict else read_string
        return Message(
            parts=tuple([self.read_part(part, strict=strict) for part in parts]),
            role=role or "agent",
            id=identifier(fields, "messageId") or "",
            task_id=identifier(fields, "taskId"),
            context_id=identifier(fields, "contextId"),
            reference_task_ids=read_strings(fields, "referenceTaskIds") or read_strings(spare, "referenceTaskIds"),
            extensions=read_strings(fields, "extensions") or read_strings(spare, "extensions"),
            metadata=metadata,
        )

    def read_artifact(self, fields: Json, fallback_id: str) -> Artifact:
        metadata, spare = read_metadata(fields, self.shapes, "extensions")
        return Artifact(
            id=read_string(fields, "artifactId") or fallback_id,
            parts=tuple([self.read_part(part) for part in read_list(fields, "parts")]),
            name=read_string(fields, "name"),
            description=read_string(fields, "description"),
            extensions=read_strings(fields, "extensions") or read_strings(spare, "extensions"),
            metadata=metadata,
        )

    def read_artifacts(self, values: list[Any]) -> tuple[Artifact, ...]:
        if not values:
            return ()
        artifacts: dict[str, Artifact] = {}
        parts: dict[str, list[Part]] = {}
        for position, value in enumerate(values):
            artifact = self.read_artifact(read_object(value, "an artifact", ARTIFACT), f"artifact-{position}")
            # Some servers store each chunk as an artifact of its own, under one id.
            artifacts.setdefault(artifact.id, artifact)
            parts.setdefault(artifact.id, []).extend(artifact.parts)
        return tuple([replace(artifact, parts=tuple(parts[key])) for key, artifact in artifacts.items()])

    # Replies

    def read_status(self, value: Any, spare: Json) -> Status:
        fields = read_object({"state": value} if type(value) is str else value, "status", STATUS)
        message = fields.get("message") or fields.get("update")
        if type(message) is str:
            message = {"parts": [{"text": message}]}
        return Status(
            read_state(spare.get("state") or fields.get("state")) or State.UNKNOWN,
            self.read_message(message) if message else None,
            read_time(fields.get("timestamp")),
        )

    def read_task(self, value: Any) -> Task:
        fields = read_object(value, "task", TASK)
        metadata, spare = read_metadata(fields, self.shapes, "state")
        artifacts = self.read_artifacts(read_list(fields, "artifacts"))
        status = fields.get("status")
        return Task(
            id=read_string(fields, "id") or "",
            context_id=read_string(fields, "contextId") or read_string(fields, "sessionId") or "",
            # The sample result in AgentCore's guide has artifacts and nothing else.
            status=Status(State.COMPLETED) if status is None and artifacts else self.read_status(status, spare),
            artifacts=artifacts,
            history=tuple([self.read_message(message) for message in read_list(fields, "history")]),
            metadata=metadata,
        )

    def read_update(self, value: Any) -> StatusUpdate | ArtifactUpdate:
        fields = read_object(value, "an update", UPDATE)
        metadata, spare = read_metadata(fields, self.shapes, "state")
        task_id = read_string(fields, "taskId") or read_string(fields, "id") or ""
        context_id = read_string(fields, "contextId") or read_string(fields, "sessionId") or ""
        if fields.get("artifact") is None:
            status = self.read_status(fields.get("status"), spare)
            goes_on = read_flag(fields, "final") is False
            return StatusUpdate(status, metadata, task_id=task_id, context_id=context_id, provisional=goes_on)
        artifact, flags = self.read_chunk(fields, read_object(fields["artifact"], "artifact", ARTIFACT))
        append, last = read_flag(flags, "append"), bool(read_flag(flags, "lastChunk"))
        update = ArtifactUpdate(artifact, bool(append), last, metadata, task_id, context_id)
        return replace(update, omits_append="maybe" if self.omits_false else "yes") if append is None else update

    def read_chunk(self, update: Json, artifact: Json) -> tuple[Artifact, Json]:
        """The artifact of an update, and the object that says whether it is appended and the last."""
        return self.read_artifact(artifact, "artifact-0"), update

    def read_event(self, value: Any) -> StreamEvent:
        """The result of a send, or one event of a stream."""
        if type(value) is not dict:
            raise Malformed("a result must be an object")
        kind = value.get("kind")
        if kind is None and "status" not in value:
            for key, inner in value.items():
                if type(inner) is dict and (wrapper := key if key in _WRAPPERS else camel(key)) in _WRAPPERS:
                    if wrapper.endswith("Update"):
                        return self.read_update(inner)
                    return self.read_task(inner) if wrapper == "task" else self.read_message(inner)
        if kind == "message" or (kind is None and ("parts" in value or "role" in value)):
            return self.read_message(value)
        if kind == "task" or value.get("artifacts") or value.get("history"):
            return self.read_task(value)
        if "artifact" in value or "final" in value or ("status" in value and "id" not in value):
            return self.read_update(value)
        if "status" in value:
            return self.read_task(value)
        raise Malformed("the result is not a task, a message or an update")

    def read_page(self, value: Any) -> Page:
        fields = read_object({"tasks": value} if type(value) is list else value, "a page of tasks", _PAGE)
        tasks = tuple([self.read_task(task) for task in read_list(fields, "tasks")])
        return Page(tasks, read_string(fields, "nextPageToken") or "", read_count(fields, "totalSize") or len(tasks))

    # Requests

    def read_call(self, op: Op, params: Any) -> Call:
        if op is Op.SEND or op is Op.STREAM:
            fields = read_object(params, "params", SEND)
            configuration = self.read_configuration(fields)
            send = self.read_send(fields, configuration)
            stated = next(filter(None, map(configuration.get, PUSH_KEYS)), None)
            webhook = stated and webhooks.read_webhook(stated, self.version)
            return Call(op, send=send, history=self.read_history_length(configuration), webhook=webhook)
        if op is Op.LIST:
            fields = read_object({} if params is None else params, "params", _LIST)
            return Call(op, query=self._read_query(fields), history=self.read_history_length(fields))
        if op in WEBHOOK_OPS:
            return webhooks.read_call(op, params, self.version)
        if op is Op.EXTENDED_CARD:
            return Call(op)
        fields = read_object(params, "params", _BY_ID)
        task_id = read_id(fields, "id")
        if task_id is None:
            raise Malformed("id is required")
        return Call(op, task_id, history=self.read_history_length(fields))

    def read_configuration(self, params: Json) -> Json:
        value = params.get("configuration")
        return {} if value is None else read_object(value, "configuration", CONFIGURATION)

    def read_send(self, params: Json, configuration: Json) -> Send:
        value: Any = params.get("message", params.get("request"))
        message = self.read_message(value, strict=True)
        # An empty id is let through, since PromptKit sends one. The hub replaces it.
        if not message.id and value.get("messageId") is None:
            raise Malformed("message.messageId is required")
        wait = not read_flag(configuration, "returnImmediately") and read_flag(configuration, "blocking") is not False
        metadata, _ = read_metadata(params, self.shapes)
        return Send(message, wait, output_modes=read_strings(configuration, "acceptedOutputModes"), metadata=metadata)

    def read_history_length(self, fields: Json) -> int | None:
        stated = read_count(fields, "historyLength")
        return self.history_lengths.get(stated, stated)

    def _read_query(self, fields: Json) -> Query:
        size = read_count(fields, "pageSize")
        if size is not None and not 1 <= size <= MAX_PAGE:
            raise Malformed(f"pageSize must be from 1 to {MAX_PAGE}")
        state = read_state(fields.get("status") or 0)
        if state is None:
            raise Malformed("status is not a task state")
        since = read_time(fields.get("statusTimestampAfter"))
        if since is None and fields.get("statusTimestampAfter"):
            raise Malformed("statusTimestampAfter must be an ISO 8601 time")
        return Query(
            context_id=read_id(fields, "contextId"),
            state=None if state is State.UNKNOWN else state,
            since=since,
            page_size=size or 50,
            page_token=read_string(fields, "pageToken") or "",
            artifacts=bool(read_flag(fields, "includeArtifacts")),
        )
