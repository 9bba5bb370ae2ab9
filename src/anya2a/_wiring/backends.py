"""The kinds of provider that a config may name, and what builds the agent of each."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Union

import msgspec
from msgspec.structs import asdict

from anya2a._backends import command
from anya2a._backends.coding import clis
from anya2a._backends.function import agent as function
from anya2a._config.files import Config, ConfigSource, read_config
from anya2a._config.schema import AcpProvider, AnyCoding, AnyRemote, ClaudeProvider, Document, PersonaProvider
from anya2a._model.interfaces import Agent
from anya2a._model.settings import Place, Provider


def _coding(provider: AnyCoding, place: Place) -> Agent:
    from anya2a._backends.coding.agent import CodingAgent, Setup

    cwd = place.folder / Path(provider.cwd).expanduser()
    setup = msgspec.convert(asdict(provider) | {"cwd": cwd, "config_folder": place.folder}, Setup)
    cli = clis.CLAUDE if isinstance(provider, ClaudeProvider) else clis.recognise(provider.command)
    return CodingAgent(cli, setup, place.variables)


#: A new backend is one more line here. Remote agents and personas need more of the config, so `agents` builds them.
BUILDERS: dict[type[Provider], Callable[[Any, Place], Agent]] = {
    ClaudeProvider: _coding,
    AcpProvider: _coding,
    function.PythonProvider: function.imported_agent,
    command.CommandProvider: command.CommandAgent,
}
SCHEMA: Any = Document[Union[(AnyRemote, AnyCoding, PersonaProvider, *BUILDERS)]]  # type: ignore[valid-type]


def load_config(given: ConfigSource = None) -> Config:
    return read_config(given, SCHEMA)
