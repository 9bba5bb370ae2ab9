"""`/api/personas`: an owner makes, lists, changes and deletes its own."""

from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from anya2a._fronts.a2a.cards import agent_base
from anya2a._fronts.site import Site
from anya2a._http.responses import json_response
from anya2a._hub.agents.personas import OwnPersonas, agent_id_of, as_fields
from anya2a._store.personas import Stored


class PersonasFront:
    def __init__(self, site: Site) -> None:
        self._site = site
        self.routes = [
            Route("/api/personas", self._all, methods=["GET", "POST"]),
            Route("/api/personas/{id}", self._one, methods=["GET", "PUT", "PATCH", "DELETE"]),
        ]

    async def _all(self, request: Request) -> Response:
        personas = await self._own(request)
        if request.method == "POST":
            made = await personas.create(await self._site.read_json(request), self._site.max_personas)
            return json_response(_shown(made, request), 201)
        listed = [_shown(each, request) for each in await personas.all()]
        return json_response({"personas": listed, "models": self._site.models})

    async def _one(self, request: Request) -> Response:
        personas = await self._own(request)
        stored = await personas.get(request.path_params["id"])
        if request.method == "DELETE":
            await personas.delete(stored)
            return Response(None, 204)
        if request.method in ("PUT", "PATCH"):
            stored = await personas.change(stored, await self._site.read_json(request), whole=request.method == "PUT")
        return json_response(_shown(stored, request))

    async def _own(self, request: Request) -> OwnPersonas:
        return (await self._site.view(request.scope)).personas(self._site.models)


def _shown(stored: Stored, request: Request) -> dict[str, Any]:
    return {**as_fields(stored), "url": agent_base(request.scope["base_url"], agent_id_of(stored))}
