"""A2A 0.2 and 0.3. Their shapes on JSON-RPC and on REST differ."""

import base64
from typing import Any, ClassVar

from msgspec.structs import replace

from anya2a._model.content import FilePart, Message, Part, TextPart
from anya2a._model.task import ArtifactUpdate, Page, Query, Send, State, StatusUpdate, StreamEvent, Task
from anya2a._wire.call import Op, with_message
from anya2a._wire.dialects import reader
from anya2a._wire.dialects.codec import Codec
from anya2a._wire.dialects.fields import Json, present, read_bytes
from anya2a._wire.dialects.spare_fields import write_metadata


class _Before10(Codec):
    """Data is always an object, and only a file has a name and a media type."""

    history_lengths = {0: None}  # Both official SDKs read 0 as "all", and in the proto it is "not set".
    #: The key under which a part says which sort it is.
    part_tag: ClassVar[str | None] = None
    #: The keys of a file's URL and of its bytes.
    file_keys: ClassVar[tuple[str, str]]

    def write_part(self, part: Part) -> Json:
        metadata, spare = part.metadata, None
        if isinstance(part, TextPart):
            out: Json = {"text": part.text}
        elif isinstance(part, FilePart):
            out = {"file": self.write_file(part)}
        elif type(part.data) is dict:
            out = {"data": self.write_data(part.data)}
        else:
            out = {"data": self.write_data({"value": part.data})}
            metadata = {**(metadata or {}), reader.WRAPPED_DATA: True}
        if (part.media_type or part.filename) and "file" not in out:
            spare = present(mediaType=part.media_type, filename=part.filename)
        if self.part_tag:
            out = {self.part_tag: next(iter(out)), **out}
        return write_metadata(out, metadata, self.shapes, reader.PART, spare)

    def write_data(self, data: Json) -> Json:
        return data

    def write_file(self, part: FilePart) -> Json:
        source = {self.file_keys[0]: part.url} if part.content is None else {self.file_keys[1]: part.content}
        return {**source, **present(name=part.filename, mimeType=part.media_type)}


class V03(_Before10):
    """On JSON-RPC, objects say what they are in `kind`."""

    shapes = version = "0.3"
    omits_false = False
    roles = {"user": "user", "agent": "agent"}
    states = {state: state.value for state in State}
    methods = {
        "message/send": Op.SEND,
        "message/stream": Op.STREAM,
        "tasks/get": Op.GET,
        "tasks/cancel": Op.CANCEL,
        "tasks/resubscribe": Op.SUBSCRIBE,
        "tasks/pushNotificationConfig/get": Op.GET_WEBHOOK,
        "tasks/pushNotificationConfig/set": Op.SET_WEBHOOK,
        "tasks/pushNotificationConfig/list": Op.LIST_WEBHOOKS,
        "tasks/pushNotificationConfig/delete": Op.DELETE_WEBHOOK,
        "agent/getAuthenticatedExtendedCard": Op.EXTENDED_CARD,
    }
    part_tag = "kind"
    file_keys = ("uri", "bytes")

    def write_message(self, message: Message) -> Json:
        return {"kind": "message", **super().write_message(message)}

    def write_task(self, task: Task) -> Json:
        return {"kind": "task", **super().write_task(task)}

    def write_event(self, event: StreamEvent) -> Json:
        if isinstance(event, ArtifactUpdate):
            return {"kind": "artifact-update", **self.write_update(event)}
        if isinstance(event, StatusUpdate):
            return {"kind": "status-update", **self.write_update(event)}
        return self.write_task(event) if isinstance(event, Task) else self.write_message(event)


class V02(V03):
    version = "0.2"

    def write_configuration(self, send: Send) -> Json:
        return {"blocking": send.wait, "acceptedOutputModes": send.output_modes}  # Required up to 0.2.5.


class V03Rest(_Before10):
    """The proto JSON of the 0.3 proto."""

    shapes = "0.3-rest"
    version = "0.3"
    states = {**reader.PROTO_STATES, State.CANCELED: "TASK_STATE_CANCELLED"}
    parts_key = "content"
    file_keys = ("fileWithUri", "fileWithBytes")
    lacks = ("referenceTaskIds",)

    def read_data(self, value: Any) -> Any:
        return value["data"] if type(value) is dict and value.keys() == {"data"} else value

    def read_task(self, value: Any) -> Task:
        task = super().read_task(value)
        # Early releases of a2a-sdk 0.3 turn `rejected` into the enum's zero, which proto JSON leaves out.
        stateless = type(status := value.get("status")) is dict and "state" not in status
        return replace(task, status=replace(task.status, state=State.REJECTED)) if stateless else task

    def read_update(self, value: Any) -> StatusUpdate | ArtifactUpdate:
        return super().read_update({"final": False, **value} if type(value) is dict else value)

    def read_send(self, params: Json, configuration: Json) -> Send:
        # Proto JSON leaves `false` out, so a configuration without `blocking` does not wait.
        stated = params.get("configuration") is not None
        send = super().read_send(params, {"blocking": False, **configuration} if stated else configuration)
        # The task implies its context. 0.3 makes no error of a different one, and its kit sends one here.
        return with_message(send, context_id=None) if send.message.task_id else send

    def write_data(self, data: Json) -> Json:
        return {"data": data}

    def write_page(self, page: Page, query: Query) -> Any:
        return [self.write_task(task) for task in page.tasks]


class V03RestPython(V03Rest):
    """The Python SDK's 0.3 REST, which encodes a file's bytes in base64 twice. The wire does not say so."""

    def read_file(self, fields: Json) -> FilePart:
        part = super().read_file(fields)
        return part if part.content is None else replace(part, content=read_bytes(part.content.decode("latin-1")))

    def write_file(self, part: FilePart) -> Json:
        return super().write_file(replace(part, content=part.content and base64.b64encode(part.content)))
