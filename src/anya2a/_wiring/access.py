"""All of a config's agents, and who may use each."""

from collections.abc import Iterable, Mapping

from anya2a._config.environment import expand
from anya2a._config.files import Config
from anya2a._config.schema import AnyProvider
from anya2a._hub.agents.directory import Directory
from anya2a._model.access import Access
from anya2a._wiring.agents import host_all
from anya2a._wiring.personas import troupe_of


def directory_of(config: Config) -> Directory:
    return Directory(host_all(config), access_to(config.document.providers, config.env.variables()), troupe_of(config))


def access_to(providers: Iterable[AnyProvider], variables: Mapping[str, str]) -> dict[str, Access]:
    return {
        each.name: Access(expand(each.owner, variables), each.public) for each in providers if each.owner or each.public
    }
