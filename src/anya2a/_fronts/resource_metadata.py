"""Where to sign in: OAuth protected resource metadata (RFC 9728), and the 401's header that leads to it."""

from collections.abc import Sequence
from urllib.parse import quote, unquote, urlsplit

from starlette.responses import Response

from anya2a._fronts.site import OpenHandler
from anya2a._http.request import Request
from anya2a._http.responses import json_response
from anya2a._http.routes import Route
from anya2a._model.errors import Declined

_WELL_KNOWN = "/.well-known/oauth-protected-resource"
_MCP = "/mcp"


class ResourceMetadata:
    def __init__(self, issuers: Sequence[str], scopes: Sequence[str]) -> None:
        self._issuers, self._scopes = issuers, scopes
        self.routes: list[Route[OpenHandler]] = [
            Route(_WELL_KNOWN, self._serve),
            Route(_WELL_KNOWN + "/{resource:path}", self._serve),
        ]

    def challenge(self, request: Request) -> str:
        """The address is below the gateway's own, since under a mount or a proxy's path it may be given no other."""
        if not self._issuers:
            return "Bearer"
        url = quote(request.base_url + _WELL_KNOWN + (_MCP if request.path == _MCP else ""), safe=":/[]%")
        scope = f', scope="{" ".join(self._scopes)}"' if self._scopes else ""
        return f'Bearer resource_metadata="{url}"{scope}'

    async def _serve(self, request: Request) -> Response:
        root = unquote(urlsplit(request.base_url).path)
        # Section 3.1 puts a resource's whole path after the well-known one, and a proxy may pass that on.
        resource = {root: "", root + _MCP: _MCP, "": "", _MCP: _MCP}.get(request.path.removeprefix(_WELL_KNOWN))
        if resource is None or not self._issuers:
            raise Declined("missing", "There is no sign-in for this address.")
        return json_response(
            {
                "resource": request.base_url + resource,
                "authorization_servers": self._issuers,
                "bearer_methods_supported": ["header"],
                **({"scopes_supported": self._scopes} if self._scopes else {}),
            }
        )
