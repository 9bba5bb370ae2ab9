"""One way to call an agent: an address and a dialect."""

from collections import deque
from typing import Any, cast

from msgspec import Struct
from yarl import URL

from anya2a._client.addresses import shown
from anya2a._client.http import Http, Response
from anya2a._model.errors import AgentError, BadReply, Code, Unreachable
from anya2a._model.limits import MIB
from anya2a._model.task import StreamEvent
from anya2a._wire import sse
from anya2a._wire.binding import Dialect
from anya2a._wire.call import Call


class HttpFailure(AgentError):
    """An HTTP error with no A2A error in it."""

    def __init__(self, status: int) -> None:
        code = Code.INVALID_REQUEST if 400 <= status < 500 else Code.INTERNAL_ERROR
        code = Code.METHOD_NOT_FOUND if status in (404, 405, 501) else code
        super().__init__(f"The agent answered HTTP {status}, with no A2A error.", code=code)
        self.status = status


class Replies:
    """What an agent sends back for one call: a stream of events, or one document."""

    def __init__(self, call: Call, dialect: Dialect, response: Response, patience: float) -> None:
        self._op = call.op
        self._dialect = dialect
        self._codec = dialect.codec.fresh()
        self._response = response
        self._patience = patience
        self._over = self._closed = False
        self._frames: deque[bytes] = deque()
        self._parser = sse.Parser()
        self._ahead: Any = None
        # An error before the first event comes as plain JSON. Kibana labels its streams octet-stream.
        media_type = response.headers.get("Content-Type", "")
        self.streamed = "event-stream" in media_type or (call.streams and "octet-stream" in media_type)

    def peek(self) -> StreamEvent | None:
        """The event that has been read ahead, without taking it."""
        return cast("StreamEvent | None", self._ahead)

    async def read_ahead(self, silence: float | None) -> None:
        """Drop the event that was read ahead, and read another."""
        self._ahead = None
        self._ahead = await self.next(silence)

    def only(self) -> Any:
        """The one document of a reply that is not a stream."""
        self.close()
        return self._ahead

    async def next(self, silence: float | None) -> StreamEvent | None:
        """The next event, or None at a clean end. After a Timeout it can be called again."""
        if self._ahead is not None:
            event, self._ahead = self.peek(), None
            return event
        while not self._frames:
            if self._over:
                return None
            if not self.streamed:
                self._over = True
                return self._decode(await self._response.read_all(self._patience))
            if chunk := await self._response.read_some(silence):
                self._frames.extend(self._parser.feed(chunk))
                continue
            self._over = True
            for frame in self._parser.finish():
                try:
                    return self._decode(frame)
                except BadReply as error:
                    raise Unreachable(f"The stream from {shown(self._response.url)} broke in mid-event.") from error
        return self._decode(self._frames.popleft())

    def close(self, *, nearly_over: bool = False) -> None:
        if not self._closed:
            self._closed = True
            self._response.close(nearly_over=nearly_over)

    def _decode(self, data: bytes) -> StreamEvent:
        return cast(StreamEvent, self._dialect.read(self._op, data, self._codec))


class Route(Struct, frozen=True):
    url: URL
    dialect: Dialect
    tenant: str | None = None
    #: The card, or the user, says that this is right. Otherwise it is a guess.
    claimed: bool = False

    async def open(self, http: Http, call: Call, patience: float, wait: float | None) -> Replies:
        """Make the call, and wait up to `wait` seconds for a successful reply to begin."""
        *others, last = self.dialect.requests(call, self.tenant)
        for request in (*others, last):
            url = self.url
            if request.path:
                url = url.with_path(url.raw_path.rstrip("/") + request.path, encoded=True, keep_query=True)
            url = url.update_query(request.query) if request.query else url
            response = await http.request(
                request.method, url, request.headers, request.body, repeatable=call.send is None, wait=wait
            )
            if 200 <= response.status < 300:
                return await _begun(Replies(call, self.dialect, response, patience), url, wait)
            if request is last or response.status not in (404, 405):
                break
            response.close()
        body = await response.read_all(patience, MIB)
        stated = self.dialect.read_failure(body, response.status)
        refusal = http.refusal(response)
        # A proxy's 502 says nothing. A protocol error under that status is the agent's own word.
        if refusal and (stated is None or response.status not in (502, 504)):
            raise refusal
        raise stated or HttpFailure(response.status)


async def _begun(replies: Replies, url: URL, wait: float | None) -> Replies:
    """Wait for the first event, since that is where a stream reports a call that it refuses."""
    try:
        await replies.read_ahead(wait)
        if replies.peek() is None:
            raise Unreachable(f"{shown(url)} ended its stream without saying anything.")
    except BaseException:
        replies.close()
        raise
    return replies
