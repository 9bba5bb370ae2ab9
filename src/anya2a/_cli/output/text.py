"""Text for people. What an agent wrote must never act as a command to their terminal."""

import logging
import re
import sys
from collections.abc import Sequence
from typing import Any

from anya2a._model.errors import Error, Timeout, Unreachable, UsageError

# Control characters but tab and newline, and the marks that reorder text.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

#: Kept, since `sys.stdout` is pointed at stderr while a function agent, which may print, runs in this process.
STDOUT = sys.stdout


def safe(text: str) -> str:
    return _UNSAFE.sub(lambda match: "" if match[0] == "\r" else "\ufffd", text)


def one_line(text: str, width: int | None = None) -> str:
    line = " ".join(safe(text[: width * 8] if width else text).split())
    return f"{line[: width - 1]}…" if width and len(line) > width else line


def warn(text: str) -> None:
    print(safe(text), file=sys.stderr, flush=True)


def write(text: str) -> None:
    """To stdout: exactly, in UTF-8, unless it is a terminal."""
    if STDOUT.isatty():
        STDOUT.buffer.write(safe(text).encode(STDOUT.encoding, "replace"))
    else:
        STDOUT.buffer.write(text.encode())
    STDOUT.buffer.flush()


def write_json(value: Any) -> None:
    import msgspec

    from anya2a._model import exact

    text = msgspec.json.format(exact.dumps(value), indent=2 if STDOUT.isatty() else -1).decode()
    write(_UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text) + "\n")


def write_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    cells = [header, *([one_line(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        write("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() + "\n")


def exit_status(error: Error) -> int:
    if isinstance(error, UsageError):
        return 2
    return 4 if isinstance(error, Unreachable | Timeout) else 1


class LogHandler(logging.Handler):
    """It finds stderr anew for each line. A live display replaces stderr, and draws over what goes around it."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            sys.stderr.write(f"{self.format(record)}\n")
            sys.stderr.flush()
        except Exception:
            self.handleError(record)


class LogFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return safe(f"{record.levelname.lower()}: {super().format(record)}")
