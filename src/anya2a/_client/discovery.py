"""Find an agent's card, and from it the ways to call the agent."""

import logging
import uuid

from msgspec import Struct
from msgspec.structs import replace
from yarl import URL

from anya2a._client.addresses import endpoints, shown
from anya2a._client.http import Http
from anya2a._client.options import Options
from anya2a._client.route import HttpFailure, Route
from anya2a._model.card import Card, Interface
from anya2a._model.errors import AgentError, BadReply, Code, TaskNotFound, Unreachable
from anya2a._model.limits import MAX_CARD
from anya2a._wire.binding import Dialect
from anya2a._wire.call import Call, Op
from anya2a._wire.card_reader import read_card
from anya2a._wire.card_writer import WELL_KNOWN
from anya2a._wire.dialects import DIALECTS, dialect_named, dialect_of, siblings

logger = logging.getLogger("anya2a.cards")


class Discovery(Struct, frozen=True):
    card: Card
    #: Best first. The later ones are for when the card turns out to be wrong.
    routes: tuple[Route, ...]


async def discover(http: Http, options: Options) -> Discovery:
    forced = dialect_named(options.dialect) if options.dialect else None
    base, places = _places(http.url)
    problem: BadReply | None = None
    for place in places:
        try:
            found = await _fetch(http, place, options)
        except BadReply as error:
            problem = problem or BadReply(f"{shown(place)}: {error.message}")
            continue
        if found is None:
            continue
        card, source = found
        # A card further up the host may be another agent's, so it counts only if it names our address.
        if str(place).startswith(str(base).rstrip("/")) or _names(card, base, source):
            return await _plan(http, options, card, base, source, forced)
    if routes := await _cardless(http, options, base, forced):
        return Discovery(Card(base.host or "agent", flaws=("It publishes no card.",)), routes)
    raise problem or Unreachable(
        f"There is no A2A agent at {shown(base)}: no card at {' or '.join(shown(place) for place in places[:2])}.",
        unsent=True,
    )


def _places(url: URL) -> tuple[URL, list[URL]]:
    """The agent's base URL, and where its card may be."""
    path = url.raw_path.rstrip("/")
    if path.lower().endswith(".json"):
        folder = path.partition("/.well-known/")[0] if "/.well-known/" in path else path.rpartition("/")[0]
        return url.with_path(f"{folder}/", encoded=True), [url]
    folders = dict.fromkeys([path, path.rpartition("/")[0], ""])
    return url, [url.with_path(folder + name, encoded=True) for folder in folders for name in WELL_KNOWN]


async def _fetch(http: Http, url: URL, options: Options) -> tuple[Card, URL] | None:
    headers = {"Accept": "application/json"}
    response = await http.request("GET", url, headers, None, repeatable=True, wait=options.patience)
    if response.status == 200:
        return read_card(await response.read_all(options.patience, MAX_CARD)), response.url
    response.close()
    if refusal := http.refusal(response):
        raise refusal
    return None


def _names(card: Card, base: URL, source: URL) -> bool:
    urls = [url for interface in card.interfaces for url in endpoints(interface.url, source.origin(), source)]
    return any(str(url).rstrip("/") == str(base).rstrip("/") for url in urls)


async def _plan(http: Http, options: Options, card: Card, base: URL, source: URL, forced: Dialect | None) -> Discovery:
    interfaces = [each for each in card.interfaces if siblings(each.binding)]
    if not interfaces and card.interfaces:
        offered = ", ".join(sorted({each.binding for each in card.interfaces}))
        if all(each.binding == "GRPC" for each in card.interfaces):
            raise Unreachable(f"{shown(base)} offers only {offered}. anya2a speaks JSONRPC and HTTP+JSON.", unsent=True)
        interfaces = [replace(card.interfaces[0], binding="JSONRPC")]
    interfaces = interfaces or [Interface("", "JSONRPC", None)]
    if forced:
        interfaces = [each for each in interfaces if each.binding == forced.binding] or interfaces
        interfaces.sort(key=lambda each: dialect_of(each) is not forced)
    else:
        order = list(DIALECTS.values())
        interfaces.sort(key=lambda each: order.index(dialect) if (dialect := dialect_of(each)) else len(order))
    likely: list[Route] = []
    others: list[Route] = []
    for interface in interfaces:
        for url in endpoints(interface.url, base, source):
            if dialect := forced or dialect_of(interface):
                # fasta2a's card reads as plain 0.1, but it spells files in its own way.
                if not forced and not likely and dialect.name == "0.1":
                    probed = await _probe(http, options, url)
                    dialect = probed if probed.name == "0.1-fasta2a" else dialect
                likely.append(Route(url, dialect, interface.tenant, claimed=True))
            elif not likely and interface.binding == "JSONRPC":
                # 0.1 never used the newer card path.
                newer = source.path.endswith(WELL_KNOWN[0])
                likely.append(Route(url, DIALECTS["0.2"] if newer else await _probe(http, options, url)))
            others += [] if forced else [Route(url, each, interface.tenant) for each in siblings(interface.binding)]
    routes = _distinct(likely + others)
    if str(routes[0].url).rstrip("/") not in [each.url.rstrip("/") for each in interfaces]:
        flaw = f"It gives its address as {interfaces[0].url!r}, so {shown(routes[0].url)} is called instead."
        card = replace(card, flaws=(*card.flaws, flaw))
    for flaw in card.flaws:
        logger.warning("The card of %s has a flaw. %s", shown(base), flaw)
    return Discovery(card, routes)


async def _probe(http: Http, options: Options, url: URL) -> Dialect:
    """Tell 0.1 from 0.2, whose cards look alike, by reading a push config that does not exist."""
    error = await _ask_about_nothing(http, options, Route(url, DIALECTS["0.2"]), Op.PUSH)
    if isinstance(error, HttpFailure) and error.status == 500:
        return DIALECTS["0.1-fasta2a"]  # Its answer to whatever it does not know.
    unknown = error is not None and error.code in (Code.METHOD_NOT_FOUND, Code.INVALID_REQUEST)
    return DIALECTS["0.1" if unknown else "0.2"]


async def _cardless(http: Http, options: Options, url: URL, forced: Dialect | None) -> tuple[Route, ...]:
    """An address with no card is an agent if it can say that a task does not exist."""
    for dialect in [forced] if forced else [DIALECTS["1.0"], DIALECTS["0.3"]]:
        error = await _ask_about_nothing(http, options, Route(url, dialect), Op.GET)
        if isinstance(error, TaskNotFound) or (forced and not isinstance(error, BadReply | HttpFailure)):
            if forced:
                return (Route(url, forced, claimed=True),)
            best = dialect if dialect.name == "1.0" else await _probe(http, options, url)
            return _distinct([Route(url, each) for each in (best, *siblings("JSONRPC"))])
    return ()


async def _ask_about_nothing(http: Http, options: Options, route: Route, op: Op) -> AgentError | None:
    try:
        (await route.open(http, Call(op, str(uuid.uuid4())), options.patience, options.patience)).close()
    except AgentError as error:
        return error
    return None


def _distinct(routes: list[Route]) -> tuple[Route, ...]:
    """The first of the routes that put the same methods to the same address."""
    first: dict[tuple[URL, str, str], Route] = {}
    for route in routes:
        first.setdefault((route.url, route.dialect.binding, route.dialect.codec.shapes), route)
    return tuple(first.values())
