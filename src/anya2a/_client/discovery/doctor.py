"""Examine a remote agent with calls that can have no effect."""

import asyncio
import re
import time
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from yarl import URL

from anya2a._client.calls.link import Link
from anya2a._client.calls.route import HttpFailure, Route
from anya2a._client.discovery.cards import NoCard
from anya2a._client.discovery.routes import Discovery, ask_about_nothing
from anya2a._client.http.addresses import shown
from anya2a._client.http.response import Untrusted
from anya2a._client.http.session import Http
from anya2a._model.card import Card, Flaw
from anya2a._model.errors import AgentError, BadReply, Code, Error, Refused, TaskNotFound
from anya2a._wire.call import Op
from anya2a._wire.cards.writer import WELL_KNOWN

_NOT_SPOKEN = (Code.METHOD_NOT_FOUND, Code.VERSION_NOT_SUPPORTED, Code.INVALID_REQUEST)
#: A card's flaw quotes what it takes from the card, and spells out any URL.
_PRIVATE = re.compile(r"""(?<!\w)(['"])(?:\\.|(?!\1).)*\1|\w+://\S*""")
_HIDDEN = "[hidden]"


class Probe(Struct, frozen=True):
    dialect: str
    url: str
    claimed: bool
    #: None when only a message could tell.
    speaks: bool | None
    seconds: float
    #: What it answered, where that is not what it should have.
    remark: str = ""
    #: The status of an HTTP error that held no A2A error.
    status: int = 0


class Examination(Struct, frozen=True):
    card: Card
    card_url: str | None
    card_seconds: float
    probes: tuple[Probe, ...]
    flaws: tuple[Flaw, ...]
    #: What stops it being called at all.
    fatal: Error | None


async def examine(link: Link, *, discreet: bool = False) -> Examination:
    """With `discreet`, the probes and the flaws hold no address, and nothing that the agent answered."""
    began = time.perf_counter()
    found = await link.found()
    seconds = time.perf_counter() - began
    async with asyncio.TaskGroup() as group:
        tries = [group.create_task(_try(link.http, route), name="anya2a-probe") for route in found.routes]
    results = [each.result() for each in tries]
    # The client would stop at a refusal or a dead address, even if a later route works.
    fatal = results[0][1]
    probes = [] if fatal else _told_apart([probe for probe, _ in results])
    place = found.fetched.place
    stated = found.card.flaws
    if discreet:
        probes = [replace(each, url=_HIDDEN, remark=each.remark and _HIDDEN) for each in probes]
        stated = tuple(replace(each, problem=_PRIVATE.sub(_HIDDEN, each.problem)) for each in stated)
    flaws = (*stated, *_card_flaws(found, place), *(() if fatal else _route_flaws(probes)))
    url = shown(place) if place else None
    return Examination(found.card, card_url=url, card_seconds=seconds, probes=tuple(probes), flaws=flaws, fatal=fatal)


async def _try(http: Http, route: Route) -> tuple[Probe, Error | None]:
    began, failure, answer = time.perf_counter(), None, None
    try:
        answer = await ask_about_nothing(http, route, Op.GET)
        seconds, (speaks, remark) = time.perf_counter() - began, _verdict(answer)
        if speaks and route.dialect.binding == "JSONRPC" and route.dialect.codec.version != "1.0":
            # 0.1 and 0.3 share their get. Their push methods differ, but a server may have none.
            speaks = _verdict(await ask_about_nothing(http, route, Op.GET_WEBHOOK))[0] or None
    except Error as error:
        seconds, speaks, remark, failure = time.perf_counter() - began, False, error.message, error
    name, url = shown_name(route), shown(route.url)
    status = answer.status if isinstance(answer, HttpFailure) else 0
    return Probe(name, url, route.claimed, speaks, seconds, remark, status), failure


def shown_name(route: Route) -> str:
    """0.2 and 0.3 answer alike, so a guess at either goes by the newer name."""
    return "0.3" if route.dialect.name == "0.2" and not route.claimed else route.dialect.name


def _verdict(answer: AgentError | None) -> tuple[bool | None, str]:
    """Whether an agent understood a call about a task that does not exist, and what was odd in its answer."""
    if answer is None:
        return True, "It gave a task for an id that does not exist."
    if isinstance(answer, TaskNotFound):
        return True, ""
    if isinstance(answer, HttpFailure | BadReply):
        return False, answer.message
    return answer.code not in _NOT_SPOKEN, f"{answer.code}: {answer.message}"


def confirmed(probes: tuple[Probe, ...], route: Route) -> tuple[Probe, ...]:
    """The probes, now that a message has gone by this route."""
    used = shown_name(route), shown(route.url)
    return tuple(_told_apart([replace(p, speaks=True) if (p.dialect, p.url) == used else p for p in probes]))


def _told_apart(probes: list[Probe]) -> list[Probe]:
    """Where one of 0.1 and 0.3 is certain at an address, a shared get is no sign of the other."""
    certain = {
        probe.url
        for probe in probes
        if probe.speaks and not probe.dialect.startswith("1.") and "rest" not in probe.dialect
    }
    return [replace(p, speaks=False, remark="") if p.speaks is None and p.url in certain else p for p in probes]


def _card_flaws(found: Discovery, place: URL | None) -> list[Flaw]:
    if place and place.path.endswith(WELL_KNOWN[1]) and found.routes[0].dialect.codec.version in ("0.3", "1.0"):
        return [Flaw("Its card is only at the path of A2A 0.2.", f"Serve it at {WELL_KNOWN[0]} too.")]
    return []


def _route_flaws(probes: list[Probe]) -> list[Flaw]:
    if all(probe.speaks is False for probe in probes):
        fix = "Implement get, which polling and recovery need. To see whether it takes messages, add --send TEXT."
        return [Flaw("It does not answer a get in any dialect.", fix)]
    flaws = []
    for probe in probes:
        if probe.claimed and probe.speaks is False:
            problem = f"Its card claims {probe.dialect} at {probe.url}, but it does not answer that."
            flaws.append(Flaw(problem, "Make the card list what the server serves."))
        elif probe.speaks is not False and probe.remark:
            problem = f"In {probe.dialect}, it does not report an unknown task as not found. {probe.remark}"
            flaws.append(Flaw(problem, "Answer with error -32001.", minor=True))
    return flaws


def finding(flaw: Flaw) -> dict[str, str]:
    return {"level": "note" if flaw.minor else "warning", "problem": flaw.problem, "fix": flaw.fix}


def probe_fields(probe: Probe) -> dict[str, Any]:
    ms = round(probe.seconds * 1000, 1)
    return {"dialect": probe.dialect, "url": probe.url, "claimed": probe.claimed, "speaks": probe.speaks, "ms": ms}


def advice(error: Error, card: Card | None) -> str:
    """What to do about an agent that cannot be called."""
    if isinstance(error, Untrusted):
        return "If a private CA signed its certificate, set tls.ca in the config."
    if isinstance(error, Refused):
        schemes = (card.security_schemes if card else None) or {}
        kinds = ", ".join(f"{name} ({each.fields.get('scheme', each.kind)})" for name, each in schemes.items())
        return "Credentials are set with --header, or with auth in the config." + (
            f" Its card asks for {kinds}." * bool(kinds)
        )
    if card is None and isinstance(error, NoCard | BadReply):
        return "Give the agent's base URL or its card's, or set card in the config."
    if isinstance(error, AgentError):
        return "See the agent's own error output."
    return "Check that the agent is running at that address. If its card names a wrong one, set endpoint in the config."
