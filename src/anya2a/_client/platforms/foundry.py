"""Microsoft Foundry's agent endpoint."""

from urllib.parse import quote

from anya2a._client.platforms.base import Platform
from anya2a._model.errors import UsageError

SCOPE = "https://ai.azure.com/.default"

_ENDPOINT = "/endpoint/protocols/a2a"


def locate(base_url: str, agent: str | None) -> str:
    url = base_url.rstrip("/")
    if url.endswith(_ENDPOINT):
        return url
    if not agent:
        raise UsageError(f'Name the "agent", or give a baseUrl that ends in {_ENDPOINT}.')
    return f"{url}/agents/{quote(agent, safe='')}{_ENDPOINT}"


class Foundry(Platform):
    card_paths = ("/agentCard/v1.0", "/agentCard/v0.3")
    binding = "JSONRPC"
    sends_wait = True
    streams = False
    text_only = "Foundry"
