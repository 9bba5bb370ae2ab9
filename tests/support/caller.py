"""A bare A2A caller of any dialect, on the standard library's HTTP client."""

import http.client
import json
import uuid
from contextlib import closing
from urllib.parse import quote, urlencode, urlsplit

from tests.support.shapes import ERRORS, Shapes, some, text_of


class Refusal(Exception):
    def __init__(self, code, message):
        super().__init__(code, message)
        self.code, self.message = code, message


def bearer(token):
    return {"Authorization": f"Bearer {token}"} if token else {}


def open_url(url, method="GET", body=None, headers=None):
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=60)
    if isinstance(body, dict | list):
        body = json.dumps(body).encode()
    headers = {**({"Content-Type": "application/json"} if body is not None else {}), **(headers or {})}
    connection.request(method, parts.path + (f"?{parts.query}" if parts.query else ""), body, headers)
    return connection, connection.getresponse()


def fetch(url, method="GET", body=None, headers=None):
    """The response, with its parsed body as `json`."""
    connection, response = open_url(url, method, body, headers)
    with closing(connection):
        raw = response.read().removeprefix(b"event: error\ndata: ")
    response.json = json.loads(raw) if raw[:1] in (b"{", b"[") else None
    return response


class Outcome:
    """A task as a caller pieces it together from replies and events."""

    def __init__(self, events=()):
        self.id = self.context = self.state = None
        self.say, self.artifacts, self.events = "", {}, []
        for event in events:
            self.add(event)

    def add(self, event):
        self.events.append(event)
        self.id, self.context = event.get("id", self.id), event["context"] or self.context
        if event["is"] == "message":
            self.state, self.artifacts = "completed", {"message": event["parts"]}
        elif event["is"] == "artifact":
            before = self.artifacts.get(event["key"], []) if event["append"] else []
            self.artifacts[event["key"]] = before + event["parts"]
        else:
            self.state, self.say = event["state"], event["say"]
            self.artifacts = dict(event.get("artifacts", self.artifacts))
            self.history = event.get("history")

    @property
    def parts(self):
        return [part for parts in self.artifacts.values() for part in parts]

    @property
    def text(self):
        return text_of(self.parts)


class Caller:
    def __init__(self, base, dialect, token=None, headers=None):
        self.base, self.shapes = base, Shapes(dialect)
        self.headers = bearer(token) | (headers or {})

    def send(self, *parts, streaming=False, **options):
        if streaming:
            return Outcome(self.stream(*parts, **options))
        return Outcome([self.shapes.read_event(self._call("send", self.params(parts, **options)), False)])

    def stream(self, *parts, **options):
        return self._events("stream", self.params(parts, **options))

    def subscribe(self, task, headers=None):
        return self._events("subscribe", {"id": task}, headers)

    def get(self, task, **params):
        return Outcome([self.shapes.read_task(self._call("get", {"id": task, **params}))])

    def cancel(self, task):
        return Outcome([self.shapes.read_task(self._call("cancel", {"id": task}))])

    def list(self, **params):
        return self._call("list", params)

    def params(self, parts, task=None, context=None, wait=True, message_id=None):
        shapes = self.shapes
        parts = [("text", part) if isinstance(part, str) else part for part in parts]
        message = shapes.message("user", parts, task, context, message_id)
        if shapes.v01:
            return {"id": task or str(uuid.uuid4()), "message": message, **some(sessionId=context)}
        configuration = some(returnImmediately=not wait) if shapes.v10 else {"blocking": wait}
        return {"message": message, **some(configuration=configuration)}

    def request(self, op, params):
        """The URL, verb, body and headers of a call."""
        shapes, headers = self.shapes, self.headers | ({"A2A-Version": "1.0"} if self.shapes.v10 else {})
        if not shapes.rest:
            body = {"jsonrpc": "2.0", "id": 7, "method": shapes.methods[op], "params": params}
            return f"{self.base}jsonrpc", "POST", body, headers
        if op in ("send", "stream"):
            return f"{self.base}rest{shapes.routes[op]}", "POST", params, headers
        query = {key: json.dumps(value) if value is True else value for key, value in params.items() if key != "id"}
        url = f"{self.base}rest{shapes.routes[op].format(quote(params.get('id', '')))}?{urlencode(query)}"
        return url, "POST" if op == "cancel" else "GET", None, headers

    def _call(self, op, params):
        response = fetch(*self.request(op, params))
        return self._unwrap(response.json, response.status)

    def _events(self, op, params, extra=None):
        url, verb, body, headers = self.request(op, params)
        connection, response = open_url(url, verb, body, {**headers, **(extra or {})})
        with closing(connection):
            if "event-stream" not in response.headers["Content-Type"]:
                self._unwrap(json.load(response), response.status)
                raise AssertionError("a stream was answered with plain JSON that is no error")
            cursor = None
            for line in response:
                if line.startswith(b"id: "):
                    cursor = int(line[4:])
                elif line.startswith(b"data: ") and line.endswith(b"\n"):
                    event = self.shapes.read_event(self._unwrap(json.loads(line[6:]), None), True)
                    yield {**event, "cursor": cursor}

    def _unwrap(self, body, status):
        shapes = self.shapes
        if not shapes.rest:
            assert (body["jsonrpc"], body["id"], status or 200) == ("2.0", 7, 200)
        if isinstance(body, dict) and (error := shapes.read_error(body)):
            assert not shapes.rest or status in (None, ERRORS[error[0]][1 if shapes.v10 else 2])
            raise Refusal(*error)
        return body if shapes.rest else body["result"]
