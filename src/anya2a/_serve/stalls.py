"""Clients that are slow to send a request, or that stop reading a reply, are cut off.

A timer for each request would cost every caller. Instead the server looks over all its connections now and then.
uvicorn has no public way to do either, so this extends its protocol, and pyproject.toml caps its version.
"""

import time

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

#: A request earns a second more for each this many bytes, so that a large upload on a poor line gets through.
_SLOWEST_UPLOAD = 10_000
#: Bytes of a request's headers. A JWT with many groups takes a few thousand.
_MAX_HEAD = 65_536
#: Seconds for which a server that is stopping waits for a client's TLS goodbye. An idle client sends none.
_TLS_CLOSE = 0.5
_REPLY = b"HTTP/1.1 %b\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"


class WatchedProtocol(HttpToolsProtocol):
    #: A request has begun and not ended. A new connection counts as that.
    _reading = _in_head = True
    _received = 0
    _reading_since: float | None = None
    #: How much was waiting to be written, and since when.
    _unwritten = 0, 0.0

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._reading:
            self._received += len(data)
            # The read in which a request begins may also hold the end of a large one before it.
            if self._in_head and self._received - len(data) > _MAX_HEAD:
                self._refuse(b"431 Request Header Fields Too Large")

    def on_message_begin(self) -> None:
        self._reading = self._in_head = True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._in_head = False
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._reading, self._received, self._reading_since = False, 0, None
        super().on_message_complete()

    def resume_writing(self) -> None:
        self._unwritten = 0, 0.0
        super().resume_writing()

    def shutdown(self) -> None:
        super().shutdown()
        if self.scheme == "https" and self.transport.is_closing():
            self.loop.call_later(_TLS_CLOSE, self.transport.abort)

    def look(self, timeout: float) -> None:
        now = time.monotonic()
        if self._reading and not self.flow.read_paused:
            self._reading_since = self._reading_since or now
            if now > self._reading_since + timeout + self._received / _SLOWEST_UPLOAD:
                self._refuse(b"408 Request Timeout")
        waiting = self.transport.get_write_buffer_size()
        if not waiting or not self._unwritten[0] or waiting < self._unwritten[0]:
            self._unwritten = waiting, now
        elif now > self._unwritten[1] + timeout:
            self.transport.abort()
        else:
            self._unwritten = waiting, self._unwritten[1]

    def _refuse(self, status: bytes) -> None:
        replying = (
            self.cycle is not None
            and self.cycle.response_started
            and not (self._in_head and self.cycle.response_complete)
        )
        if not (replying or self.transport.is_closing()):
            self.transport.write(_REPLY % status)
        self.transport.close()
