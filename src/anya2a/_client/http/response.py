"""What the HTTP and gRPC transports give back."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from yarl import URL

from anya2a._client.http.addresses import shown
from anya2a._model.errors import BadReply, Timeout, Unreachable

#: Seconds for the end of a stream to follow its last event. A server sends the two together, or nearly.
END_WAIT = 1.0


class Untrusted(Unreachable):
    """TLS failed, and would again."""


class Response(ABC):
    """A reply whose body is still to be read."""

    def __init__(self, url: URL, status: int, headers: Mapping[str, str], limit: int) -> None:
        self.url, self.status, self.headers = url, status, headers
        #: The status in its own protocol's words, for messages.
        self.status_text = f"HTTP {status}"
        #: What `read_all` has read.
        self.body: bytes | None = None
        self._limit, self._size = limit, 0

    @abstractmethod
    async def read_some(self, patience: float | None) -> bytes:
        """The next bytes, or none at the end. After a Timeout it can be read on."""

    @abstractmethod
    def close(self, *, nearly_over: bool = False) -> None:
        """Stop reading. If the body is `nearly_over`, its end gets a moment to come, which saves the connection."""

    async def read_all(self, patience: float, limit: int | None = None) -> bytes:
        if self.body is None:
            self._limit = min(self._limit, limit or self._limit)
            chunks = []
            try:
                while chunk := await self.read_some(patience):
                    chunks.append(chunk)
            finally:
                self.close()
            self.body = b"".join(chunks)
        return self.body

    def _count(self, size: int) -> None:
        self._size += size
        if self._size > self._limit:
            raise BadReply(f"The reply from {shown(self.url)} is over the limit of {self._limit:,} bytes.")


def silent(url: URL, seconds: float | None) -> Timeout:
    return Timeout(f"{shown(url)} was silent for {seconds:g} seconds.")
