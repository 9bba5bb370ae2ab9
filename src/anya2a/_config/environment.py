"""The `.env` file, and `${VAR}`."""

import logging
import os
import re
import stat
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from anya2a._model.errors import UsageError

logger = logging.getLogger("anya2a")

_VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")

#: The variables that came from a file, which a change to that file may therefore replace.
_loaded: dict[str, str] = {}
_warned_of: set[Path] = set()


class EnvFile:
    """Variables that the process was started with win over the file's."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._stamp: tuple[int, int] | None = None

    def load(self) -> None:
        """Read the file, if it has changed. So a secret can be added or replaced with no restart."""
        try:
            info = self._path.stat()
        except OSError:
            return
        if not stat.S_ISREG(info.st_mode) or self._stamp == (info.st_mtime_ns, info.st_size):
            return
        if os.name == "posix" and info.st_mode & (stat.S_IRGRP | stat.S_IROTH) and self._path not in _warned_of:
            _warned_of.add(self._path)
            logger.warning("Other users can read %s. Run: chmod 600 %s", self._path, self._path)
        try:
            for name, value in dotenv_values(self._path, encoding="utf-8-sig").items():
                if value is not None and os.environ.get(name, "") in ("", _loaded.get(name)):
                    os.environ[name] = _loaded[name] = value
        except OSError as error:
            raise UsageError(f"Cannot read {self._path}: {error.strerror}.", unsent=True) from None
        except UnicodeEncodeError:
            raise UsageError(
                f"{self._path} holds text that this locale cannot. Set LANG=C.UTF-8.", unsent=True
            ) from None
        except ValueError:
            raise UsageError(f"{self._path} is not UTF-8 text. Save it as UTF-8.", unsent=True) from None
        self._stamp = (info.st_mtime_ns, info.st_size)


def expand(value: Any) -> Any:
    """The value with each `${VAR}` in its strings replaced."""
    if isinstance(value, str):
        return _VARIABLE.sub(_variable, value)
    if isinstance(value, dict):
        return {key: expand(item) for key, item in value.items()}
    return [expand(item) for item in value] if isinstance(value, list) else value


def named_in(text: str) -> list[str]:
    return _VARIABLE.findall(text)


def _variable(match: re.Match[str]) -> str:
    if not os.environ.get(match[1]):
        raise UsageError(f"the variable {match[1]} is not set. Set it, or add it to the .env beside the config.")
    return os.environ[match[1]]
