"""One way to talk through a client of any version. It uses none of anya2a, which is what is being tested.

A part is a `str`, a `File` or a `dict`.
"""

import base64
import uuid
from dataclasses import dataclass
from typing import NamedTuple

from tests.support.peers import PeerClient


class File(NamedTuple):
    content: bytes
    name: str
    media_type: str


@dataclass
class Seen:
    """A task, as far as the client has been told of it."""

    id: str | None = None
    state: str | None = None
    note: str = ""
    parts: tuple = ()

    @property
    def text(self):
        return "".join(part for part in self.parts if isinstance(part, str))

    def read(self, results, until=None):
        """Take in results, to their end or until the text is as long as `until`."""
        for result in results:
            self._add(result)
            if until and len(self.text) >= len(until):
                break
        return self

    def _add(self, result):
        for wrapper in ("task", "message", "statusUpdate", "artifactUpdate"):
            result = result.get(wrapper, result)
        self.id = result.get("taskId") or result.get("id") or self.id
        if "role" in result:
            self.parts = _read_parts(result)
        if status := result.get("status"):
            self.state = status["state"].removeprefix("TASK_STATE_").lower().replace("_", "-")
            self.note = "".join(_read_parts(status.get("message") or {}))
        if artifacts := result.get("artifacts"):
            self.parts = tuple(part for artifact in artifacts for part in _read_parts(artifact))
        if artifact := result.get("artifact"):
            appends = result.get("append") or artifact.get("append")
            self.parts = (self.parts if appends else ()) + _read_parts(artifact)


class Caller(PeerClient):
    def send(self, url, *parts, **ids):
        return Seen().read(self.call("send", url, self._params(parts, **ids)))

    def stream(self, url, *parts, **ids):
        return self._events(self.call("stream", url, self._params(parts, **ids)))

    def subscribe(self, url, task):
        return self._events(self.call("subscribe", url, {"id": task}))

    def get(self, url, task):
        return Seen().read(self.call("get", url, {"id": task}))

    def cancel(self, url, task):
        return Seen().read(self.call("cancel", url, {"id": task}))

    def list(self, url, context):
        return [Seen().read([task]) for task in self.call("list", url, {"contextId": context})]

    def _events(self, results):
        # @a2a-js/sdk 0.3.14 drops `append` from the chunks that it reads on REST.
        return ({"append": True, **result} for result in results) if self.name == "js-0.3-rest" else results

    def _params(self, parts, task=None, context=None):
        parts = [_write_part(part, self.version) for part in parts]
        if self.version == "0.1":
            return {"id": task or uuid.uuid4().hex, "message": {"role": "user", "parts": parts}}
        message = {"role": "ROLE_USER"} if self.version == "1.0" else {"kind": "message", "role": "user"}
        ids = {"messageId": uuid.uuid4().hex, "taskId": task, "contextId": context}
        return {"message": {**message, "parts": parts, **{key: value for key, value in ids.items() if value}}}


def _write_part(part, version):
    if isinstance(part, File):
        content = base64.b64encode(part.content).decode()
        if version == "1.0":
            return {"raw": content, "filename": part.name, "mediaType": part.media_type}
        kind, value = "file", {"bytes": content, "name": part.name, "mimeType": part.media_type}
    else:
        kind, value = "text" if isinstance(part, str) else "data", part
    return {kind: value} if version == "1.0" else {"type" if version == "0.1" else "kind": kind, kind: value}


def _read_parts(holder):
    return tuple(_read_part(part) for part in holder.get("parts", ()))


def _read_part(part):
    if "raw" in part:
        return File(base64.b64decode(part["raw"]), part.get("filename"), part.get("mediaType"))
    if file := part.get("file"):
        return File(base64.b64decode(file["bytes"]), file.get("name"), file.get("mimeType"))
    return part["text"] if "text" in part else part["data"]
