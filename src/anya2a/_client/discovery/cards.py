"""Get an agent's card, and know for how long it holds."""

import os
import re
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace
from yarl import URL

from anya2a._client.http.addresses import agent_url, endpoints, shown, with_suffix
from anya2a._client.http.retry import http_time
from anya2a._client.http.session import Http
from anya2a._model import exact
from anya2a._model.card import Card
from anya2a._model.content import checked_json
from anya2a._model.errors import BadReply, Error, Unreachable, UsageError
from anya2a._model.hosts import is_url
from anya2a._model.limits import MAX_CARD, MIB
from anya2a._wire.cards.reader import read_card
from anya2a._wire.cards.writer import LOG_HEADER, WELL_KNOWN

if TYPE_CHECKING:
    from anya2a._wire.cards.signatures import Key

#: Seconds that a card holds when its server does not say. A change shows soon, for one request in five minutes.
DEFAULT_LIFE = 300.0


class NoCard(Unreachable):
    """None of the places that a card could be has one."""


class Unverified(Unreachable):
    """The user has named the keys that they trust, and none of them vouches for the agent."""

    _plain = "The agent's card is not signed by a trusted key."


class Fetched(Struct, frozen=True):
    card: Card
    #: Where it came from, after any redirects.
    source: URL
    #: Where it was asked for. None if it was given to us.
    place: URL | None = None
    life: float = float("inf")
    #: The headers that ask whether it has changed.
    validators: Mapping[str, str] = {}
    #: What a gateway on this machine said of its log.
    log_digest: str | None = None


def base_url(url: URL) -> URL:
    """The agent's own URL, where the user gave its card's."""
    path = url.raw_path.rstrip("/")
    if not path.lower().endswith(".json"):
        return url
    folder = path.partition("/.well-known/")[0] if "/.well-known/" in path else path.rpartition("/")[0]
    return url.with_path(f"{folder}/", encoded=True)


async def find_card(http: Http, earlier: Fetched | None) -> Fetched:
    """Raises NoCard, or BadReply if something that is not a card stands in its place."""
    given, base = http.options.card, base_url(http.url)
    if given is not None and not (isinstance(given, str) and is_url(given)):
        return Fetched(given_card(given, http.options.trusted_keys), base)
    if earlier and earlier.place and (again := await _fetch(http, earlier.place, earlier)):
        return again
    own, further_up = _places(http)
    problem: Error | None = None
    for place in (*own, *further_up):
        try:
            found = await _fetch(http, place, None)
        except BadReply as error:
            problem = problem or BadReply(f"{shown(place)}: {error.message}")
            continue
        # A card further up the host may be another agent's, so it counts only if it names our address.
        if found and (place in own or _names(found, base)):
            return replace(found, source=base) if given else found
    tried = " or ".join(map(shown, own))
    hint = "" if http.options.platform.binding else " On an anya2a gateway, /api/agents lists the agents."
    raise problem or NoCard(f"There is no A2A agent at {shown(base)}: no card at {tried}.{hint}", unsent=True)


def checked_card(raw: bytes, keys: "Sequence[Key]", name: str) -> Card:
    """The card or, given keys, only the part of it that one of them has signed."""
    card = read_card(raw)
    if not keys:
        return card
    from anya2a._wire.cards.signatures import signed_part

    document = exact.loads(raw)
    if (signed := signed_part(document, keys)) is not None:
        return read_card(exact.dumps(signed))
    why = "was altered, or signed with a key that is not trusted" if document.get("signatures") else "is not signed"
    raise Unverified(f"{name} {why}, so it is not used.", unsent=True)


def given_card(given: str | os.PathLike[str] | Mapping[str, object], keys: "Sequence[Key]" = ()) -> Card:
    """A card from a file or a dict of the user's."""
    name = "The card" if isinstance(given, Mapping) else os.fspath(given)
    try:
        if isinstance(given, Mapping):
            return checked_card(exact.dumps(checked_json(dict(given))), keys, name)
        with Path(given).open("rb") as file:
            raw = file.read(MAX_CARD + 1)
        if len(raw) > MAX_CARD:
            raise UsageError(f"{name} is over the limit of {MAX_CARD // MIB} MiB for a card.")
        return checked_card(raw, keys, name)
    except OSError as error:
        raise UsageError(f"Cannot read {name}: {error.strerror}.") from None
    except BadReply as error:
        raise UsageError(f"{name}: {error.message}") from None


def _places(http: Http) -> tuple[list[URL], list[URL]]:
    url, options = http.url, http.options
    if isinstance(options.card, str):
        return [agent_url(options.card, options.allow_http)], []
    if options.platform.card_paths:
        return [with_suffix(url, path) for path in options.platform.card_paths], []
    if base_url(url) != url:
        return [url], []
    path = url.raw_path.rstrip("/")
    folders = dict.fromkeys([path, path.rpartition("/")[0], ""])
    places = [url.with_path(folder + name, encoded=True) for folder in folders for name in WELL_KNOWN]
    return places[: len(WELL_KNOWN)], places[len(WELL_KNOWN) :]


async def _fetch(http: Http, place: URL, earlier: Fetched | None) -> Fetched | None:
    options = http.options
    response = await http.get(place, earlier.validators if earlier else {})
    if response.status == 200:
        raw = await response.read_all(options.patience, MAX_CARD)
        card = options.platform.card(checked_card(raw, options.trusted_keys, f"The card at {shown(place)}"))
        pairs = (("If-None-Match", "ETag"), ("If-Modified-Since", "Last-Modified"))
        validators = {ask: response.headers[name] for ask, name in pairs if name in response.headers}
        stored = "no-store" not in response.headers.get("Cache-Control", "").lower()
        source = response.url.with_query(None)
        log_digest = response.headers.get(LOG_HEADER)
        return Fetched(card, source, place, life(response.headers), validators if stored else {}, log_digest)
    response.close()
    if response.status == 304 and earlier:
        return replace(earlier, life=life(response.headers, earlier.life))
    if refusal := http.refusal(response):
        raise refusal
    return None


def life(headers: Mapping[str, str], default: float = DEFAULT_LIFE) -> float:
    """Seconds that a reply stays fresh, by RFC 9111."""
    control = headers.get("Cache-Control", "").lower()
    if "no-store" in control or "no-cache" in control:
        return 0
    if max_age := re.search(r'(?<![\w-])max-age="?([0-9]{1,10})', control):
        age = re.fullmatch("[0-9]{1,10}", headers.get("Age", ""))
        return int(max_age[1]) - (int(age[0]) if age else 0)
    if "Expires" not in headers:
        return default
    try:
        return http_time(headers["Expires"]) - (http_time(headers["Date"]) if "Date" in headers else time.time())
    except ValueError:
        return 0


def _names(found: Fetched, base: URL) -> bool:
    source = found.source
    urls = [url for interface in found.card.interfaces for url in endpoints(interface.url, source.origin(), source)]
    return any(str(url).rstrip("/") == str(base).rstrip("/") for url in urls)
