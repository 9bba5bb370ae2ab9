"""The kinds of provider that a config may name, and what builds the agent of each."""

from collections.abc import Callable
from typing import Any, Union

from anya2a._backends import command
from anya2a._backends.coding.settings import AcpProvider, ClaudeProvider, CodingProvider
from anya2a._backends.function import agent as function
from anya2a._config.files import Config, ConfigSource, read_config
from anya2a._config.schema import AnyRemote, Document, PersonaProvider
from anya2a._model.interfaces import Agent
from anya2a._model.settings import Place, Provider


def _coding(provider: CodingProvider, place: Place) -> Agent:
    from anya2a._backends.coding.agent import CodingAgent

    return CodingAgent(provider, place)


#: A new backend is one more line here. Remote agents and personas need more of the config, so `agents` builds them.
BUILDERS: dict[type[Provider], Callable[[Any, Place], Agent]] = {
    ClaudeProvider: _coding,
    AcpProvider: _coding,
    function.PythonProvider: function.imported_agent,
    command.CommandProvider: command.CommandAgent,
}
SCHEMA: Any = Document[Union[(AnyRemote, ClaudeProvider, AcpProvider, PersonaProvider, *BUILDERS)]]  # type: ignore[valid-type]


def load_config(given: ConfigSource = None) -> Config:
    return read_config(given, SCHEMA)
