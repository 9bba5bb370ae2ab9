"""From an agent's card to the ways of calling it."""

import logging
import uuid

from msgspec import Struct
from msgspec.structs import replace
from yarl import URL

from anya2a._client.calls.route import HttpFailure, Route
from anya2a._client.discovery.cards import DEFAULT_LIFE, Fetched, NoCard, base_url, find_card
from anya2a._client.http.addresses import endpoints, grpc_endpoints, shown, stated_url
from anya2a._client.http.session import Http
from anya2a._model.card import Card, Flaw, Interface
from anya2a._model.errors import AgentError, BadReply, Code, TaskNotFound, Unreachable
from anya2a._wire.bindings.binding import Dialect
from anya2a._wire.bindings.grpc import GRPC
from anya2a._wire.bindings.table import DIALECTS, dialect_named, dialect_of, siblings
from anya2a._wire.call import Call, Op
from anya2a._wire.cards.writer import WELL_KNOWN

logger = logging.getLogger("anya2a.cards")

_NO_CARD = Flaw("It publishes no card.", f"Serve one at {WELL_KNOWN[0]}.")


class Discovery(Struct, frozen=True):
    fetched: Fetched
    #: The card, with the flaws that showed in using it.
    card: Card
    #: Best first. The later ones are for when the card turns out to be wrong.
    routes: tuple[Route, ...]


async def discover(http: Http, earlier: Discovery | None) -> Discovery:
    options, base = http.options, base_url(http.url)
    forced = dialect_named(options.dialect) if options.dialect else None
    try:
        fetched = await find_card(http, earlier.fetched if earlier else None)
    except (Unreachable, BadReply) as error:
        # A gRPC port may hang up on a request for a card.
        if not (isinstance(error, NoCard | BadReply) or (forced and forced.binding == GRPC)):
            raise
        url = http.endpoint or base
        routes = () if options.card or options.trusted_keys or earlier else await _cardless(http, url, forced)
        if not routes:
            raise
        card = Card(url.host or "agent", flaws=(_NO_CARD,))
        return Discovery(Fetched(card, url, life=DEFAULT_LIFE), card, routes)
    if earlier and earlier.fetched.card == fetched.card:
        return replace(earlier, fetched=fetched)
    card = http.card = fetched.card
    interfaces = _usable(card, options.platform.binding, forced)
    pinned = http.endpoint or (base if options.platform.binding else None)
    likely: list[Route] = []
    others: list[Route] = []
    for interface in interfaces:
        for url in [pinned] if pinned else _addresses(interface, base, fetched.source, bool(options.trusted_keys)):
            if dialect := forced or dialect_of(interface):
                # fasta2a's card reads as plain 0.1, but it spells files in its own way.
                if not forced and not likely and dialect.name == "0.1":
                    probed = await _probe(http, url)
                    dialect = probed if probed.name == "0.1-fasta2a" else dialect
                likely.append(Route(url, dialect, interface.tenant, claimed=True))
            elif not likely and interface.binding == "JSONRPC":
                # 0.1 never used the newer card path, and no platform speaks it.
                newer = fetched.source.path.endswith(WELL_KNOWN[0]) or options.platform.binding
                likely.append(Route(url, DIALECTS["0.2"] if newer else await _probe(http, url)))
            others += [] if forced else [Route(url, each, interface.tenant) for each in siblings(interface.binding)]
    routes = _distinct(likely + others)
    if not routes:
        problem = f"The card of {shown(base)} gives its address as {interfaces[0].url!r}, which cannot be right."
        raise Unreachable(f"{problem} Give the address that you trust as the endpoint.", unsent=True)
    stated = [str(stated_url(each.url, each.binding, fetched.source)).rstrip("/") for each in interfaces]
    if not pinned and str(routes[0].url).rstrip("/") not in stated:
        problem = f"It gives its address as {interfaces[0].url!r}, so {shown(routes[0].url)} is called instead."
        card = replace(card, flaws=(*card.flaws, Flaw(problem, "Publish the full URL that callers use.")))
    for flaw in card.flaws:
        logger.log(logging.INFO if flaw.minor else logging.WARNING, "The card of %s: %s", shown(base), flaw.problem)
    return Discovery(fetched, card, routes)


def _addresses(interface: Interface, base: URL, source: URL, signed: bool) -> list[URL]:
    urls = (
        grpc_endpoints(interface.url, source) if interface.binding == GRPC else endpoints(interface.url, base, source)
    )
    # Anyone can serve a copy of a signed card, so where it came from must not decide where calls go.
    return [url for url in urls if not signed or url == stated_url(interface.url, interface.binding, source)]


def _usable(card: Card, binding: str | None, forced: Dialect | None) -> list[Interface]:
    """The card's interfaces that we speak, best first. gRPC counts only if it is asked for, or there is no other."""
    binding = forced.binding if forced else binding
    interfaces = [each for each in card.interfaces if siblings(each.binding) and binding in (None, each.binding)]
    if not interfaces and binding in (None, GRPC):
        interfaces = [each for each in card.interfaces if each.binding == GRPC and dialect_of(each)]
    if not interfaces:
        if card.interfaces and not binding and all(each.binding == GRPC for each in card.interfaces):
            raise Unreachable(f"{card.name} offers only gRPC before A2A 1.0, which anya2a does not speak.", unsent=True)
        first = card.interfaces[0] if card.interfaces else Interface("", "", None)
        return [replace(first, binding=binding or "JSONRPC")]
    order = [forced, *DIALECTS.values(), None] if forced else [*DIALECTS.values(), None]
    return sorted(interfaces, key=lambda each: order.index(dialect_of(each)))


async def _probe(http: Http, url: URL) -> Dialect:
    """Tell 0.1 from 0.2, whose cards look alike, by reading a push config that does not exist."""
    error = await ask_about_nothing(http, Route(url, DIALECTS["0.2"]), Op.GET_WEBHOOK)
    if isinstance(error, HttpFailure) and error.status == 500:
        return DIALECTS["0.1-fasta2a"]  # Its answer to whatever it does not know.
    unknown = error is not None and error.code in (Code.METHOD_NOT_FOUND, Code.INVALID_REQUEST)
    return DIALECTS["0.1" if unknown else "0.2"]


async def _cardless(http: Http, url: URL, forced: Dialect | None) -> tuple[Route, ...]:
    """An address with no card is an agent if it can say that a task does not exist."""
    rest = http.options.platform.binding == "HTTP+JSON"
    for dialect in [forced] if forced else [DIALECTS[name] for name in (["1.0-rest"] if rest else ["1.0", "0.3"])]:
        error = await ask_about_nothing(http, Route(url, dialect), Op.GET)
        if forced and not isinstance(error, BadReply | HttpFailure):
            return (Route(url, forced, claimed=True),)
        if isinstance(error, TaskNotFound):
            best = dialect if dialect.codec.version == "1.0" else await _probe(http, url)
            return _distinct([Route(url, each) for each in (best, *siblings(best.binding))])
    return ()


async def ask_about_nothing(http: Http, route: Route, op: Op) -> AgentError | None:
    """The agent's error for a call about a task that does not exist. It can have no effect."""
    try:
        (await route.open(http, Call(op, str(uuid.uuid4())), http.options.patience)).close()
    except AgentError as error:
        return error
    return None


def _distinct(routes: list[Route]) -> tuple[Route, ...]:
    """The first of the routes that put the same methods to the same address."""
    first: dict[tuple[URL, str, str], Route] = {}
    for route in routes:
        first.setdefault((route.url, route.dialect.binding, route.dialect.codec.shapes), route)
    return tuple(first.values())
