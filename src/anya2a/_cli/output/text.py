"""Text for people, JSON for programs, and exit statuses. `--help` loads this file."""

import logging
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from anya2a._model.errors import Error, Timeout, Unreachable, UsageError
from anya2a._model.terminal import UNSAFE, safe

#: Kept, since `sys.stdout` is pointed at stderr while a function agent, which may print, runs in this process.
STDOUT = sys.stdout
#: Exit statuses, as `--help` lists them. The last is what a shell reports of a program that Ctrl-C ended.
FAILED, BAD_USAGE, NEEDS_INPUT, UNREACHABLE, INTERRUPTED = 1, 2, 3, 4, 130


def one_line(text: str, width: int | None = None) -> str:
    """With a `width`, only the start of a long text is read: enough to fill it, even if most is white space."""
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


def write_lines(lines: Iterable[str]) -> None:
    write(safe("\n".join(lines)) + "\n")


def write_list(
    entries: Sequence[Mapping[str, Any]], columns: Sequence[str], *, as_json: bool, if_none: str, cut: bool = False
) -> None:
    """As JSON, or as a table of `columns`. With `cut`, no one cell can take more than half of a wide terminal."""
    if as_json:
        write_json(entries)
    elif entries:
        rows = [[name.upper() for name in columns]]
        rows += [[one_line(entry[name] or "", 60 if cut else None) for name in columns] for entry in entries]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        write_lines("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    else:
        warn(if_none)


def mute(*loggers: str) -> None:
    """For a command that itself tells of cards' flaws or failed turns, so that neither is said twice."""
    for name in loggers:
        logging.getLogger(f"anya2a.{name}").setLevel(logging.ERROR)


def check_utf8(words: Iterable[str], subject: str) -> None:
    try:
        "".join(words).encode()
    except UnicodeEncodeError:
        raise UsageError(f"{subject} is not valid UTF-8 text.") from None


def warn_of(error: Error) -> int:
    warn(f"anya2a: {error}")
    return exit_status(error)


def exit_status(error: Error) -> int:
    if isinstance(error, UsageError):
        return BAD_USAGE
    return UNREACHABLE if isinstance(error, Unreachable | Timeout) else FAILED
