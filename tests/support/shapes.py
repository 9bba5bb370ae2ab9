"""Each dialect's JSON, written out from the specifications and sharing nothing with anya2a's codecs.

Reading is strict, so a wrong spelling on either side of the gateway fails a test. A part is a tuple:
("text", str), ("bytes", bytes, name, type), ("link", url, name, type) or ("data", value).
"""

import base64
import uuid

DIALECTS = ("0.1", "0.2", "0.3", "0.3-rest", "1.0", "1.0-rest")

METHODS = {
    "0.1": ("tasks/send", "tasks/sendSubscribe", "tasks/get", "tasks/cancel", "tasks/resubscribe", None),
    "0.3": ("message/send", "message/stream", "tasks/get", "tasks/cancel", "tasks/resubscribe", None),
    "1.0": ("SendMessage", "SendStreamingMessage", "GetTask", "CancelTask", "SubscribeToTask", "ListTasks"),
}
OPS = ("send", "stream", "get", "cancel", "subscribe", "list")
ROUTES = ("/message:send", "/message:stream", "/tasks/{}", "/tasks/{}:cancel", "/tasks/{}:subscribe", "/tasks")
SETTLED = ("completed", "failed", "canceled", "rejected", "input-required", "auth-required")

# code: the 1.0 reason and HTTP status, then the 0.3 HTTP status.
ERRORS = {
    -32001: ("TASK_NOT_FOUND", 404, 404),
    -32002: ("TASK_NOT_CANCELABLE", 400, 409),
    -32003: ("PUSH_NOTIFICATION_NOT_SUPPORTED", 400, 501),
    -32004: ("UNSUPPORTED_OPERATION", 400, 501),
    -32005: ("CONTENT_TYPE_NOT_SUPPORTED", 400, 415),
    -32006: ("INVALID_AGENT_RESPONSE", 500, 502),
    -32009: ("VERSION_NOT_SUPPORTED", 400, 400),
    -32600: ("INVALID_REQUEST", 400, 400),
    -32601: ("METHOD_NOT_FOUND", 404, 404),
    -32602: ("INVALID_PARAMS", 400, 400),
    -32603: ("INTERNAL_ERROR", 500, 500),
    -32700: ("PARSE_ERROR", 400, 400),
}


def only(value, required, optional=""):
    keys, required = set(value), set(required.split())
    assert required <= keys <= required | set(optional.split()), f"wrong keys in {value}"
    assert None not in [item for key, item in value.items() if key != "data"], f"a null in {value}"
    return value


def some(**fields):
    return {key: value for key, value in fields.items() if value}


class Shapes:
    def __init__(self, dialect):
        self.dialect = dialect
        self.rest = dialect.endswith("-rest")
        self.version = "0.3" if dialect == "0.2" else dialect[:3]
        self.v01, self.v10 = self.version == "0.1", self.version == "1.0"
        self.proto = self.v10 or self.rest
        self.kinds = not self.proto and not self.v01
        self.parts_key = "content" if dialect == "0.3-rest" else "parts"
        self.context_key = "sessionId" if self.v01 else "contextId"
        self.methods = dict(zip(OPS, METHODS[self.version], strict=True))
        self.routes = {op: ("" if self.v10 else "/v1") + path for op, path in zip(OPS, ROUTES, strict=True)}

    def kind(self, name):
        return {"kind": name} if self.kinds else {}

    def state(self, name):
        if not self.proto:
            return name
        name = "cancelled" if name == "canceled" and not self.v10 else name
        return "TASK_STATE_" + name.upper().replace("-", "_")

    def read_state(self, text):
        return {self.state(name): name for name in ("submitted", "working", "unknown", *SETTLED)}.get(text) or {
            "TASK_STATE_UNSPECIFIED": "unknown"
        }[text]

    def _file_keys(self):
        if self.v10:
            return {"bytes": "raw", "link": "url"}, "filename", "mediaType"
        sources = {"bytes": "fileWithBytes", "link": "fileWithUri"} if self.rest else {"bytes": "bytes", "link": "uri"}
        return sources, "name", "mimeType"

    def part(self, part):
        sort, value, *rest = part
        tag = {} if self.proto else {"type" if self.v01 else "kind": "file" if rest else sort}
        if not rest:
            return {**tag, sort: {"data": value} if sort == "data" and self.dialect == "0.3-rest" else value}
        sources, name, media = self._file_keys()
        file = {sources[sort]: base64.b64encode(value).decode() if sort == "bytes" else value}
        file |= {name: rest[0], media: rest[1]}
        return file if self.v10 else {**tag, "file": file}

    def read_part(self, value):
        sources, name, media = self._file_keys()
        file = value if self.v10 else value.get("file", {})
        if "text" in value:
            part = ("text", value["text"])
        elif "data" in value:
            part = ("data", value["data"]["data"] if self.dialect == "0.3-rest" else value["data"])
        elif sources["bytes"] in file:
            part = ("bytes", base64.b64decode(file[sources["bytes"]], validate=True), file[name], file[media])
        else:
            part = ("link", file[sources["link"]], file[name], file[media])
        assert self.part(part) == {key: item for key, item in value.items() if key != "metadata"}
        return part

    def message(self, role, parts, task=None, context=None, id=None):
        out = {"role": f"ROLE_{role.upper()}" if self.proto else role, self.parts_key: [self.part(p) for p in parts]}
        if self.v01:
            return out
        return {
            **self.kind("message"),
            "messageId": id or str(uuid.uuid4()),
            **out,
            **some(taskId=task, contextId=context),
        }

    def read_message(self, value):
        required = f"role {self.parts_key}" + ("" if self.v01 else " messageId") + (" kind" if self.kinds else "")
        only(value, required, "metadata" + ("" if self.v01 else " taskId contextId extensions referenceTaskIds"))
        role = {self.message(name, [])["role"]: name for name in ("user", "agent")}[value["role"]]
        parts = [self.read_part(part) for part in value[self.parts_key]]
        return {
            "is": "message",
            "role": role,
            "parts": parts,
            "task": value.get("taskId"),
            "context": value.get("contextId"),
        }

    def status(self, status):
        message = status["say"] and self.message("agent", [("text", status["say"])], id=status["id"])
        return {"state": self.state(status["state"]), "timestamp": status["at"], **some(message=message)}

    def read_status(self, value):
        only(value, "state", "message timestamp")
        assert value.get("timestamp", "Z").endswith("Z")
        said = self.read_message(value["message"])["parts"] if "message" in value else []
        return {"state": self.read_state(value["state"]), "say": text_of(said)}

    def artifact(self, number, parts):
        key = {"index": number} if self.v01 else {"artifactId": f"a{number}"}
        return {**key, "parts": [self.part(part) for part in parts]}

    def read_artifact(self, value):
        key = "index" if self.v01 else "artifactId"
        only(value, f"{key} parts", "name description metadata" + (" append lastChunk" if self.v01 else " extensions"))
        return value[key], [self.read_part(part) for part in value["parts"]]

    def task(self, task):
        return {
            **self.kind("task"),
            "id": task.id,
            self.context_key: task.context,
            "status": self.status(task.status),
            **some(artifacts=[self.artifact(number, parts) for number, parts in task.artifacts.items()]),
        }

    def read_task(self, value):
        only(value, f"id status {self.context_key}" + (" kind" if self.kinds else ""), "artifacts history metadata")
        return {
            "is": "task",
            "id": value["id"],
            "context": value[self.context_key],
            **self.read_status(value["status"]),
            "artifacts": dict(self.read_artifact(artifact) for artifact in value.get("artifacts", ())),
            "history": [self.read_message(message) for message in value.get("history", ())],
        }

    def _ids(self, task):
        return {"id": task.id} if self.v01 else {"taskId": task.id, "contextId": task.context}

    def status_event(self, task):
        final = {} if self.v10 else {"final": task.status["state"] in SETTLED}
        body = {**self.kind("status-update"), **self._ids(task), "status": self.status(task.status), **final}
        return self.wrapped("statusUpdate", body)

    def artifact_event(self, task, number, parts, append):
        artifact, flags = self.artifact(number, parts), some(append=append)
        body = {"artifact": artifact | flags} if self.v01 else {"artifact": artifact, **flags}
        return self.wrapped("artifactUpdate", {**self.kind("artifact-update"), **self._ids(task), **body})

    def wrapped(self, name, body):
        return {name: body} if self.proto else body

    def read_event(self, value, streamed):
        if self.proto:
            [(name, value)] = value.items()
        elif self.v01:
            name = "task" if not streamed else "artifactUpdate" if "artifact" in value else "statusUpdate"
        else:
            name = value["kind"].replace("-update", "Update")
        if name in ("task", "message"):
            return self.read_task(value) if name == "task" else self.read_message(value)
        ids = ("id" if self.v01 else "taskId contextId") + (" kind" if self.kinds else "")
        common = {"id": value["id" if self.v01 else "taskId"], "context": value.get("contextId")}
        if name == "statusUpdate":
            only(value, f"{ids} status" + ("" if self.v10 else " final"), "metadata")
            return {"is": "status", **common, **self.read_status(value["status"]), "final": value.get("final")}
        assert name == "artifactUpdate"
        only(value, f"{ids} artifact", "metadata" + ("" if self.v01 else " append lastChunk"))
        key, parts = self.read_artifact(value["artifact"])
        append = (value["artifact"] if self.v01 else value).get("append", False)
        return {"is": "artifact", **common, "key": key, "parts": parts, "append": append}

    def error(self, code, message):
        """The HTTP status and the body, less any JSON-RPC envelope."""
        if not self.rest:
            return 200, {"error": {"code": code, "message": message}}
        reason, status, old_status = ERRORS[code]
        if not self.v10:
            return old_status, {"code": code, "message": message}
        info = {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": reason, "domain": "a2a-protocol.org"}
        return status, {"error": {"code": status, "message": message, "details": [info]}}

    def read_error(self, body):
        """The code and message of an error body, or None."""
        if self.dialect == "0.3-rest":
            return (body["code"], body["message"]) if "code" in body else None
        if "error" not in body:
            return None
        error = body["error"]
        if not self.rest:
            assert isinstance(error.get("data", [] if self.v10 else {}), list if self.v10 else dict)
            return error["code"], error["message"]
        return {reason: code for code, (reason, *_) in ERRORS.items()}[error["details"][0]["reason"]], error["message"]


def text_of(parts):
    return "".join(part[1] for part in parts if part[0] == "text")
