"""Which files `serve --reload` looks at, and which of them have changed.

It polls. That works alike on every file system, container mounts included, and sees files that do not exist yet.
"""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

#: Folders that hold no one's own code. Hidden ones are left out too.
_NOT_SOURCE = {"__pycache__", "node_modules", "site-packages"}
#: What a virtual environment has at its top, whatever its name is.
_ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}
#: The pause after a look, in multiples of its length, so that a large project takes a tenth of a core at most.
_PAUSE = 9


class Watch:
    """Some files by name, and the Python files under some folders."""

    def __init__(self, files: set[Path], folders: set[Path]) -> None:
        self._files, self._folders = files, folders
        self._next_look = 0.0
        self._stamps = self._look()

    def cover(self, files: set[Path], folders: set[Path]) -> None:
        """Look at these from now on. A change that has not been asked for yet is kept."""
        if (files, folders) != (self._files, self._folders):
            self._files, self._folders = files, folders
            self._stamps = {path: self._stamps.get(path, stamp) for path, stamp in self._look().items()}

    def changes(self) -> list[str]:
        """The files that were written, made or removed since this was last asked."""
        if time.monotonic() < self._next_look:
            return []
        before, self._stamps = self._stamps, self._look()
        return sorted({path for path, _ in before.items() ^ self._stamps.items()})

    def _look(self) -> dict[str, tuple[int, int]]:
        began, stamps = time.monotonic(), {}
        for path in (*map(str, self._files), *(each for folder in self._folders for each in _python_files(folder))):
            with suppress(OSError):
                info = os.stat(path)
                stamps[path] = info.st_mtime_ns, info.st_size
        self._next_look = time.monotonic() + _PAUSE * (time.monotonic() - began)
        return stamps


def _python_files(root: Path) -> Iterator[str]:
    for folder, folders, files in os.walk(root):
        if folder != str(root) and not _ENVIRONMENT_MARKS.isdisjoint([*folders, *files]):
            folders.clear()
            continue
        folders[:] = [name for name in folders if not (name.startswith(".") or name in _NOT_SOURCE)]
        yield from (os.path.join(folder, name) for name in files if name.endswith(".py") and not name.startswith("."))
