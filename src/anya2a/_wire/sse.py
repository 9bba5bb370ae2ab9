"""Server-sent events. Parsing takes time in proportion to the bytes, however they are cut."""

HEARTBEAT = b": keep-alive\n\n"

# What servers put in a stream besides JSON documents.
_FILLER_EVENTS = frozenset({b"ping", b"heartbeat", b"keepalive", b"keep-alive"})
_FILLER_DATA = frozenset({b"", b"[DONE]"})


def frame(data: bytes, cursor: int = 0) -> bytes:
    """One event on one `data:` line, since the JavaScript SDK 0.3 keeps only an event's last line."""
    return b"id: %d\ndata: %b\n\n" % (cursor, data) if cursor else b"data: %b\n\n" % data


def error_frame(data: bytes) -> bytes:
    return b"event: error\ndata: %b\n\n" % data


class Parser:
    def __init__(self) -> None:
        self._partial: list[bytes] = []
        self._data: list[bytes] = []
        self._name = b""
        self._after_cr = False
        self._first = True
        #: Its lines end in CR or CRLF.
        self.has_cr = False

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
        *lines, rest = chunk.split(b"\n")
        if lines and self._partial:
            lines[0] = b"".join([*self._partial, lines[0]])
            self._partial.clear()
        if rest:
            self._partial.append(rest)
        if lines and self._first:
            lines[0], self._first = lines[0].removeprefix(b"\xef\xbb\xbf"), False
        events = []
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:].removeprefix(b" "))
            elif not line:
                data = b"\n".join(self._data)
                if self._name not in _FILLER_EVENTS and data.strip() not in _FILLER_DATA:
                    events.append(data)
                self._data.clear()
                self._name = b""
            elif line.startswith(b"event:"):
                self._name = line[6:].strip()
        return events

    def finish(self) -> list[bytes]:
        """An event that the stream ended without closing. It may have been cut short."""
        return self.feed(b"\n\n\n")
