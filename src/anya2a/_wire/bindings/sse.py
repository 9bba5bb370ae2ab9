"""Server-sent events. Parsing takes time in proportion to the bytes, however they are cut.

A stream is also read where its form is wrong but its meaning is plain: bare lines of JSON, `data:` written twice, and
no blank line between events.
"""

import re

import msgspec

HEARTBEAT = b": keep-alive\n\n"

# What servers put in a stream besides JSON documents.
_FILLER_EVENTS = frozenset({b"ping", b"heartbeat", b"keepalive", b"keep-alive"})
_FILLER_DATA = frozenset({b"", b"[DONE]"})
#: An event as nearly every server writes one.
_USUAL = re.compile(rb"(?:id: [0-9]+\n)?data: (\{.*)\n\n")


def frame(data: bytes, cursor: int = 0) -> bytes:
    """One event on one `data:` line, since the JavaScript SDK 0.3 keeps only an event's last line."""
    return b"id: %d\ndata: %b\n\n" % (cursor, data) if cursor else b"data: %b\n\n" % data


def error_frame(data: bytes) -> bytes:
    return b"event: error\ndata: %b\n\n" % data


def is_document(data: bytes) -> bool:
    """Whether it is one whole JSON object."""
    try:
        return data.lstrip().startswith(b"{") and bool(msgspec.json.decode(data, type=msgspec.Raw))
    except (msgspec.DecodeError, ValueError, RecursionError):
        return False


class Parser:
    def __init__(self) -> None:
        self._partial: list[bytes] = []
        self._data: list[bytes] = []
        self._name = b""
        self._after_cr = False
        self._first = True
        #: Its lines end in CR or CRLF.
        self.has_cr = False
        self.ill_formed = False
        #: The first line that is no part of an event.
        self.stray = b""

    def feed(self, chunk: bytes) -> list[bytes]:
        """The data of each event that this chunk completes."""
        if not chunk:
            return []
        if self._after_cr and chunk.startswith(b"\n"):
            chunk = chunk[1:]
        self._after_cr = chunk.endswith(b"\r")
        if b"\r" in chunk:
            self.has_cr = True
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        events: list[bytes] = []
        if not (self._partial or self._data or self._name):
            end = 0
            while usual := _USUAL.match(chunk, end):
                events.append(usual[1])
                end, self._first = usual.end(), False
            if not (chunk := chunk[end:]):
                return events
        *lines, rest = chunk.split(b"\n")
        if lines and self._partial:
            lines[0] = b"".join([*self._partial, lines[0]])
            self._partial.clear()
        if rest:
            self._partial.append(rest)
        if lines and self._first:
            lines[0], self._first = lines[0].removeprefix(b"\xef\xbb\xbf"), False
        for line in lines:
            if line.startswith(b"data:"):
                data = line[6:] if line.startswith(b"data: ") else line[5:]
                if len(self._data) == 1 and data and is_document(self._data[0]):
                    self.ill_formed = True
                    self._dispatch(events)
                if data.startswith(b"data:"):
                    data, self.ill_formed = data[5:].removeprefix(b" "), True
                self._data.append(data)
            elif not line:
                self._dispatch(events)
            elif line.startswith(b"event:"):
                self._name = line[6:].strip()
            elif not self._data and is_document(line):
                self._data, self.ill_formed = [line], True
                self._dispatch(events)
            elif not line.startswith((b":", b"id:", b"retry:")):
                self.stray = self.stray or line
        return events

    def _dispatch(self, events: list[bytes]) -> None:
        data = b"\n".join(self._data)
        if self._name not in _FILLER_EVENTS and data.strip() not in _FILLER_DATA:
            events.append(data)
        self._data.clear()
        self._name = b""

    def finish(self) -> list[bytes]:
        """An event that the stream ended without closing. It may have been cut short."""
        return self.feed(b"\n\n\n")
