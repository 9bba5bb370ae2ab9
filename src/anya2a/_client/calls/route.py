"""One way to call an agent: an address and a dialect."""

import time
from typing import cast

from msgspec import Struct
from msgspec.structs import replace
from yarl import URL

from anya2a._client.http.addresses import shown, with_suffix
from anya2a._client.http.response import Response
from anya2a._client.http.session import Http, explanation
from anya2a._model.content import TextPart
from anya2a._model.errors import AgentError, BadReply, Code, Timeout, Unreachable
from anya2a._model.task import Page, State, StatusUpdate, StreamEvent, Task
from anya2a._model.trace import TRACE_HEADERS
from anya2a._wire.bindings import sse
from anya2a._wire.bindings.binding import Dialect
from anya2a._wire.call import Call

_STREAM_STARTS = (b"data:", b"event:", b"id:", b"retry:", b":")
#: Their messages give a reason, which may quote the credentials that were refused.
_ENDED_BADLY = frozenset({State.FAILED, State.REJECTED, State.AUTH_REQUIRED})
_DOCUMENTS, _WITH_STATUS = (Page, dict), (Task, StatusUpdate)


class Idle(Timeout):
    """A stream is alive, but has nothing to say."""


class HttpFailure(AgentError):
    """An HTTP error with no A2A error in it."""

    def __init__(self, response: Response, body: bytes) -> None:
        status = response.status
        code = Code.INVALID_REQUEST if 400 <= status < 500 else Code.INTERNAL_ERROR
        code = Code.METHOD_NOT_FOUND if status in (404, 405, 501) else code
        problem = f"{shown(response.url)} answered {response.status_text}. {explanation(body)[:2000]}"
        super().__init__(problem.strip(), code=code)
        self.status = status
        self._advice = ""

    def advise(self, advice: str) -> None:
        """Add words that are for the user who set the agent up, and for no caller of a gateway."""
        self._advice = f" {advice}"
        self.message += self._advice
        self.args = (self.message,)

    @property
    def plain(self) -> str:
        return "The agent answered " + self.message.removesuffix(self._advice).partition(" answered ")[2]


class Replies:
    """What an agent sends back for one call: a stream of events, or one document."""

    def __init__(self, http: Http, call: Call, dialect: Dialect, response: Response) -> None:
        self._http = http
        self._call = call
        self._dialect = dialect
        self._codec = dialect.codec.fresh()
        self._response = response
        self._platform = http.options.platform
        self._begun = self._over = self._closed = self._has_decoded = False
        self._frames: list[bytes] = []  # The next is last.
        self.parser = sse.Parser()
        #: The event that has been read ahead, which `next` gives first. For a reply that is no stream, its document.
        self.ahead: StreamEvent | None = None
        self.streamed = False

    async def begun(self, wait: float | None) -> "Replies":
        """Wait for the first event, since that is where a stream reports a call that it refuses."""
        try:
            self.ahead = await self.next(wait, idle=False)
            if self.ahead is None:
                raise Unreachable(f"{shown(self._response.url)} ended its stream without saying anything.")
        except BaseException:
            self.close()
            raise
        return self

    async def next(self, silence: float | None, *, idle: bool = True) -> StreamEvent | None:
        """The next event, or None at a clean end. After a Timeout it can be called again.

        With `idle`, it also raises Idle when `silence` seconds bring only heartbeats.
        """
        if self.ahead is not None:
            event, self.ahead = self.ahead, None
            return event
        began = None
        while not self._frames:
            if self._over:
                return None
            if idle and silence and time.monotonic() - (began := began or time.monotonic()) > silence:
                raise Idle(f"{shown(self._response.url)} sent no event for {silence:g} seconds.")
            chunk = await self._response.read_some(silence)
            if not self._begun and not self._begins_a_stream(chunk):
                chunk = await self._first_line(chunk) if self._call.streams else chunk
                line, newline, _ = chunk.partition(b"\n")
                if not (self._call.streams and newline and sse.is_document(line)):
                    self._over = True
                    return self._decode(chunk + await self._response.read_all(self._http.options.patience))
                # Lines of JSON. Some servers also end a lone document with a newline.
                self.streamed = "application/json" not in self._response.headers.get("Content-Type", "")
            if chunk:
                self._frames = self.parser.feed(chunk)[::-1]
                continue
            self._over = True
            for frame in self.parser.finish():
                try:
                    return self._decode(frame)
                except BadReply as error:
                    if sse.is_document(frame):
                        raise
                    raise Unreachable(f"The stream from {shown(self._response.url)} broke in mid-event.") from error
            if self.parser.stray and not self._has_decoded:
                raise self._bad("The agent's stream holds no events.", self.parser.stray)
        return self._decode(self._frames.pop())

    def take(self) -> StreamEvent | None:
        """After `next`, the event that follows, if it came in the same read."""
        return self._decode(self._frames.pop()) if self._frames else None

    async def _first_line(self, chunk: bytes) -> bytes:
        chunks = [chunk]
        while chunks[-1] and b"\n" not in chunks[-1]:
            chunks.append(await self._response.read_some(self._http.options.patience))
        return b"".join(chunks)

    def _bad(self, problem: str, data: bytes) -> BadReply:
        label = self._response.headers.get("Content-Type", "with no type")[:100]
        came = self._http.hide(data[:4096].decode(errors="replace"))[:80]
        return self._http.redacted(BadReply(f"{problem} {shown(self._response.url)} sent {came!r} ({label})."))

    def close(self, *, nearly_over: bool = False) -> None:
        if not self._closed:
            self._closed = True
            self._platform.closed(self._call)
            self._response.close(nearly_over=nearly_over)

    def _begins_a_stream(self, chunk: bytes) -> bool:
        """Labels mislead: Kibana calls its streams octet-stream, and some servers call a JSON error a stream."""
        start, label = chunk[:64].lstrip(b"\xef\xbb\xbf \r\n"), self._response.headers.get("Content-Type", "")
        labelled = "event-stream" in label or "octet-stream" in label
        self._begun = True
        self.streamed = start.startswith(_STREAM_STARTS) or (labelled and not start.startswith((b"{", b"[")))
        return self.streamed

    def _decode(self, data: bytes) -> StreamEvent:
        self._has_decoded = True
        try:
            event = self._dialect.read(self._call.op, data, self._codec)
        except BadReply as error:
            raise self._bad(f"{error.message.rstrip('.')}.", data) from None
        except AgentError as error:
            raise self._http.redacted(error) from None
        if isinstance(event, _DOCUMENTS):
            return cast(StreamEvent, event)
        if isinstance(event, _WITH_STATUS) and event.status.message and event.status.state in _ENDED_BADLY:
            said = event.status.message
            parts = tuple(replace(p, text=self._http.hide(p.text)) if type(p) is TextPart else p for p in said.parts)
            event = replace(event, status=replace(event.status, message=replace(said, parts=parts)))
        return self._platform.event(self._call, event)


class Route(Struct, frozen=True):
    url: URL
    dialect: Dialect
    tenant: str | None = None
    #: The card, or the user, says that this is right. Otherwise it is a guess.
    claimed: bool = False

    async def open(self, http: Http, call: Call, wait: float | None) -> Replies:
        """Make the call, and wait up to `wait` seconds for a successful reply to begin."""
        platform = http.options.platform
        requests = self.dialect.requests(call, self.tenant)
        for request in requests:
            url = with_suffix(self.url, request.path) if request.path else self.url
            url = url.update_query(request.query) if request.query else url
            headers = {**request.headers, **platform.headers(call), **(TRACE_HEADERS.get() or {})}
            response = await http.request(request.method, url, headers, request.body, is_read=not call.send, wait=wait)
            if 200 <= response.status < 300:
                return await Replies(http, call, self.dialect, response).begun(wait)
            if request is requests[-1] or response.status not in (404, 405):
                break
            response.close()
        body = await http.error_body(response)
        stated = self.dialect.read_failure(body, response.status)
        refusal = http.refusal(response)
        # A proxy's 502 says nothing. A protocol error under that status is the agent's own word.
        if refusal and (stated is None or response.status not in (502, 504)):
            raise refusal
        raise platform.failure(response.status, http.redacted(stated or HttpFailure(response, body)))
