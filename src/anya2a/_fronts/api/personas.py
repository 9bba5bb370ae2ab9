"""`/api/personas`: an owner makes, lists, changes and deletes its own."""

from typing import Any

from starlette.responses import Response

from anya2a._fronts.a2a.cards import agent_base
from anya2a._fronts.site import Caller, Handler
from anya2a._http.request import Request
from anya2a._http.responses import json_response
from anya2a._http.routes import Route
from anya2a._hub.agents.personas import agent_id_of, as_fields
from anya2a._model.stored import StoredPersona


async def _every(request: Request, caller: Caller) -> Response:
    personas = caller.view.personas(caller.site.models)
    if request.method == "POST":
        made = await personas.create(await request.json(), caller.site.max_personas)
        return json_response(_shown(made, request), 201)
    listed = [_shown(each, request) for each in await personas.all()]
    return json_response({"personas": listed, "models": caller.site.models})


async def _one(request: Request, caller: Caller) -> Response:
    personas = caller.view.personas(caller.site.models)
    stored = await personas.get(request.params["id"])
    if request.method == "DELETE":
        await personas.delete(stored)
        return Response(None, 204)
    if request.method in ("PUT", "PATCH"):
        stored = await personas.change(stored, await request.json(), whole=request.method == "PUT")
    return json_response(_shown(stored, request))


def _shown(stored: StoredPersona, request: Request) -> dict[str, Any]:
    return {**as_fields(stored), "url": agent_base(request.base_url, agent_id_of(stored))}


ROUTES: list[Route[Handler]] = [
    Route("/api/personas", _every, ("GET", "POST")),
    Route("/api/personas/{id}", _one, ("GET", "PUT", "PATCH", "DELETE")),
]
