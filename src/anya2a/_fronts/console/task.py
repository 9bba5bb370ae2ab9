"""The console's routes for one task."""

from collections.abc import Sequence
from typing import Any

from starlette.types import ASGIApp

from anya2a._fronts.console import drawing, timeline
from anya2a._fronts.console.asked import Asked, route
from anya2a._fronts.site import Caller, Handler
from anya2a._http.request import Request
from anya2a._http.responses import EventStream
from anya2a._http.routes import Route
from anya2a._hub.retry import AlreadyRetried
from anya2a._hub.view import View
from anya2a._model.errors import Declined, UsageError
from anya2a._model.stored import Record
from anya2a._model.task import State
from anya2a._wire.bindings.table import DIALECTS


async def summaries(view: View, records: Sequence[Record]) -> list[dict[str, Any]]:
    open_parents = await view.open_parents(records)
    return [
        {
            "id": record.id,
            "owner": record.owner,
            "agent": record.agent,
            "context": record.context_id,
            "parent": record.parent,
            "answeredBy": record.parent if record.parent in open_parents else None,
            "state": drawing.INTERRUPTED if view.is_interrupted(record) else record.state,
            "started": record.started,
            "updated": record.updated,
            "events": record.head,
        }
        for record in records
    ]


async def _task(asked: Asked) -> Any:
    record = await asked.record()
    [summary] = await summaries(asked.view, [record])
    rows = await timeline.rows_after(asked.view, record, asked.params.after)
    return {**summary, "retryOf": record.replayed_with.first, "rows": rows}


async def _tree(asked: Asked) -> Any:
    view, record, retry = asked.view, await asked.record(), None
    if record.state is State.FAILED and record.durable:
        retry = {"id": await view.retries().retry_of(record), "obstacle": await view.retries().obstacle(record)}
    root, cause = await view.tree(record, local=asked.is_local), await view.cause(record, local=asked.is_local)
    remote_id = await view.remote_id(record, local=asked.is_local)
    return {"root": root, "cause": cause, "retry": retry, "remoteId": remote_id}


async def _event(asked: Asked) -> Any:
    record, number = await asked.record(), asked.request.params["number"]
    if not (number.isdecimal() and len(number) < 19 and 0 < int(number) <= record.head):
        raise Declined("missing", f"This task has events 1 to {record.head}.")
    if asked.params.dialect not in DIALECTS:
        raise Declined("invalid", f"There is no such dialect. Choose one of: {', '.join(DIALECTS)}.")
    codec = DIALECTS[asked.params.dialect].codec
    return {"json": await timeline.event_json(asked.view, record, int(number), codec)}


async def _transcript(request: Request, caller: Caller) -> ASGIApp:
    asked = Asked.of(request, caller)
    frames = drawing.frames(asked.view, await asked.record(), asked.params.follow)
    caller.open_stream()
    return EventStream(frames, caller.site.heartbeat)


async def _cancel(asked: Asked) -> Any:
    task = await asked.view.tasks().cancel((await asked.record("cancel")).id)
    return {"state": task.status.state}


async def _retry(asked: Asked) -> Any:
    """A repeat is given the task that the first made."""
    try:
        record, unfinished = await asked.view.retries().retry(await asked.record("retry"))
    except AlreadyRetried as error:
        return {"id": error.retry, "unfinished": []}
    except UsageError as error:
        raise Declined("conflict", error.message) from error
    return {"id": record.id, "unfinished": [each.name for each in unfinished]}


ROUTES: list[Route[Handler]] = [
    route("tasks/{id}", _task),
    route("tasks/{id}/tree", _tree),
    route("tasks/{id}/events/{number}", _event),
    route("tasks/{id}/cancel", _cancel, "POST"),
    route("tasks/{id}/retry", _retry, "POST"),
    Route("/console/api/tasks/{id}/transcript", _transcript),
]
