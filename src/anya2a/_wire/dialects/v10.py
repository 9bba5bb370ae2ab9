"""A2A 1.0: proto JSON, with the same bodies on JSON-RPC and REST."""

from typing import Any

from anya2a._model.content import DataPart, Part, TextPart
from anya2a._model.errors import AgentError, Code, Error
from anya2a._model.task import Send, State
from anya2a._wire.call import Op
from anya2a._wire.dialects import reader
from anya2a._wire.dialects.codec import Codec, code_of
from anya2a._wire.dialects.fields import Json, present
from anya2a._wire.dialects.spare_fields import write_metadata

_ERROR_INFO = "type.googleapis.com/google.rpc.ErrorInfo"
_DOMAIN = "a2a-protocol.org"
_ANY_VALUE = "type.googleapis.com/google.protobuf.Value"
_REASONS = {code.value: code.name for code in Code}


class V10(Codec):
    shapes = version = "1.0"
    marks_final = False
    methods = {
        "SendMessage": Op.SEND,
        "SendStreamingMessage": Op.STREAM,
        "GetTask": Op.GET,
        "ListTasks": Op.LIST,
        "CancelTask": Op.CANCEL,
        "SubscribeToTask": Op.SUBSCRIBE,
        "GetTaskPushNotificationConfig": Op.GET_WEBHOOK,
        "CreateTaskPushNotificationConfig": Op.SET_WEBHOOK,
        "ListTaskPushNotificationConfigs": Op.LIST_WEBHOOKS,
        "DeleteTaskPushNotificationConfig": Op.DELETE_WEBHOOK,
        "GetExtendedAgentCard": Op.EXTENDED_CARD,
    }

    def write_part(self, part: Part) -> Json:
        if isinstance(part, TextPart):
            out: Json = {"text": part.text}
        elif isinstance(part, DataPart):
            out = {"data": part.data}
        else:
            out = {"url": part.url} if part.content is None else {"raw": part.content}
        if part.media_type or part.filename:
            out |= present(mediaType=part.media_type, filename=part.filename)
        return write_metadata(out, part.metadata, self.shapes, reader.PART) if part.metadata else out

    def write_configuration(self, send: Send) -> Json:
        if send.wait and not send.output_modes:
            return {}
        return present(returnImmediately=not send.wait, acceptedOutputModes=send.output_modes)

    def write_headers(self, extensions: tuple[str, ...]) -> dict[str, str]:
        return {"A2A-Version": "1.0", "A2A-Extensions": ", ".join(extensions)} if extensions else {"A2A-Version": "1.0"}

    def write_error_data(self, error: Error) -> list[Any]:
        code = code_of(error)
        metadata = present(taskId=error.task_id)
        if code not in _REASONS:
            metadata["code"] = str(code)  # REST has no other place for an agent's own number.
        reason = _REASONS.get(code, Code.INTERNAL_ERROR.name)
        details: list[Any] = [{"@type": _ERROR_INFO, "reason": reason, "domain": _DOMAIN, **present(metadata=metadata)}]
        data = error.data if isinstance(error, AgentError) else None
        if type(data) is list and all(type(item) is dict and "@type" in item for item in data):
            details += data
        elif data is not None:
            details.append({"@type": _ANY_VALUE, "value": data})
        return details


class V10FastA2A(V10):
    """fasta2a 2's client has the shapes of 1.0, with the methods, roles and states of 0.3."""

    methods = {"message/send": Op.SEND, "message/stream": Op.STREAM, "tasks/get": Op.GET}
    roles = {"user": "user", "agent": "agent"}
    states = {state: state.value for state in State}


def read_error_data(data: Any) -> Any:
    """An error's data, without the detail that only repeats its code and names the agent's own task."""
    if type(data) is not list or not all(type(item) is dict for item in data):
        return data
    details = [item for item in data if item.get("domain") != _DOMAIN]
    return details[0].get("value") if [item.get("@type") for item in details] == [_ANY_VALUE] else details or None
