"""`/api/tasks` and `/api/audit`: an account's tasks with any agent and, for an operator, everyone's."""

from typing import Annotated, Any

from msgspec import Meta, Struct
from starlette.responses import Response

from anya2a._fronts.site import Caller, Handler
from anya2a._http.request import Request
from anya2a._http.responses import json_response
from anya2a._http.routes import Route
from anya2a._hub.events.stamps import as_time
from anya2a._hub.tasks import Whose
from anya2a._model import ids
from anya2a._model.answer import reply_of
from anya2a._model.audit import Act, Action, AuditQuery
from anya2a._model.stored import Record
from anya2a._model.task import Query, State
from anya2a._wire.dialects.fields import write_time

_Text = Annotated[str, Meta(min_length=1, max_length=1024)]
_Limit = Annotated[int, Meta(ge=1, le=1000)]
_NO_STORE = {"Cache-Control": "no-store"}


class _Tasks(Struct, frozen=True, forbid_unknown_fields=True):
    #: `*` for every account.
    owner: _Text | None = None
    agent: _Text | None = None
    state: State | None = None
    limit: _Limit = 50
    page: str = ""


class _Acts(Struct, frozen=True, forbid_unknown_fields=True):
    account: _Text | None = None
    agent: _Text | None = None
    task: _Text | None = None
    action: Action | None = None
    refused: bool = False
    limit: _Limit = 100
    page: _Text = "z"


def act_as_object(act: Act) -> dict[str, Any]:
    is_key = act.action.endswith("-key") or act.refused.endswith(" key")
    return {
        "time": write_time(as_time(act.at)),
        "account": act.account or None,
        "key": act.key or None,
        "address": act.address or None,
        "action": act.action,
        "agent": ids.short(act.agent) or None,
        "task": None if is_key else act.subject or None,
        "ofKey": act.subject if is_key else None,
        "owner": act.owner or None,
        "allowed": not act.refused,
        "reason": act.refused or None,
        "times": act.times,
    }


async def _list(request: Request, caller: Caller) -> Response:
    asked = request.query_as(_Tasks)
    whose = Whose.EVERYONES if asked.owner == "*" else asked.owner or Whose.OWN
    query = Query(state=asked.state, page_size=asked.limit, page_token=asked.page)
    records, token, total = await caller.view.tasks(asked.agent and ids.whole(asked.agent)).records(query, whose)
    return json_response({"tasks": list(map(_summary, records)), "next": token, "total": total}, headers=_NO_STORE)


async def _one(request: Request, caller: Caller) -> Response:
    view, task_id = caller.view, request.params["id"]
    if request.method == "DELETE":
        await view.tasks().delete(task_id)
        return Response(None, 204)
    record = await view.tasks().record(task_id)
    reply, first = reply_of(await view.tasks().snapshot(record)), (await view.first_messages([record])).get(record.id)
    said = {"message": first and first.text, "text": reply.text, "question": reply.question, "reason": reply.reason}
    failure = {"cause": await view.cause(record), "retriedAs": await view.retries().retry_of(record)}
    return json_response(_summary(record) | said | failure, headers=_NO_STORE)


async def _cancel(request: Request, caller: Caller) -> Response:
    tasks = caller.view.tasks()
    await tasks.cancel(request.params["id"])
    return json_response(_summary(await tasks.record(request.params["id"], "cancel")))


async def _audit(request: Request, caller: Caller) -> Response:
    asked = request.query_as(_Acts)
    query = AuditQuery(
        account=asked.account,
        agent=asked.agent and ids.whole(asked.agent),
        subject=asked.task,
        action=asked.action,
        only_refused=asked.refused,
        before=asked.page,
        limit=asked.limit,
    )
    acts = await caller.view.audit_trail(query)
    token = acts[-1].id if len(acts) == asked.limit else ""
    return json_response({"entries": list(map(act_as_object, acts)), "next": token}, headers=_NO_STORE)


def _summary(record: Record) -> dict[str, Any]:
    return {
        "id": record.id,
        "owner": record.owner,
        "agent": ids.short(record.agent),
        "contextId": record.context_id,
        "parent": record.parent,
        "state": record.state,
        "updated": write_time(as_time(record.updated)),
    }


ROUTES: list[Route[Handler]] = [
    Route("/api/tasks", _list),
    Route("/api/tasks/{id}", _one, ("GET", "DELETE")),
    Route("/api/tasks/{id}/cancel", _cancel, ("POST",)),
    Route("/api/audit", _audit),
]
