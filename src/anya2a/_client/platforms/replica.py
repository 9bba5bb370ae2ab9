"""One of several replicas of an agent. Whatever its card says, it is called at its own address.

Replicas often publish one card, which names their balancer or the first of them.
"""

from collections.abc import Sequence

from msgspec.structs import replace
from yarl import URL

from anya2a._client.discovery.cards import base_url
from anya2a._client.http.addresses import agent_url, bare, endpoints, origin, stated_url, with_suffix
from anya2a._client.platforms.gemini import GeminiAware
from anya2a._model.card import Card, Interface
from anya2a._wire.bindings.grpc import GRPC
from anya2a._wire.cards.writer import WELL_KNOWN


class ReplicaPlatform(GeminiAware):
    def __init__(self, own: str, listed: Sequence[str]) -> None:
        super().__init__()
        urls = {each: bare(agent_url(each, allow_http=True)) for each in listed}
        self._own, self._bases = base_url(urls[own]), [base_url(url) for url in urls.values()]
        self._has_origin_to_itself = [origin(each) for each in self._bases].count(origin(self._own)) == 1
        if self._own == urls[own]:
            self.card_paths = WELL_KNOWN  # A card further up the host may be another agent's.

    def card(self, card: Card) -> Card:
        moved = [replace(each, url=str(url)) for each in card.interfaces for url in self._addresses(each)]
        return replace(super().card(card), interfaces=tuple(dict.fromkeys(moved)))

    def _addresses(self, interface: Interface) -> list[URL]:
        """Where this replica may serve the interface, best guess first."""
        own = self._own
        stated = stated_url(interface.url, interface.binding, own)
        if interface.binding == GRPC:
            return [stated.with_host(own.host or "")] if stated else []
        stated = stated or endpoints(interface.url, own, own)[0]
        path = stated.raw_path
        named = [_path(base) for base in self._bases if _is_under(stated, base)]
        if named:
            guesses = [with_suffix(own, path.removeprefix(max(named, key=len)))]
        else:
            # A balancer may add a prefix to the path, and so may a proxy before the replica.
            guesses = [own.with_path(path, encoded=True)] if self._has_origin_to_itself and path != "/" else []
            guesses += [with_suffix(own, path[at:]) for at, mark in enumerate(path) if mark == "/"] + [own]
        return [each.with_query(stated.query) for each in guesses]


def _path(base: URL) -> str:
    return base.raw_path.rstrip("/")


def _is_under(url: URL, base: URL) -> bool:
    return origin(url) == origin(base) and f"{url.raw_path}/".startswith(f"{_path(base)}/")
