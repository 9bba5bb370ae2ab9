"""The command that starts the bridge.

A client runs it in another folder and with few variables, so every path in it is absolute. It holds no secret.
"""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec
import platformdirs
from dotenv import dotenv_values

from anya2a._cli.output.text import check_utf8, warn
from anya2a._config.environment import named_in
from anya2a._config.files import Config
from anya2a._config.schema import ElasticProvider, PersonaProvider
from anya2a._model.errors import UsageError
from anya2a._wiring.backends import load_config
from anya2a._wiring.hub import database_path

#: Every client gives a server these.
_PASSED_ON = {"HOME", "PATH"}


def bridge_command(skills: bool, given: Path | None, db: str | None) -> list[str]:
    # A resolved `sys.executable` would leave the venv. -P keeps the client's folder off the import path.
    command = [sys.executable, "-P", "-m", "anya2a", "mcp"]
    if file := _config_file(load_config(given)):
        command += ["--config", str(file)]
    location = database_path(db)
    if not isinstance(location, Path) and location.has_password:
        raise UsageError("The client's config would hold the database's password. Move it from the URL to ~/.pgpass.")
    command += ["--db", str(location.absolute()) if isinstance(location, Path) else location.url]
    check_utf8(command, "The path of Python, the config or the database")
    return [*command, "--skills"] if skills else command


def _config_file(config: Config) -> Path | None:
    """What `--config` should name. Warns of whatever the bridge will lack."""
    env = config.folder / ".env"
    values = dotenv_values(env, encoding="utf-8-sig") if os.path.isfile(env) else {}
    in_file = {name for name, value in values.items() if value}
    if os.path.isfile(config.source):
        file = config.folder / Path(config.source).name
    elif "KIBANA_URL" in in_file:
        file = env
    else:
        usual = platformdirs.user_config_path("anya2a")
        warn(f"warning: No agents are configured. Put agents.json in {usual} or this folder, and run this again.")
        if config.document.providers:
            warn(f"warning: The client will not pass KIBANA_URL on. Set it in {env}, and run this again.")
        return None
    if missing := sorted(set(_variables(config, file)) - in_file - _PASSED_ON):
        warn(f"warning: The config needs {', '.join(missing)}, which the client will not pass on. Add each to {env}.")
    return file


def _variables(config: Config, file: Path) -> Iterator[str]:
    # The file too, because outside the providers the document's variables are already expanded.
    text = msgspec.json.encode(config.document.providers) + (b"" if file.name == ".env" else file.read_bytes())
    yield from named_in(text.decode(errors="replace"))
    for provider in config.document.providers:
        if auth := getattr(provider, "auth", None):
            yield from filter(None, [auth.env_var, *auth.headers_from_env.values()])
        elif isinstance(provider, ElasticProvider):
            yield "ELASTIC_API_KEY"
        elif isinstance(provider, PersonaProvider):
            model = provider.model or next(iter(config.document.models))
            yield from filter(None, [(config.document.models[model] if isinstance(model, str) else model).env_var])
