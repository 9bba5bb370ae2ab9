"""Change a client's settings file: whole or not at all, and keeping its mode, links, BOM and line ends."""

import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from anya2a._cli.install.formats import CannotEdit

_BOM = "\ufeff"


def rewrite(path: Path, change: Callable[[str], str]) -> bool:
    """Whether the file had to change."""
    if path.suffix == ".jsonc":
        raise CannotEdit("it is JSON with comments")
    real, info = Path(os.path.realpath(path)), None
    try:
        with suppress(FileNotFoundError):
            info = real.stat()
        if info and not stat.S_ISREG(info.st_mode):
            raise CannotEdit("it is not a file")
        old = real.read_bytes().decode() if info else ""
        bom = _BOM if old.startswith(_BOM) else ""
        newline = "\r\n" if old.count("\r\n") == old.count("\n") > 0 else "\n"
        text = change(old.removeprefix(bom).replace(newline, "\n"))
        new = bom + text.replace("\n", newline)
        if new != old:
            _replace(real, new.encode(), info)
    except OSError as error:
        raise CannotEdit(error.strerror) from error
    except UnicodeError as error:
        raise CannotEdit("it is not UTF-8 text") from error
    return new != old


def _replace(path: Path, content: bytes, info: os.stat_result | None) -> None:
    if info and not info.st_mode & stat.S_IWUSR:  # A rename would not notice.
        raise CannotEdit("it is read-only")
    path.parent.mkdir(parents=True, exist_ok=True)
    # Private from the start, since other entries may hold secrets.
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        if info:
            if hasattr(os, "chown"):
                with suppress(OSError):  # Only root may give a file away.
                    os.chown(draft, info.st_uid, info.st_gid)
            os.chmod(draft, stat.S_IMODE(info.st_mode))
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
