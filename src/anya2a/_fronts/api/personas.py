"""`/api/personas`: an owner makes, lists, changes and deletes its own."""

from typing import Any

from starlette.responses import Response

from anya2a._fronts.a2a.cards import agent_base
from anya2a._fronts.site import Caller, Handler, Site
from anya2a._http.request import Request
from anya2a._http.responses import json_response
from anya2a._http.routes import Route
from anya2a._hub.agents.personas import agent_id_of, as_fields
from anya2a._model.stored import StoredPersona


def persona_routes(site: Site) -> list[Route[Handler]]:
    async def every(request: Request, caller: Caller) -> Response:
        personas = caller.view.personas(site.models)
        if request.method == "POST":
            return json_response(_shown(await personas.create(await request.json(), site.max_personas), request), 201)
        listed = [_shown(each, request) for each in await personas.all()]
        return json_response({"personas": listed, "models": site.models})

    async def one(request: Request, caller: Caller) -> Response:
        personas = caller.view.personas(site.models)
        stored = await personas.get(request.params["id"])
        if request.method == "DELETE":
            await personas.delete(stored)
            return Response(None, 204)
        if request.method in ("PUT", "PATCH"):
            stored = await personas.change(stored, await request.json(), whole=request.method == "PUT")
        return json_response(_shown(stored, request))

    return [
        Route("/api/personas", every, ("GET", "POST")),
        Route("/api/personas/{id}", one, ("GET", "PUT", "PATCH", "DELETE")),
    ]


def _shown(stored: StoredPersona, request: Request) -> dict[str, Any]:
    return {**as_fields(stored), "url": agent_base(request.base_url, agent_id_of(stored))}
