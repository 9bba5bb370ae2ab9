"""The cards that the gateway publishes."""

import asyncio
import hashlib
import json
import logging
import re
from email.utils import formatdate
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from msgspec.structs import replace
from starlette.responses import Response

from anya2a._http.request import Request
from anya2a._http.responses import etag_of, unless_unchanged
from anya2a._hub.view import View
from anya2a._model import exact, ids
from anya2a._model.card import Card, Extension, Interface, SecurityScheme, simple_card
from anya2a._model.errors import Error
from anya2a._model.hosts import is_loopback
from anya2a._model.idempotency import KEYS_EXTENSION
from anya2a._wire.bindings.grpc import GRPC
from anya2a._wire.cards.writer import LOG_HEADER, served_interfaces, write_card
from anya2a._wire.dialects.fields import Json

if TYPE_CHECKING:
    from anya2a._wire.cards.signatures import Key

logger = logging.getLogger("anya2a")

#: Seconds that a caller waits for a remote agent's card. Discovery goes on after that.
_CARD_WAIT = 10.0
#: Cards whose dates and signatures are kept. Callers can vary a card's address, so it needs a bound.
_REMEMBERED = 10_000
_PORT = re.compile(r":[0-9]+$")
_BEARER = SecurityScheme("http", {"scheme": "bearer", "bearerFormat": "JWT"})
_KEYS = Extension(KEYS_EXTENSION, "Sends with the same Idempotency-Key header are one task.")
_UNREACHABLE = "This agent cannot be reached now. Its stored tasks can be read."


async def own_card(view: View, agent_id: str, *, extended: bool = False) -> Card | None:
    """What the agent says of itself, or None while it cannot be asked."""
    try:
        async with asyncio.timeout(_CARD_WAIT):
            hosted = view.agent(agent_id)
            if hosted is None:
                raise Error("a reload has removed it")
            return await (hosted.agent().extended_card() if extended else hosted.agent().card())
    except (Error, TimeoutError) as error:
        logger.warning("No card from %s: %s", agent_id, str(error) or "it is slow to answer")
        return None


class Cards:
    """Each agent's card, with the gateway's addresses and the gateway's abilities."""

    def __init__(self, auth: bool, key: "Key | None" = None) -> None:
        self._auth = auth
        self._key = key
        #: Set by whoever serves it.
        self.grpc_port: int | None = None
        #: Set once the log is open.
        self.log_digest: str | None = None
        self._signatures: dict[bytes, list[Json]] = {}  # Signing is slow, and may give other bytes each time.
        self._since: dict[str, tuple[str, str]] = {}  # When each card was first seen as it is now.

    async def response(self, request: Request, view: View, agent_id: str, base: str, version: str | None) -> Response:
        found = await own_card(view, agent_id)
        body = exact.dumps(self._written(found, agent_id, base, version))
        etag = etag_of(body)
        if self._since.get(base, ("",))[0] != etag:
            if len(self._since) >= _REMEMBERED:
                self._since.clear()
            self._since[base] = etag, formatdate(usegmt=True)
        caching = "no-store" if found is None else "private, max-age=60" if self._auth else "max-age=60"
        headers = {"ETag": etag, "Last-Modified": self._since[base][1], "Cache-Control": caching}
        # With auth, a caller's tasks are its account's, which a command that reads the log would not find.
        if self.log_digest and not self._auth and is_loopback(request.address):
            headers[LOG_HEADER] = self.log_digest
        return unless_unchanged(request.headers, body, "application/json", headers)

    async def extended(self, view: View, agent_id: str, base: str, version: str | None) -> Json:
        """The card for a caller that has signed in. It adds what the agent itself shows only to such callers."""
        found = await own_card(view, agent_id, extended=True)
        return self._written(found, agent_id, base, version)

    def _written(self, found: Card | None, agent_id: str, base: str, version: str | None) -> Json:
        # Clients need a card before they can read a stored task, so an agent that is down still has one.
        card = found or simple_card(ids.short(agent_id), _UNREACHABLE)
        interfaces = served_interfaces(f"{base}/jsonrpc", f"{base}/rest", version)
        if self.grpc_port and version in (None, "1.0"):
            # A bare host and port, which the official clients hand to gRPC as it is.
            address = f"{_PORT.sub('', urlsplit(base).netloc)}:{self.grpc_port}"
            interfaces += (Interface(address, GRPC, "1.0", ids.in_url(agent_id)),)
        published = replace(
            card,
            description=card.description or card.name,
            version=card.version or "unknown",
            interfaces=interfaces,
            # fasta2a 2's client refuses a card with a skill that leaves its modes to the defaults.
            skills=tuple(
                replace(
                    each,
                    input_modes=each.input_modes or card.input_modes,
                    output_modes=each.output_modes or card.output_modes,
                )
                for each in card.skills
            ),
            streaming=True,
            push_notifications=True,
            extended_card=True,
            extensions=(*(each for each in card.extensions if each.uri != KEYS_EXTENSION), _KEYS),
            # The agent's own schemes are between it and the gateway.
            security_schemes={"bearerAuth": _BEARER} if self._auth else None,
            security=({"bearerAuth": ()},) if self._auth else (),
        )
        return self._signed(write_card(published, version))

    def _signed(self, card: Json) -> Json:
        if self._key is None:
            return card
        from anya2a._wire.cards.signatures import sign

        body = exact.dumps(card)
        if (digest := hashlib.sha256(body).digest()) not in self._signatures:
            if len(self._signatures) >= _REMEMBERED:
                self._signatures.clear()
            self._signatures[digest] = sign(json.loads(body), self._key)
        return {**card, "signatures": self._signatures[digest]}


def agent_base(gateway_url: str, agent_id: str) -> str:
    """It ends in a slash, because the JavaScript SDK drops the last segment otherwise."""
    return f"{gateway_url}/api/a2a/{ids.in_url(agent_id)}/"
