"""Find and read the config file, the `.env` beside it, and the database's path."""

import json
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import platformdirs
from dotenv import load_dotenv
from msgspec import Struct

from anya2a._config.schema import Document
from anya2a._config.validate import validate
from anya2a._model.errors import UsageError
from anya2a._model.limits import MIB

ConfigSource = str | os.PathLike[str] | Mapping[str, Any] | None

_NAMES = ("agents.json", "agents.toml")
_MAX_CONFIG = 16 * MIB
_VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")


class Config(Struct, frozen=True):
    document: Document
    #: Relative paths start here.
    folder: Path
    #: How messages name it.
    source: str


def load_config(given: ConfigSource = None) -> Config:
    if isinstance(given, Mapping):
        return _checked(dict(given), Path.cwd(), "config")
    path = _find(given)
    folder = path.resolve().parent if path else Path.cwd()
    load_env(folder)
    return _checked(_read(path), folder, str(path)) if path else no_config()


def no_config() -> Config:
    """The setting of agents that are named directly."""
    return Config(Document(), Path.cwd(), "")


def load_env(folder: Path) -> None:
    """Variables that are already set win."""
    path = folder / ".env"
    try:
        load_dotenv(path, encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read {path}: {error}. It must be UTF-8 text.") from None


def expand(value: Any) -> Any:
    """The value with each `${VAR}` in its strings replaced."""
    if isinstance(value, str):
        return _VARIABLE.sub(_variable, value)
    if isinstance(value, dict):
        return {key: expand(item) for key, item in value.items()}
    return [expand(item) for item in value] if isinstance(value, list) else value


def database_path(given: str | os.PathLike[str] | None) -> Path:
    text = os.fspath(given or os.environ.get("ANYA2A_DB") or platformdirs.user_data_path("anya2a") / "anya2a.db")
    text = text.removeprefix("sqlite:///")
    if "://" in text or text == ":memory:":
        raise UsageError("The database must be the path of a SQLite file.")
    return Path(text).expanduser()


def _variable(match: re.Match[str]) -> str:
    if match[1] not in os.environ:
        raise UsageError(f"the variable {match[1]} is not set. Set it, or add it to the .env beside the config.")
    return os.environ[match[1]]


def _find(given: str | os.PathLike[str] | None) -> Path | None:
    if named := given or os.environ.get("ANYA2A_CONFIG"):
        return Path(named).expanduser()
    for folder in (Path.cwd(), platformdirs.user_config_path("anya2a")):
        found = [folder / name for name in _NAMES if (folder / name).is_file()]
        if len(found) > 1:
            raise UsageError(f"{folder} has both {' and '.join(_NAMES)}. Remove one, or name one with --config.")
        if found:
            return found[0]
    return None


def _read(path: Path) -> Any:
    is_toml = path.suffix.lower() == ".toml"
    try:
        with path.open("rb") as file:
            raw = file.read(_MAX_CONFIG + 1)
        if len(raw) > _MAX_CONFIG:
            raise UsageError(f"{path} is over the limit of {_MAX_CONFIG // MIB} MiB.")
        return tomllib.loads(raw.decode("utf-8-sig")) if is_toml else json.loads(raw, object_pairs_hook=_once_each)
    except OSError as error:
        raise UsageError(f"Cannot read the config {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        advice = "" if is_toml else " JSON takes no comments, trailing commas or single quotes."
        raise UsageError(f"{path} is not valid {'TOML' if is_toml else 'JSON'}: {error}.{advice}") from None


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    out: dict[str, Any] = {}
    for key, value in pairs:
        if key in out:
            raise ValueError(f"the key {key!r} is given twice in one object")
        out[key] = value
    return out


def _checked(value: Any, folder: Path, source: str) -> Config:
    """A provider's variables are expanded when it is first used, so that one unset variable stops no other."""
    if isinstance(value, dict):
        try:
            value = {key: item if key.lower() == "providers" else expand(item) for key, item in value.items()}
        except UsageError as error:
            raise UsageError(f"{source}: {error}") from None
    return Config(validate(value, Document, source), folder, source)
