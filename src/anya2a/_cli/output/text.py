"""Text for people."""

import sys
from collections.abc import Sequence
from typing import Any

from anya2a._model.errors import Error, Timeout, Unreachable, UsageError
from anya2a._model.terminal import UNSAFE, safe

#: Kept, since `sys.stdout` is pointed at stderr while a function agent, which may print, runs in this process.
STDOUT = sys.stdout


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
    write(UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text) + "\n")


def write_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    cells = [header, *([one_line(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        write("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() + "\n")


def exit_status(error: Error) -> int:
    if isinstance(error, UsageError):
        return 2
    return 4 if isinstance(error, Unreachable | Timeout) else 1
