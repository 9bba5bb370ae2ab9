"""Vertex AI Agent Engine. By default each of its instances keeps its own tasks."""

import re
from collections.abc import Mapping

from anya2a._client.platforms.base import Platform
from anya2a._model.errors import UsageError
from anya2a._wire.call import Call

_RESOURCE = re.compile(r"projects/[\w.:-]+/locations/([a-z0-9-]+)/reasoningEngines/[\w-]+", re.ASCII)


def locate(resource: str, base_url: str | None) -> str:
    match = _RESOURCE.fullmatch(resource.strip().strip("/"))
    if match is None:
        raise UsageError("A Vertex resource looks like projects/PROJECT/locations/LOCATION/reasoningEngines/ID.")
    host = base_url or f"https://{match[1]}-aiplatform.googleapis.com"
    return f"{host.rstrip('/')}/v1beta1/{match[0]}/a2a"


class Vertex(Platform):
    #: The template for A2A 1.0 has only the last, and only if its author gave it one.
    card_paths = ("/v1/card", "/card", "/extendedAgentCard")
    binding = "HTTP+JSON"
    sends_wait = True
    gets_miss = True

    def headers(self, call: Call | None) -> Mapping[str, str]:
        return {} if call else {"A2A-Version": "1.0"}
