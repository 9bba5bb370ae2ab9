"""Find and read the config file."""

import json
import os
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import platformdirs
from msgspec import Struct

from anya2a._config.environment import Environment, expand
from anya2a._config.schema import Document, ElasticProvider
from anya2a._config.validate import placed, validate
from anya2a._model.errors import UsageError
from anya2a._model.limits import MIB
from anya2a._model.settings import Provider, Section

S = TypeVar("S", bound=Section)
ConfigSource = str | os.PathLike[str] | Mapping[str, Any] | None

CONFIG_NAMES = ("agents.json", "agents.toml")
#: Room for thousands of providers with their cards. A wrong path may name a file of any size.
_MAX_CONFIG = 16 * MIB


class Config(Struct, frozen=True):
    document: Document[Provider]
    #: Relative paths start here.
    folder: Path
    #: How messages name it. Empty for agents that are named directly.
    source: str
    env: Environment = Environment()

    @property
    def is_file(self) -> bool:
        return self.source not in ("", "config", "the environment")

    @property
    def path(self) -> Path | None:
        return self.folder / Path(self.source).name if self.is_file else None

    def expanded(self, section: S) -> S:
        """A provider or a model with its variables put in. What they hold is checked as if it had been stated."""
        try:
            return msgspec.convert(expand(msgspec.to_builtins(section), self.env.variables()), type(section))
        except msgspec.ValidationError as error:
            raise UsageError(f"{placed(error)}.") from None


def read_config(given: ConfigSource, schema: type[Document[Any]]) -> Config:
    if isinstance(given, Mapping):
        return Config(_checked(dict(given), schema, "config", os.environ), Path.cwd(), "config")
    path = _find(given)
    folder = path.absolute().parent.resolve() if path else Path.cwd()
    env = Environment(folder / ".env")
    variables = env.variables()
    if path and path.name != ".env":
        return Config(_checked(_read(path), schema, str(path), variables), folder, str(path), env)
    # As A2A Bridge does. Naming the .env as the config gets this from any folder.
    providers: list[Provider] = [ElasticProvider(name="elastic", base_url="${KIBANA_URL}")]
    return Config(Document(providers=providers if variables.get("KIBANA_URL") else []), folder, "the environment", env)


def no_config(providers: Iterable[Provider] = (), env: Environment | None = None) -> Config:
    """The setting of agents that are named directly."""
    return Config(Document(providers=list(providers)), Path.cwd(), "", env or Environment())


def _find(given: str | os.PathLike[str] | None) -> Path | None:
    if named := given or os.environ.get("ANYA2A_CONFIG"):
        return Path(named).expanduser()
    for folder in (Path.cwd(), platformdirs.user_config_path("anya2a")):
        found = [folder / name for name in CONFIG_NAMES if (folder / name).is_file()]
        if len(found) > 1:
            raise UsageError(f"{folder} has both {' and '.join(CONFIG_NAMES)}. Remove one, or name one with --config.")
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
        syntax = isinstance(error, json.JSONDecodeError) and error.doc.strip()
        advice = " JSON takes no comments, trailing commas or single quotes." if syntax else ""
        raise UsageError(f"{path} is not valid {'TOML' if is_toml else 'JSON'}: {error}.{advice}") from None


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    out: dict[str, Any] = {}
    for key, value in pairs:
        if key in out:
            raise ValueError(f"the key {key!r} is given twice in one object")
        out[key] = value
    return out


def _checked(value: Any, schema: type[Document[Any]], source: str, variables: Mapping[str, str]) -> Document[Provider]:
    """A provider's variables are expanded when it is first used, so that one unset variable stops no other."""
    if isinstance(value, dict):
        try:
            value = {
                key: item if key.lower() in ("providers", "models") else expand(item, variables)
                for key, item in value.items()
            }
        except UsageError as error:
            raise UsageError(f"{source}: {error}") from None
    return validate(value, schema, source)
