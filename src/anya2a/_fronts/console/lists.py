"""The console's routes for lists and figures of tasks."""

from typing import Any

from msgspec.structs import replace

from anya2a._fronts.console import drawing, timeline
from anya2a._fronts.console.asked import Asked, route
from anya2a._fronts.console.task import summaries
from anya2a._hub.view import View
from anya2a._model.content import Message
from anya2a._model.errors import Declined
from anya2a._model.listing import Filter
from anya2a._model.task import State

#: Tasks on a page, and bars in a chart: about what fits on a screen.
_PAGE, _PERIODS = 25, 24

_STATES = {
    "": Filter(),
    **{state.value: Filter(states=(state,)) for state in State},
    drawing.INTERRUPTED: Filter(interrupted=True),
    "failures": Filter(states=(State.FAILED, State.REJECTED)),
    "waiting": Filter(states=(State.INPUT_REQUIRED, State.AUTH_REQUIRED), answerable=True),
}


async def _tasks(asked: Asked) -> Any:
    params, view = asked.params, asked.view
    if params.state not in _STATES:
        raise Declined("invalid", f"There is no such state. Choose one of: {', '.join(filter(None, _STATES))}.")
    since = _window(view, params.hours)[0] if params.hours else 0
    wanted = replace(_STATES[params.state], context_id=params.context or None, since=since, text=params.find.strip())
    found = await asked.lists.tasks(params.agent or None, wanted, params.page, _PAGE)
    messages = await view.first_messages(found.records)
    return {
        "tasks": [{**each, "gist": _gist(messages.get(each["id"]))} for each in await summaries(view, found.records)],
        "next": found.next_token,
        "total": found.total,
        "exact": found.is_exact,
        "whole": found.is_whole,
    }


async def _conversations(asked: Asked) -> Any:
    found = await asked.view.lists().conversations(asked.params.agent, _PAGE)
    return {"conversations": [{"id": each, "updated": at, "gist": _gist(first)} for each, at, first in found]}


async def _overview(asked: Asked) -> Any:
    since, step = _window(asked.view, asked.params.hours or 24)
    periods = _PERIODS + 1  # The last has only begun.
    tallies = await asked.lists.tallies(since, step, periods)
    return {"since": since, "step": step, "periods": periods, "tallies": tallies}


async def _accounts(asked: Asked) -> Any:
    return {"accounts": [{"name": name, "tasks": tasks} for name, tasks in (await asked.lists.accounts()).items()]}


def _window(view: View, hours: int) -> tuple[int, int]:
    """When the last so many hours begin, and a bar's length. They begin on a whole bar, so bars keep their tasks."""
    step = hours * 3_600_000 // _PERIODS
    return (view.now() // step - _PERIODS) * step, step


def _gist(first: Message | None) -> str:
    return timeline.gist_of(first.parts) if first else "[a large message]"


ROUTES = [
    route("tasks", _tasks),
    route("conversations", _conversations),
    route("overview", _overview),
    route("accounts", _accounts),
]
