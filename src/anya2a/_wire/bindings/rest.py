"""The HTTP+JSON binding: 1.0, and 0.3 under `/v1`."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import quote

from anya2a._model import exact
from anya2a._model.errors import AgentError, Code, Error, agent_error
from anya2a._wire.bindings.binding import Dialect, Exchange, NotJson
from anya2a._wire.call import Call, HttpReply, HttpRequest, Op
from anya2a._wire.dialects.codec import code_of
from anya2a._wire.dialects.v03 import V03Rest, V03RestPython
from anya2a._wire.dialects.v10 import V10, read_error_data


class _Fault(NamedTuple):
    http: int
    status: str
    old_http: int
    old_name: str


# 1.0 as in spec 1.0.1. 0.3 has no rule, so its statuses are ones that both official SDKs understand.
_FAULTS: dict[int, _Fault] = {
    Code.TASK_NOT_FOUND: _Fault(404, "NOT_FOUND", 404, "TaskNotFoundError"),
    Code.TASK_NOT_CANCELABLE: _Fault(400, "FAILED_PRECONDITION", 409, "TaskNotCancelableError"),
    Code.PUSH_NOTIFICATION_NOT_SUPPORTED: _Fault(400, "FAILED_PRECONDITION", 501, "PushNotificationNotSupportedError"),
    Code.UNSUPPORTED_OPERATION: _Fault(400, "FAILED_PRECONDITION", 501, "UnsupportedOperationError"),
    Code.CONTENT_TYPE_NOT_SUPPORTED: _Fault(400, "INVALID_ARGUMENT", 415, "ContentTypeNotSupportedError"),
    Code.INVALID_AGENT_RESPONSE: _Fault(500, "INTERNAL", 502, "InvalidAgentResponseError"),
    Code.EXTENDED_AGENT_CARD_NOT_CONFIGURED: _Fault(
        400, "FAILED_PRECONDITION", 404, "AuthenticatedExtendedCardNotConfiguredError"
    ),
    Code.EXTENSION_SUPPORT_REQUIRED: _Fault(400, "FAILED_PRECONDITION", 400, "ExtensionSupportRequiredError"),
    Code.VERSION_NOT_SUPPORTED: _Fault(400, "FAILED_PRECONDITION", 400, "VersionNotSupportedError"),
    Code.PARSE_ERROR: _Fault(400, "INVALID_ARGUMENT", 400, "JSONParseError"),
    Code.INVALID_REQUEST: _Fault(400, "INVALID_ARGUMENT", 400, "InvalidRequestError"),
    Code.METHOD_NOT_FOUND: _Fault(404, "NOT_FOUND", 404, "MethodNotFoundError"),
    Code.INVALID_PARAMS: _Fault(400, "INVALID_ARGUMENT", 400, "InvalidParamsError"),
    Code.INTERNAL_ERROR: _Fault(500, "INTERNAL", 500, "InternalError"),
}
_BY_NAME = {**{code.name: code.value for code in Code}, **{f.old_name: int(code) for code, f in _FAULTS.items()}}
# The last resort. a2a-sdk 0.3 sends nothing but a status and a message.
_BY_STATUS = {
    400: Code.INVALID_REQUEST,
    404: Code.TASK_NOT_FOUND,
    409: Code.TASK_NOT_CANCELABLE,
    415: Code.CONTENT_TYPE_NOT_SUPPORTED,
    422: Code.INVALID_PARAMS,
    501: Code.UNSUPPORTED_OPERATION,
}

_WEBHOOKS = "/tasks/{taskId}/pushNotificationConfigs"
# The first verb is the one a 1.0 client tries first. The proto and the prose disagree on subscribe.
_ROUTES = [
    (Op.SEND, "/message:send", ("POST",)),
    (Op.STREAM, "/message:stream", ("POST",)),
    (Op.LIST, "/tasks", ("GET",)),
    (Op.CANCEL, "/tasks/{id}:cancel", ("POST",)),
    (Op.SUBSCRIBE, "/tasks/{id}:subscribe", ("POST", "GET")),
    (Op.SET_WEBHOOK, _WEBHOOKS, ("POST",)),
    (Op.LIST_WEBHOOKS, _WEBHOOKS, ("GET",)),
    (Op.GET_WEBHOOK, _WEBHOOKS + "/{id}", ("GET",)),
    (Op.DELETE_WEBHOOK, _WEBHOOKS + "/{id}", ("DELETE",)),
    (Op.GET, "/tasks/{id}", ("GET",)),
    (Op.EXTENDED_CARD, "/extendedAgentCard", ("GET",)),
    (Op.EXTENDED_CARD, "/card", ("GET",)),
]
_PATTERNS = [(op, re.compile(re.sub(r"{(\w+)}", r"(?P<\1>[^/]+)", path)), verbs) for op, path, verbs in _ROUTES]
_A2A_JSON = "application/a2a+json"


def status_name(code: int) -> str:
    """The `google.rpc.Code` of an error."""
    return _FAULTS.get(code, _FAULTS[Code.INTERNAL_ERROR]).status


class RestDialect(Dialect):
    binding = "HTTP+JSON"

    def requests(self, call: Call, tenant: str | None) -> list[HttpRequest]:
        _, path, verbs = next(route for route in _ROUTES if route[0] is call.op)
        path = path.format_map(dict.fromkeys(("id", "taskId"), quote(call.task_id, safe="")))
        if self.codec.version != "1.0":
            path, verbs = "/v1/card" if call.op is Op.EXTENDED_CARD else f"/v1{path}", verbs[::-1]
        elif tenant:
            path = f"/{quote(tenant, safe='')}{path}"
        params = {} if call.task_id else self.codec.write_params(call)
        query = {key: "true" if value is True else str(value) for key, value in params.items()} if call.query else {}
        headers = self.headers(call)
        return [HttpRequest(v, path, query, headers, exact.dumps(params) if v == "POST" else None) for v in verbs]

    def read_error(self, document: Any, status: int) -> AgentError | None:
        if type(document) is not dict:
            return None
        error = document["error"] if type(document.get("error")) is dict else document
        message = error.get("message")
        if error is document and type(message) is not str:
            if type(document.get("error")) is not str:
                return None
            message = document["error"]
        data = error.get("details", error.get("data"))
        code = _stated_code(error, data)
        if code is None and (status in (401, 403, 429, 502, 503, 504)):
            return None  # A proxy's or a platform's own answer.
        if code is None and status == 404 and "task" not in str(message).lower():
            code = Code.METHOD_NOT_FOUND  # It is the route that was not found.
        code = code or _BY_STATUS.get(status, Code.INTERNAL_ERROR)
        return agent_error(code, str(message or f"HTTP {status}"), read_error_data(data))


def _stated_code(error: dict[str, Any], details: Any) -> int | None:
    if type(code := error.get("code")) is int and not 0 <= code < 600:
        return code
    names = [error.get("type"), error.get("error")]
    for detail in details if type(details) is list else ():
        if type(detail) is dict:
            own = detail["metadata"].get("code") if type(detail.get("metadata")) is dict else None
            if type(own) is str and re.fullmatch(r"-?[0-9]{1,10}", own):
                return int(own)
            names.append(detail.get("reason"))
    return next((_BY_NAME[name] for name in names if type(name) is str and name in _BY_NAME), None)


class RestExchange(Exchange):
    def __init__(
        self, verb: str, path: str, headers: Mapping[str, str], query: Mapping[str, str], pinned: str | None
    ) -> None:
        super().__init__(headers, query, pinned)
        self._verb = verb
        self._path = path[3:] if path.startswith("/v1/") else path
        old = pinned == "0.3" or (pinned is None and self._path != path and self.stated != "1.0")
        if not old:
            self.codec = V10()
        else:
            self.codec = V03RestPython() if headers.get("anya2a-dialect") == "0.3-rest-python" else V03Rest()
        # The 1.0 kit refuses the media type that spec 1.0.1 prefers, so it goes only to those who name it.
        named = _A2A_JSON in headers.get("accept", "") or _A2A_JSON in headers.get("content-type", "")
        self._media_type = _A2A_JSON if named else "application/json"

    def route(self, body: bytes) -> tuple[Op, Any]:
        self.check_version()
        for op, pattern, verbs in _PATTERNS:
            if self.pinned != "0.1" and self._verb in verbs and (match := pattern.fullmatch(self._path)):
                if op is Op.SET_WEBHOOK and type(config := self.parse(body)) is dict:
                    return op, {**self.query, **config, **match.groupdict()}
                return op, self.parse(body) if op in (Op.SEND, Op.STREAM) else {**self.query, **match.groupdict()}
        raise AgentError(f"No A2A route for {self._verb} {self._path[:100]}", code=Code.METHOD_NOT_FOUND)

    def wrap(self, result: Any) -> bytes:
        return exact.dumps(result)

    def reply(self, document: Any) -> HttpReply:
        return HttpReply(200, self.wrap(document), self._media_type)

    def declined(self, error: Error, status: int) -> HttpReply:
        name = {429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}.get(status)
        if not (name and self.codec.version == "1.0"):
            return super().declined(error, status)
        body = {"code": status, "status": name, "message": error.plain, "details": []}
        return HttpReply(status, exact.dumps({"error": body}), self._media_type)

    def error(self, error: Error) -> HttpReply:
        code = code_of(error)
        fault = _FAULTS.get(code, _FAULTS[Code.INTERNAL_ERROR])
        data = self.codec.write_error_data(error)
        if isinstance(error, NotJson):
            fault = fault._replace(http=415)
        if self.codec.version == "1.0":
            body = {"code": fault.http, "status": fault.status, "message": error.plain, "details": data}
            return HttpReply(fault.http, exact.dumps({"error": body}), self._media_type)
        # The JavaScript SDK reads `code`, the Python SDK `type`, and the 0.3 kit `error`.
        body = {"code": code, "message": error.plain, "type": fault.old_name, "error": fault.old_name}
        return HttpReply(fault.old_http, exact.dumps(body if data is None else {**body, "data": data}))
