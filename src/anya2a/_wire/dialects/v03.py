"""A2A 0.2 and 0.3 on JSON-RPC: objects say what they are in `kind`."""

from collections.abc import Mapping
from typing import ClassVar

from anya2a._model.content import DataPart, FilePart, Message, Part, TextPart
from anya2a._model.task import ArtifactUpdate, Send, State, StatusUpdate, StreamEvent, Task
from anya2a._wire.call import Op
from anya2a._wire.dialects import reader
from anya2a._wire.dialects.codec import Codec, object_data, park_file_fields
from anya2a._wire.dialects.fields import Json, present, read_count
from anya2a._wire.dialects.spare_fields import write_metadata


class V03(Codec):
    shapes = version = "0.3"
    roles: ClassVar[Mapping[str, str]] = {"user": "user", "agent": "agent"}
    states: ClassVar[Mapping[State, str]] = {state: state.value for state in State}
    methods: ClassVar[Mapping[str, Op]] = {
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
    part_tag: ClassVar[str] = "kind"

    def read_history_length(self, fields: Json) -> int | None:
        return read_count(fields, "historyLength") or None  # Both official SDKs read 0 as "all".

    def write_part(self, part: Part) -> Json:
        metadata, parked = part.metadata, None
        if isinstance(part, TextPart):
            out: Json = {self.part_tag: "text", "text": part.text}
            parked = park_file_fields(part)
        elif isinstance(part, DataPart):
            data, metadata = object_data(part)
            out = {self.part_tag: "data", "data": data}
            parked = park_file_fields(part)
        else:
            out = {self.part_tag: "file", "file": self.write_file(part)}
        return write_metadata(out, metadata, self.shapes, reader.PART, parked)

    def write_file(self, part: FilePart) -> Json:
        source = {"uri": part.url} if part.content is None else {"bytes": part.content}
        return {**source, **present(name=part.filename, mimeType=part.media_type)}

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
