"""1.0's JSON to and from protobuf, by the official SDK's generated messages, and a server's side of a gRPC call."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from a2a.types import a2a_pb2
from google.protobuf import json_format, message
from google.protobuf.message_factory import GetMessageClass
from google.rpc import code_pb2, error_details_pb2, status_pb2  # type: ignore[import-untyped]

from anya2a._model import exact
from anya2a._model.errors import AgentError, Code, Declined, Error
from anya2a._wire.bindings.binding import Exchange
from anya2a._wire.bindings.rest import status_name
from anya2a._wire.call import HttpReply, Op
from anya2a._wire.dialects.codec import code_of
from anya2a._wire.dialects.fields import Json, Malformed
from anya2a._wire.dialects.v10 import V10

#: The trailer that holds a `google.rpc.Status`.
STATUS_TRAILER = "grpc-status-details-bin"
#: Each method's request and response.
MESSAGES: dict[str, tuple[type[message.Message], type[message.Message]]] = {
    method.name: (GetMessageClass(method.input_type), GetMessageClass(method.output_type))
    for method in a2a_pb2.DESCRIPTOR.services_by_name["A2AService"].methods
}

_RETRY_INFO = f"type.googleapis.com/{error_details_pb2.RetryInfo.DESCRIPTOR.full_name}"
_DECLINED = {
    "no token": "UNAUTHENTICATED",
    "forbidden": "PERMISSION_DENIED",
    "missing": "NOT_FOUND",
    "too slow": "DEADLINE_EXCEEDED",
    "busy": "RESOURCE_EXHAUSTED",
}
#: As in spec 1.0.0, which the kit checks. 1.0.1 has FAILED_PRECONDITION, but clients go by the error's reason.
_UNIMPLEMENTED = (Code.PUSH_NOTIFICATION_NOT_SUPPORTED, Code.UNSUPPORTED_OPERATION, Code.VERSION_NOT_SUPPORTED)
#: Clients drop a call whose trailers pass 8 KiB. The message is in them twice, once percent-encoded.
_MOST_MESSAGE, _MOST_STATUS = 1000, 3000
_FAULTS = (json_format.Error, message.Error, ValueError, OverflowError, TypeError)


def encode(kind: type[message.Message], document: bytes) -> bytes:
    try:
        return json_format.Parse(document, kind(), ignore_unknown_fields=True).SerializeToString()
    except _FAULTS as error:
        raise Malformed("it holds JSON that is nested too deeply, or a number that is too large, for gRPC") from error


def decode(kind: type[message.Message], data: bytes) -> bytes:
    try:
        return exact.dumps(json_format.MessageToDict(kind.FromString(data)))
    except _FAULTS as error:
        raise Malformed(f"it is not a {kind.__name__} that JSON can hold") from error


def read_details(trailer: bytes) -> tuple[list[Json], float | None]:
    """The details of a status that are of known types, and the seconds that it asks a client to wait, if it does."""
    details = []
    with suppress(*_FAULTS):
        for detail in status_pb2.Status.FromString(trailer).details:
            with suppress(*_FAULTS):
                details.append(json_format.MessageToDict(detail))
    waits = (float(each.get("retryDelay", "0s")[:-1]) for each in details if each.get("@type") == _RETRY_INFO)
    return details, next(waits, None)


class GrpcExchange(Exchange):
    codec = V10()

    def __init__(self, method: str, metadata: Mapping[str, str]) -> None:
        super().__init__(metadata, {}, "1.0")
        self.op = self.codec.methods[method]
        self._request, self._response = MESSAGES[method]
        #: Known once the call has been read.
        self.tenant = ""

    def route(self, body: bytes) -> tuple[Op, Any]:
        self.check_version()
        try:
            params = exact.loads(decode(self._request, body), self.max_depth)
        except ValueError as error:
            raise AgentError(f"Invalid request: {error}", code=Code.INVALID_REQUEST) from error
        self.tenant = params.get("tenant", "")
        return self.op, params

    def wrap(self, result: Any) -> bytes:
        try:
            return encode(self._response, exact.dumps(result))
        except Malformed as error:
            raise AgentError(f"Ask for this over HTTP: {error}.", code=Code.INVALID_AGENT_RESPONSE) from error

    def error(self, error: Error) -> HttpReply:
        """The status's number, and the `google.rpc.Status` for its trailer."""
        if isinstance(error, Declined):
            name, wait = _DECLINED.get(error.reason, "UNAVAILABLE"), error.retry_after
            details = [{"@type": _RETRY_INFO, "retryDelay": f"{wait}s"}] if wait else []
        else:
            name = "UNIMPLEMENTED" if code_of(error) in _UNIMPLEMENTED else status_name(code_of(error))
            details = self.codec.write_error_data(error)
        status = status_pb2.Status(code=code_pb2.Code.Value(name), message=brief(error))
        for detail in details:
            with suppress(Malformed):  # An agent's detail of a type that is not known here.
                more = encode(status_pb2.Status, exact.dumps({"details": [detail]}))
                if status.ByteSize() + len(more) < _MOST_STATUS:
                    status.MergeFromString(more)
        return HttpReply(status.code, status.SerializeToString())


def brief(error: Error) -> str:
    return error.plain.encode()[:_MOST_MESSAGE].decode(errors="ignore")
