"""Microsoft Foundry's agent endpoint."""

from urllib.parse import quote

from msgspec.structs import replace

from anya2a._client.platforms.base import Preset, text_only
from anya2a._model.card import Card
from anya2a._model.errors import UsageError
from anya2a._wire.call import Call

SCOPE = "https://ai.azure.com/.default"

_ENDPOINT = "/endpoint/protocols/a2a"


def locate(base_url: str, agent: str | None) -> str:
    url = base_url.rstrip("/")
    if url.endswith(_ENDPOINT):
        return url
    if not agent:
        raise UsageError(f'Name the "agent", or give a baseUrl that ends in {_ENDPOINT}.')
    return f"{url}/agents/{quote(agent, safe='')}{_ENDPOINT}"


class Foundry(Preset):
    card_paths = ("/agentCard/v1.0", "/agentCard/v0.3")
    binding = "JSONRPC"
    sends_wait = True

    def card(self, card: Card) -> Card:
        return replace(card, streaming=False)

    def call(self, call: Call) -> Call:
        return text_only(call, "Foundry")
