"""What a binding does for a client (`Dialect`) and for a server (`Exchange`)."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, ClassVar

from msgspec.structs import replace

from anya2a._model import exact
from anya2a._model.content import Message
from anya2a._model.errors import AgentError, BadReply, Code, Error
from anya2a._model.idempotency import KEY_HEADER, key_in
from anya2a._model.limits import MAX_DEPTH, MAX_REPLY_DEPTH
from anya2a._model.origin import DEPTH_HEADER
from anya2a._model.questions import question_in, with_question
from anya2a._model.task import ArtifactUpdate, StreamEvent, Task
from anya2a._wire.bindings import sse
from anya2a._wire.call import Call, HttpReply, HttpRequest, Op, Result, with_message
from anya2a._wire.dialects.codec import Codec
from anya2a._wire.dialects.fields import Json, Malformed
from anya2a._wire.dialects.shortcuts import ChunkWriter

VERSIONS = ("1.0", "0.3", "0.2", "0.1")
_VERSION = re.compile(r"v?([0-9]{1,4})(?:\.([0-9]{1,4}))?(?:[.-].*)?")
_ANY_STREAM = Call(Op.STREAM)
_EXTENSION_URI = re.compile(r"[!-~]+")


@lru_cache(maxsize=16)
def major_minor(version: str) -> str | None:
    match = _VERSION.fullmatch(version.strip())
    return f"{int(match[1])}.{int(match[2] or 0)}" if match else None


class NotJson(AgentError):
    """It is the request's own Content-Type that is wrong, and no part's. The 1.0 kit wants HTTP's 415 for that."""


class Dialect(ABC):
    """A client's side of one codec on one binding."""

    #: As a card names it.
    binding: ClassVar[str]

    def __init__(self, name: str, codec: Codec) -> None:
        self.name = name
        self.codec = codec

    def __repr__(self) -> str:
        return self.name

    @abstractmethod
    def requests(self, call: Call, tenant: str | None) -> list[HttpRequest]:
        """The request for a call, then any other way to ask, for servers that have no route for the first."""

    @abstractmethod
    def read_error(self, document: Any, status: int) -> AgentError | None:
        """The protocol error in a reply or a frame, if it holds one."""

    def unwrap(self, document: Any) -> Any:
        return document

    def headers(self, call: Call) -> dict[str, str]:
        headers = self.codec.write_headers(call.send.extensions if call.send else ())
        headers["Accept"] = "text/event-stream, application/json" if call.streams else "application/json"
        headers["Content-Type"] = "application/json"
        if call.send and call.send.key:
            headers[KEY_HEADER] = call.send.key
        if call.depth:
            headers[DEPTH_HEADER] = str(call.depth)
        return headers

    def read_failure(self, body: bytes, status: int) -> AgentError | None:
        """The protocol error in a reply whose HTTP status is not a success."""
        try:
            return self.read_error(exact.loads(body, MAX_REPLY_DEPTH), status)
        except ValueError:
            return None

    def read(self, op: Op, data: bytes, codec: Codec) -> Result | StreamEvent | Json:
        """A successful reply, or one frame of a stream. `codec` is this exchange's own."""
        try:
            document = exact.loads(data, MAX_REPLY_DEPTH)
            if error := self.read_error(document, 200):
                raise error
            result = self.unwrap(document)
            if op is Op.EXTENDED_CARD and type(result) is dict:
                return result  # As it came, since it may be signed.
            return codec.read_page(result) if op is Op.LIST else codec.read_event(result)
        except ValueError as error:
            raise BadReply(f"The agent's reply is not valid A2A {self.name}: {error}") from error


class Exchange(ABC):
    """A server's side of one request. It can answer with an error at any stage of reading it."""

    codec: Codec
    #: Levels of JSON that a request may have.
    max_depth = MAX_DEPTH
    _chunks: ChunkWriter | None = None

    def __init__(self, headers: Mapping[str, str], query: Mapping[str, str], pinned: str | None) -> None:
        self.headers = headers
        self.query = query
        #: The one version that this route serves, if it is such a route.
        self.pinned = pinned
        stated = headers.get("a2a-version") or next((v for k, v in query.items() if k.lower() == "a2a-version"), "")
        #: The version that the caller stated, if it did.
        self.stated = major_minor(stated) or stated.strip() or None

    @abstractmethod
    def route(self, body: bytes) -> tuple[Op, Any]:
        """Settle the codec, and return the operation with its parameters."""

    @abstractmethod
    def wrap(self, result: Any) -> bytes: ...

    @abstractmethod
    def error(self, error: Error) -> HttpReply: ...

    def read_call(self, body: bytes) -> Call:
        """The call as its body and its path have it."""
        op, params = self.route(body)
        try:
            return self.codec.read_call(op, params)
        except Malformed as error:
            raise AgentError(f"Invalid params: {error}", code=Code.INVALID_PARAMS) from error

    def read(self, body: bytes) -> Call:
        call = self.read_call(body)
        if (send := call.send) is None:
            return call
        if names := self.headers.get("a2a-extensions") or self.headers.get("x-a2a-extensions"):
            send = replace(send, extensions=tuple(_EXTENSION_URI.findall(names.replace(",", " "))))
        if key := key_in(self.headers):
            send = replace(send, key=key)
        if question := question_in(send.message.metadata):
            send = replace(with_message(send, metadata=with_question(send.message.metadata, None)), question=question)
        return call if send is call.send else replace(call, send=send)

    def concerns(self, call: Call, task: Task) -> Call:
        """The call as it reads now that its task is known."""
        return call

    def reply(self, document: Any) -> HttpReply:
        return HttpReply(200, self.wrap(document))

    def frames(self, call: Call, event: StreamEvent) -> bytes:
        if isinstance(event, Message):
            return b""  # It only adds to the history. On the wire, a message would end the task's stream.
        if type(event) is ArtifactUpdate:
            self._chunks = self._chunks or ChunkWriter()
            return sse.frame(self._chunks.write(event, self._artifact_update), event.cursor)
        *earlier, last = map(self.wrap, self.codec.write_frames(call, event))
        return b"".join(map(sse.frame, earlier)) + sse.frame(last, event.cursor)

    def _artifact_update(self, update: ArtifactUpdate) -> bytes:
        return self.wrap(self.codec.write_frames(_ANY_STREAM, update)[0])

    def refusal(self, error: Error) -> HttpReply:
        """The whole reply to a call that fails before its first event."""
        return self.error(error)

    def declined(self, error: Error, status: int) -> HttpReply:
        """The reply to a call that the gateway turns away with an HTTP status of its own."""
        return replace(self.error(error), status=status)

    def error_frame(self, error: Error) -> bytes:
        return sse.error_frame(self.error(error).body)

    def activated(self, extensions: list[str]) -> dict[str, str]:
        """The headers that tell the caller which of its extensions are in use."""
        name = "A2A-Extensions" if self.codec.version == "1.0" else "X-A2A-Extensions"
        return {name: ", ".join(extensions)} if extensions else {}

    def check_version(self) -> None:
        served = [self.pinned] if self.pinned else VERSIONS
        if self.stated and ("0.3" if self.stated == "0.2" else self.stated) not in served:
            message = f"A2A version {self.stated[:20]!r} is not served here. Use {', '.join(served)}."
            raise AgentError(message, code=Code.VERSION_NOT_SUPPORTED)

    def check_media_type(self) -> None:
        media_type = self.headers.get("content-type", "").partition(";")[0].strip().lower()
        if media_type and not media_type.endswith(("/json", "+json")):
            raise NotJson("Send the body as Content-Type: application/json.", code=Code.CONTENT_TYPE_NOT_SUPPORTED)

    def parse(self, body: bytes) -> Any:
        self.check_media_type()
        try:
            return exact.loads(body, self.max_depth)
        except exact.TooDeep as error:
            raise AgentError(f"Invalid request: {error}", code=Code.INVALID_REQUEST) from error
        except ValueError as error:
            raise AgentError(f"Invalid JSON: {error}", code=Code.PARSE_ERROR) from error
