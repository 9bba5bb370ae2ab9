"""How to reach the agent that a provider describes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from anya2a import auth
from anya2a._client.auth.base import Auth, Several
from anya2a._client.options import Options
from anya2a._client.platforms import agentcore, elastic, foundry, gemini, vertex
from anya2a._client.platforms.base import Platform
from anya2a._config.auth import AnyScheme, ApiKeyScheme, GoogleScheme, NoScheme, SigV4Scheme
from anya2a._config.files import Config
from anya2a._config.schema import (
    A2AProvider,
    AgentCoreProvider,
    AnyRemote,
    ElasticProvider,
    FoundryProvider,
    VertexProvider,
)
from anya2a._model.errors import UsageError
from anya2a._model.hosts import is_url
from anya2a._model.retry import Retry
from anya2a._wiring.credentials import credentials, tls


def options_for(provider: AnyRemote, config: Config, overrides: Mapping[str, Any]) -> Options:
    """`overrides` are arguments of `connect`. An Elastic provider's URL is the root of its API."""
    base = provider.urls[0] if isinstance(provider, A2AProvider) else provider.base_url
    for key, address in (("baseUrl", base), ("endpoint", overrides.get("endpoint", provider.endpoint))):
        if isinstance(address, str) and address and not is_url(address):
            raise UsageError(f"{key} must be a URL that starts with https:// or http://.")
    region = scope = None
    platform: Platform
    usual: AnyScheme = NoScheme()
    match provider:
        case A2AProvider():
            url, platform = provider.urls[0], gemini.GeminiAware()
        case AgentCoreProvider():
            url, region = agentcore.locate(provider.arn, provider.base_url, provider.qualifier)
            platform, usual = agentcore.AgentCore(), SigV4Scheme()
        case FoundryProvider():
            url, platform, scope = foundry.locate(provider.base_url, provider.agent), foundry.Foundry(), foundry.SCOPE
        case VertexProvider():
            url, platform, usual = vertex.locate(provider.resource, provider.base_url), vertex.Vertex(), GoogleScheme()
        case ElasticProvider():
            url, platform = elastic.locate(provider.base_url, provider.space), elastic.Elastic()
            usual = ApiKeyScheme(env_var="ELASTIC_API_KEY")
    given = dict(overrides)
    headers, own = given.pop("headers", {}), given.pop("auth", None)
    auths = [auth.headers(provider.headers)]
    auths += (
        credentials(provider.auth or usual, config.folder, region=region, scope=scope) if own is None else _listed(own)
    )
    auths += [auth.headers(headers), *([tls(provider.tls, config.folder)] if provider.tls else [])]
    auths = [each for each in auths if each.label != Auth.label]
    settings: dict[str, Any] = {
        "card": _card(provider.card, config.folder),
        "endpoint": provider.endpoint,
        "dialect": provider.dialect,
        "timeout": provider.timeout,
        "retry": Retry(
            **{key: value for key, value in msgspec.structs.asdict(provider.retry).items() if value is not None}
        ),
        "allow_http": provider.allow_http,
        "max_reply": provider.max_reply,
        "allow_skills": provider.skills.allow,
        "block_skills": provider.skills.block,
    }
    if "trusted_keys" in given or provider.trusted_keys:
        from anya2a._wiring.keys import trusted_keys

        folder = Path() if "trusted_keys" in given else config.folder
        given["trusted_keys"] = trusted_keys(given.get("trusted_keys", provider.trusted_keys), folder)
    return Options(url=url, auth=Several(auths), variables=config.env.variables, platform=platform, **settings | given)


def replica_options(provider: A2AProvider, config: Config, overrides: Mapping[str, Any]) -> list[Options]:
    """How to reach each of the replicas that `baseUrl` lists."""
    from anya2a._client.http.addresses import agent_url, shown
    from anya2a._client.platforms.replica import ReplicaPlatform  # It imports aiohttp, which is slow.

    options = [options_for(replace(provider, base_url=url), config, overrides) for url in provider.urls]
    if options[0].endpoint or options[0].card is not None:
        raise UsageError("Each replica in baseUrl is called at its own address, so there can be no endpoint or card.")
    addresses = [shown(agent_url(url, allow_http=True)).rstrip("/") for url in provider.urls]
    if twice := [each for each in addresses if addresses.count(each) > 1]:
        raise UsageError(f"baseUrl lists {twice[0]} twice. Replicas must differ in host, port or path.")
    return [replace(each, platform=ReplicaPlatform(each.url, provider.urls)) for each in options]


def auth_label(overrides: Mapping[str, Any]) -> list[str]:
    """What tells the credentials among `connect`'s arguments from others."""
    own = overrides.get("auth")
    labels = [*sorted(map(str.lower, overrides.get("headers", ()))), *(each.label for each in _listed(own or []))]
    return [*labels, "trusted keys"] if "trusted_keys" in overrides else labels


def _listed(given: object) -> list[Auth]:
    auths: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(each, Auth) for each in auths):
        raise UsageError("auth must come from a function of anya2a.auth, as in anya2a.auth.bearer(token).")
    return auths


def _card(card: str | dict[str, Any] | None, folder: Path) -> str | Path | dict[str, Any] | None:
    return folder / Path(card).expanduser() if isinstance(card, str) and not is_url(card) else card
