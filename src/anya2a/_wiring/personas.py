"""Make personas, and the models that play them, from the config."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

from yarl import URL

from anya2a._backends.persona import Models, PersonaAgent
from anya2a._client.auth.proxies import proxy_for
from anya2a._config.files import Config
from anya2a._config.schema import ModelSettings, PersonaProvider
from anya2a._hub.agents.personas import PersonaSource
from anya2a._model.errors import UsageError
from anya2a._model.hosts import is_protected
from anya2a._model.persona import Persona
from anya2a._store.log import Log
from anya2a._tools.model import Model


def configured_persona(provider: PersonaProvider, config: Config) -> PersonaAgent:
    """`provider` has had its variables expanded."""
    model = provider.model or next(iter(config.document.models))
    make = _maker(config.expanded(config.document.models[model]) if isinstance(model, str) else model, config)
    persona = Persona(
        name=provider.display_name or provider.name,
        description=provider.description,
        instructions=provider.instructions,
        skills=provider.skills,
        tools=provider.tools,
    )

    async def load() -> Persona:
        return persona

    return PersonaAgent(Models({"": make}), load)


def persona_source(config: Config, log: Log) -> PersonaSource:
    """The personas that are made at run time, on the operator's models."""

    def make(name: str) -> tuple[Model, int]:
        return _maker(config.expanded(config.document.models[name]), config)()

    models = Models({name: partial(make, name) for name in config.document.models})
    return PersonaSource(log.personas, partial(PersonaAgent, models), models.close)


def _maker(settings: ModelSettings, config: Config) -> Callable[[], tuple[Model, int]]:
    """The settings are checked now. The client, which is slow to import, is made later."""
    if find_spec("openai") is None:
        raise UsageError("Personas need an extra: pip install 'anya2a[openai]'")
    variables = config.env.variables()
    key = variables.get(settings.env_var, "") if settings.env_var else ""
    if settings.env_var and not key:
        raise UsageError(f"The variable {settings.env_var}, the key of the model {settings.name}, is not set.")
    if not (settings.allow_http or is_protected(settings.base_url)):
        raise UsageError(f"The model {settings.name} is on another machine, so it needs https://, or allowHttp.")
    proxy = proxy_for(URL(settings.base_url), variables)
    return lambda: (
        Model(settings.name, settings.base_url, key, settings.options, allow_http=settings.allow_http, proxy=proxy),
        settings.memory,
    )
