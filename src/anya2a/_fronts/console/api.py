"""`/console/api`: what the page reads. Each route answers for its caller's account alone.

The page sends messages and edits personas through the gateway's public routes, as any caller does.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated, Any

from msgspec import Meta, Struct
from starlette.responses import Response
from starlette.types import ASGIApp

from anya2a._fronts.a2a.cards import agent_base
from anya2a._fronts.api.agents import agent_ids_within
from anya2a._fronts.console import drawing, timeline
from anya2a._fronts.site import Caller, Handler, Site
from anya2a._http.request import Request
from anya2a._http.responses import EventStream, json_response
from anya2a._http.routes import Route
from anya2a._hub.agents.personas import agent_id_of
from anya2a._hub.events.stamps import as_time
from anya2a._hub.view import View
from anya2a._model import ids
from anya2a._model.card import Card
from anya2a._model.content import Message
from anya2a._model.errors import Declined, Error, TaskNotFound
from anya2a._model.stored import Record
from anya2a._model.task import Query, State
from anya2a._wire.bindings.table import DIALECTS

#: Tasks on a page, and bars in a chart: about what fits on a screen.
_PAGE, _PERIODS = 25, 24
#: Seconds that the list of agents, which most pages need, waits for a provider and then for a card.
_LIST_WAIT, _CARD_WAIT = 1.5, 0.3
#: Characters of the distinct words in an agent's skills, by which the page finds it.
_MOST_WORDS = 20_000

#: What a list can be filtered by: one state, or two.
_STATES: dict[str | None, tuple[State | None, State | None]] = {
    None: (None, None),
    **{state.value: (state, None) for state in State},
    "failures": (State.FAILED, State.REJECTED),
    "waiting": (State.INPUT_REQUIRED, State.AUTH_REQUIRED),
}

_Text = Annotated[str, Meta(max_length=1024, pattern=r"^[^\x00]*$")]
_Hours = Annotated[int, Meta(ge=1, le=24 * 366)]


class _Params(Struct, frozen=True):
    """Every query parameter that some route takes."""

    agent: _Text | None = None
    context: _Text | None = None
    state: _Text | None = None
    hours: _Hours | None = None
    page: _Text = ""
    after: Annotated[int, Meta(ge=0, le=2**31 - 1)] = 0
    follow: bool = True
    dialect: _Text = "1.0"


class _Asked(Struct, frozen=True):
    site: Site
    view: View
    params: _Params
    request: Request

    async def record(self) -> Record:
        task_id = self.request.params["id"]
        if not task_id.isprintable():
            raise TaskNotFound
        return await self.view.tasks().record(task_id)


def _route(path: str, answer: Callable[[_Asked], Awaitable[Any]], method: str = "GET") -> Route[Handler]:
    async def handle(request: Request, caller: Caller) -> Response:
        return json_response(await answer(_asked(request, caller)), headers={"Cache-Control": "no-store"})

    return Route(f"/console/api/{path}", handle, (method,))


async def _session(asked: _Asked) -> Any:
    return {
        "owner": asked.view.principal.id,
        "auth": asked.site.accounts.required,
        "url": asked.request.base_url,
        "maxBody": asked.request.max_body,
        "dialects": [*DIALECTS],
    }


async def _agent(asked: _Asked) -> Any:
    found = await asked.view.find(asked.request.params["id"])
    if len(found) != 1 or not (hosted := asked.view.agent(found[0])):
        raise Declined("missing", "There is no such agent.")
    card, report = await asked.site.doctor(hosted)
    latest, _, total = await asked.view.tasks(hosted.id).records(Query(page_size=1))
    return {
        **_listed(hosted.id, card),
        **report,
        "url": agent_base(asked.request.base_url, hosted.id),
        "skills": card.skills if card else (),
        "tasks": total,
        "latest": _summary(asked.view, latest[0]) if latest else None,
    }


async def _transcript(request: Request, caller: Caller) -> ASGIApp:
    asked = _asked(request, caller)
    frames = drawing.frames(asked.view, await asked.record(), asked.params.follow)
    caller.open_stream()
    return EventStream(frames, caller.site.heartbeat)


def _asked(request: Request, caller: Caller) -> _Asked:
    return _Asked(caller.site, caller.view, request.query_as(_Params), request)


async def _agents(asked: _Asked) -> Any:
    view = asked.view
    personas = {agent_id_of(each): each.persona.card() for each in await view.personas(()).all()}

    async def listed(agent_id: str) -> dict[str, Any]:
        card = personas.get(agent_id)
        if card is None and (hosted := view.agent(agent_id)):
            with suppress(Error, TimeoutError):  # Its own route says why.
                card = await asyncio.wait_for(hosted.agent().card(), _CARD_WAIT)
        return _listed(agent_id, card)

    return {
        "agents": await asyncio.gather(*map(listed, await agent_ids_within(view, _LIST_WAIT))),
        "unlisted": {provider: error.plain for provider, error in view.unlisted().items()},
        "logged": await view.agents_with_tasks(),
    }


def _listed(agent_id: str, card: Card | None) -> dict[str, Any]:
    name, description = (card.name, card.description) if card else ("", "")
    skills = (" ".join([each.id, each.name, each.description, *each.tags]) for each in (card.skills if card else ()))
    words = " ".join(dict.fromkeys(" ".join(skills).split()))[:_MOST_WORDS]
    return {"id": agent_id, "name": name or ids.short(agent_id), "description": description[:2000], "words": words}


def _window(view: View, hours: int) -> tuple[int, int]:
    """When the last so many hours begin, and a bar's length. They begin on a whole bar, so bars keep their tasks."""
    step = hours * 3_600_000 // _PERIODS
    return (view.now() // step - _PERIODS) * step, step


async def _overview(asked: _Asked) -> Any:
    since, step = _window(asked.view, asked.params.hours or 24)
    periods = _PERIODS + 1  # The last has only begun.
    return {"since": since, "step": step, "periods": periods, "tallies": await asked.view.tallies(since, step, periods)}


async def _tasks(asked: _Asked) -> Any:
    params, view = asked.params, asked.view
    if params.state not in _STATES:
        raise Declined("invalid", f"There is no such state. Choose one of: {', '.join(State)}.")
    if await _is_unused(view, params.agent):
        return {"tasks": [], "next": "", "total": 0}
    state, or_state = _STATES[params.state]
    query = Query(
        context_id=params.context,
        state=state,
        or_state=or_state,
        since=as_time(_window(view, params.hours)[0]) if params.hours else None,
        page_size=_PAGE,
        page_token=params.page,
    )
    records, token, total = await view.tasks(params.agent or None).records(query)
    messages = await asyncio.gather(*(view.first_message(record) for record in records))
    tasks = [{**_summary(view, each), "gist": _gist(first)} for each, first in zip(records, messages, strict=True)]
    return {"tasks": tasks, "next": token, "total": total}


async def _conversations(asked: _Asked) -> Any:
    agent = asked.params.agent
    found = await asked.view.conversations(agent, _PAGE) if agent and not await _is_unused(asked.view, agent) else []
    return {"conversations": [{"id": each, "updated": at, "gist": _gist(first)} for each, at, first in found]}


async def _is_unused(view: View, agent_id: str | None) -> bool:
    """Such an id is not looked up, since a provider that lists its agents would keep it for good."""
    return bool(agent_id) and agent_id not in await view.agents_with_tasks()


def _gist(first: Message | None) -> str:
    return timeline.gist_of(first.parts) if first else "[a large message]"


def _summary(view: View, record: Record) -> dict[str, Any]:
    return {
        "id": record.id,
        "agent": record.agent,
        "context": record.context_id,
        "parent": record.parent,
        "state": drawing.INTERRUPTED if view.is_interrupted(record) else record.state,
        "started": record.started,
        "updated": record.updated,
        "events": record.head,
    }


async def _task(asked: _Asked) -> Any:
    record = await asked.record()
    rows = await timeline.rows_after(asked.view, record, asked.params.after)
    return {**_summary(asked.view, record), "rows": rows}


async def _tree(asked: _Asked) -> Any:
    record = await asked.record()
    return {"root": await asked.view.tree(record), "cause": await asked.view.cause(record)}


async def _event(asked: _Asked) -> Any:
    record, number = await asked.record(), asked.request.params["number"]
    if not (number.isdecimal() and len(number) < 19 and 0 < int(number) <= record.head):
        raise Declined("missing", f"This task has events 1 to {record.head}.")
    if asked.params.dialect not in DIALECTS:
        raise Declined("invalid", f"There is no such dialect. Choose one of: {', '.join(DIALECTS)}.")
    codec = DIALECTS[asked.params.dialect].codec
    return {"json": await timeline.event_json(asked.view, record, int(number), codec)}


async def _cancel(asked: _Asked) -> Any:
    task = await asked.view.tasks().cancel((await asked.record()).id)
    return {"state": task.status.state}


ROUTES: list[Route[Handler]] = [
    _route("session", _session),
    _route("agents", _agents),
    _route("agents/{id}", _agent),
    _route("overview", _overview),
    _route("conversations", _conversations),
    _route("tasks", _tasks),
    _route("tasks/{id}", _task),
    _route("tasks/{id}/tree", _tree),
    _route("tasks/{id}/events/{number}", _event),
    _route("tasks/{id}/cancel", _cancel, "POST"),
    Route("/console/api/tasks/{id}/transcript", _transcript),
]
