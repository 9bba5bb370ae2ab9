"""The `.env` file, and `${VAR}`.

A file's values belong to its config. They enter `os.environ` only in the `anya2a` command, which owns its process.
"""

import logging
import os
import re
import stat
from collections import ChainMap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from anya2a._model.errors import UsageError

logger = logging.getLogger("anya2a")

_VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")

#: What the command's own file has put into `os.environ`, which a file may therefore replace.
_exported: dict[str, str] = {}
_warned_of: set[Path] = set()


class Environment:
    """The variables of one config: those of the process, and then those of its `.env`, if it has one."""

    #: Whether the next file that is looked for is the command's own, and then which file that was.
    _exports: bool | Path = False

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._stamp: tuple[int, int] | None = None
        self._values: dict[str, str] = {}

    @classmethod
    def export_first_file(cls) -> None:
        """For the command, whose function agents and libraries look in `os.environ`. Its own config is read first."""
        cls._exports = True

    def variables(self) -> Mapping[str, str]:
        """The file is read again if it has changed. So a secret can be added or replaced with no restart."""
        if self._path:
            self._load(self._path)
        added = self._added()
        return ChainMap(added, os.environ) if added else os.environ

    def _added(self) -> dict[str, str]:
        values = self._values.items()
        return {name: value for name, value in values if os.environ.get(name, "") in ("", _exported.get(name))}

    def _load(self, path: Path) -> None:
        if Environment._exports is True:
            Environment._exports = path
        try:
            info = path.stat()
        except OSError:
            return
        if not stat.S_ISREG(info.st_mode) or self._stamp == (info.st_mtime_ns, info.st_size):
            return
        if os.name == "posix" and info.st_mode & (stat.S_IRGRP | stat.S_IROTH) and path not in _warned_of:
            _warned_of.add(path)
            logger.warning("Other users can read %s. Run: chmod 600 %s", path, path)
        from dotenv import dotenv_values  # Most commands find no file, and so start sooner.

        try:
            stated = {k: v for k, v in dotenv_values(path, encoding="utf-8-sig").items() if v is not None}
            if b"\0" in os.fsencode("".join([*stated, *stated.values()])):  # No program could be given it.
                raise ValueError
            # A name that has gone keeps its value, since the file may have been caught while it is being written.
            self._values = self._values | stated
            for name, value in self._added().items() if Environment._exports == path else ():
                os.environ[name] = _exported[name] = value
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}.", unsent=True) from None
        except UnicodeEncodeError:
            raise UsageError(f"{path} holds text that this locale cannot. Set LANG=C.UTF-8.", unsent=True) from None
        except ValueError:
            raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.", unsent=True) from None
        self._stamp = (info.st_mtime_ns, info.st_size)


def expand(value: Any, variables: Mapping[str, str]) -> Any:
    """The value with each `${VAR}` in its strings replaced."""
    if isinstance(value, str):
        return _VARIABLE.sub(lambda match: _variable(match[1], variables), value)
    if isinstance(value, dict):
        return {key: expand(item, variables) for key, item in value.items()}
    return [expand(item, variables) for item in value] if isinstance(value, list) else value


def named_in(text: str) -> list[str]:
    return _VARIABLE.findall(text)


def _variable(name: str, variables: Mapping[str, str]) -> str:
    if not variables.get(name):
        raise UsageError(f"the variable {name} is not set. Set it, or add it to the .env beside the config.")
    return variables[name]
