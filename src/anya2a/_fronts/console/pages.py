"""The console's files. They are the same for everyone, so they need no account."""

from functools import cache
from pathlib import Path

from starlette.responses import Response

from anya2a._fronts.site import OpenHandler
from anya2a._http.request import Request
from anya2a._http.responses import etag_of, unless_unchanged
from anya2a._http.routes import Route
from anya2a._model.errors import Declined

_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_HEADERS = {
    # Images and sounds come only as bytes in a reply, and no string is ever parsed as HTML.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; media-src data:;"
        " base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script';"
        " trusted-types 'none'"
    ),
    "Cache-Control": "no-cache",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",  # Or a link in a reply would look its host up unasked.
}


@cache
def _files() -> dict[str, bytes]:
    folder = Path(__file__).parent / "static"
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.name.rpartition(".")[2] in _MEDIA_TYPES}


async def _page(request: Request) -> Response:
    # Only relative addresses hold behind any prefix, and they depend on the closing slashes that the browser sent.
    path = request.scope.get("raw_path") or b""
    root = b"../" * (len(path) - len(path.rstrip(b"/")))
    return _response(request, "index.html", _files()["index.html"].replace(b"{root}", root))


async def _file(request: Request) -> Response:
    name = request.params["name"]
    if name not in _files() or name == "index.html":
        raise Declined("missing", "The console has no such file.")
    return _response(request, name, _files()[name])


def _response(request: Request, name: str, body: bytes) -> Response:
    media_type = _MEDIA_TYPES[name.rpartition(".")[2]]
    return unless_unchanged(request.headers, body, media_type, {**_HEADERS, "ETag": etag_of(body)})


ROUTES: list[Route[OpenHandler]] = [Route("/console", _page), Route("/console/static/{name}", _file)]
