"""The HiveMind plugin's settings, and the voice that they describe."""

import logging
from collections.abc import Mapping
from typing import Any, NoReturn

from msgspec import Struct
from yarl import URL

from anya2a._api.connection import Connection
from anya2a._client.http.addresses import agent_url, shown
from anya2a._config.validate import squashed, validate
from anya2a._fronts.voice.voice import Voice
from anya2a._model.errors import UsageError
from anya2a._model.hosts import is_loopback
from anya2a._model.settings import Seconds
from anya2a._wiring.connect import Settings, open_connection

logger = logging.getLogger("anya2a")


class _Keys(Struct, frozen=True, kw_only=True):
    agent: str = ""
    agent_url: str = ""
    auth_header: str = ""
    timeout: Seconds = 60
    streaming: bool = False


_SPELLINGS = {squashed(key): key for key in _Keys.__struct_fields__}


def voice_for(block: object, fallback: object) -> Voice:
    """`block` is from server.json, and wins over the OVOS configuration. Bad settings make a voice that apologises."""
    try:
        given, usual = _stated(block, "server.json"), _stated(fallback, "hivemind.a2a_agent")
        if given.get("agent") or given.get("agent_url"):
            usual |= {"agent": "", "agent_url": ""}
        else:
            given = {key: value for key, value in given.items() if key not in ("agent", "agent_url")}
        keys = validate(usual | given, _Keys, "The HiveMind plugin's settings")
        return Voice(_connection(keys), keys.timeout, keys.streaming)
    except UsageError as error:
        problem = error.message

    def refuse() -> NoReturn:
        raise UsageError(problem)

    return Voice(Connection(refuse, None), _Keys().timeout, streaming=False)


def _stated(block: object, source: str) -> dict[str, Any]:
    """An unknown key is only warned of, since the plugin that this one replaces let it pass."""
    if not isinstance(block, Mapping | None):
        raise UsageError(f'{source}: the settings must be an object, such as {{"agent_url": "http://localhost:9999"}}.')
    stated = {}
    for key, value in (block or {}).items():
        if (name := _SPELLINGS.get(squashed(str(key)))) is None:
            logger.warning("%s: the key %r is ignored. The keys are: %s.", source, key, ", ".join(_SPELLINGS.values()))
        elif value is not None:
            stated[name] = value
    return stated


def _connection(keys: _Keys) -> Connection:
    settings = Settings()
    if keys.agent:
        if keys.agent_url or keys.auth_header:
            logger.warning("agent is set, so agent_url and auth_header are ignored.")
    elif keys.agent_url:
        settings["allow_http"] = _checked_url(keys.agent_url).scheme == "http"
        settings["headers"] = {"Authorization": keys.auth_header} if keys.auth_header else None
    else:
        raise UsageError("agent_url is missing. Set it, or agent, in the plugin's block of server.json.")
    return open_connection(
        keys.agent or keys.agent_url, settings, logged=True, recover=True, blocking=not keys.streaming
    )


def _checked_url(text: str) -> URL:
    try:
        url = agent_url(text, allow_http=True)
    except UsageError as error:
        raise UsageError(f"agent_url: {error}") from None
    if url.scheme == "http" and not is_loopback(url.host or ""):
        logger.warning("%s is plain http, so others on the network can read what is said, and auth_header.", shown(url))
    return url
