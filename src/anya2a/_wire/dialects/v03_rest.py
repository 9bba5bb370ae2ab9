"""A2A 0.3 on REST: the proto JSON of the 0.3 proto, which is not the shape of 0.3 JSON-RPC."""

import base64
from collections.abc import Mapping
from typing import Any, ClassVar

from msgspec.structs import replace

from anya2a._model.content import DataPart, FilePart, Message, Part, TextPart
from anya2a._model.task import ArtifactUpdate, Page, Query, Send, State, StatusUpdate, Task
from anya2a._wire.dialects import reader
from anya2a._wire.dialects.codec import Codec, object_data, park_file_fields
from anya2a._wire.dialects.fields import Json, present, read_bytes, read_count
from anya2a._wire.dialects.spare_fields import write_metadata


class V03Rest(Codec):
    shapes = "0.3-rest"
    version = "0.3"
    states: ClassVar[Mapping[State, str]] = {**reader.PROTO_STATES, State.CANCELED: "TASK_STATE_CANCELLED"}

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
        return replace(send, message=replace(send.message, context_id=None)) if send.message.task_id else send

    def read_history_length(self, fields: Json) -> int | None:
        return read_count(fields, "historyLength") or None  # In this proto 0 is "not set".

    def write_part(self, part: Part) -> Json:
        metadata, parked = part.metadata, None
        if isinstance(part, TextPart):
            out: Json = {"text": part.text}
            parked = park_file_fields(part)
        elif isinstance(part, DataPart):
            data, metadata = object_data(part)
            out = {"data": {"data": data}}
            parked = park_file_fields(part)
        else:
            source = {"fileWithUri": part.url} if part.content is None else {"fileWithBytes": self.pack(part.content)}
            out = {"file": {**source, **present(name=part.filename, mimeType=part.media_type)}}
        return write_metadata(out, metadata, self.shapes, reader.PART, parked)

    def pack(self, content: bytes) -> bytes:
        return content

    def write_message(self, message: Message) -> Json:
        out = super().write_message(message)
        out["content"] = out.pop("parts")
        return out

    def place_references(self, message: Message, out: Json) -> Json | None:
        return present(referenceTaskIds=message.reference_task_ids)

    def write_page(self, page: Page, query: Query) -> Any:
        return [self.write_task(task) for task in page.tasks]


class V03RestPython(V03Rest):
    """The Python SDK's 0.3 REST, which encodes a file's bytes in base64 twice. The wire does not say so."""

    def read_file(self, fields: Json) -> FilePart:
        part = super().read_file(fields)
        return part if part.content is None else replace(part, content=read_bytes(part.content.decode("latin-1")))

    def pack(self, content: bytes) -> bytes:
        return base64.b64encode(content)
