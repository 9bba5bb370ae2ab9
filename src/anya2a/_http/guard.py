"""Which requests reach the gateway, and what address they reached it at.

A web page must not be able to drive a local agent. `Host` stops a page that points its own name at this machine,
and `Origin` stops one that posts here directly.
"""

import re
from collections.abc import Awaitable, Sequence
from functools import lru_cache
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit

from starlette.types import ASGIApp, Receive, Scope, Send

from anya2a._http.responses import problem
from anya2a._model.hosts import is_loopback

#: Probes come from load balancers, which call a server by its address.
_HEALTH_PATHS = ("/healthz", "/readyz")
_HOST = re.compile(r"(\[[0-9a-f:.]+\]|[a-z0-9_.-]+)(?::[0-9]{1,5})?")
_SLASHES = re.compile(r"//+")


def _origin(url: str) -> str:
    parts = urlsplit(url.lower())
    return f"{parts.scheme}://{parts.netloc}".removesuffix(":443" if parts.scheme == "https" else ":80")


@lru_cache(maxsize=64)
def _host_name(host: str) -> str | None:
    match = _HOST.fullmatch(host.lower())
    return match[1].strip("[]").rstrip(".") if match else None


@lru_cache(maxsize=64)
def _header_name(name: bytes) -> str:
    return name.decode("latin-1")  # Open streams then share one copy.


class Guard:
    """Adds `headers_by_name`, the caller's `address` and `base_url`, which has no closing slash, to the scope."""

    def __init__(
        self,
        app: ASGIApp,
        *,
        public_url: str | None,
        allowed_hosts: Sequence[str],
        allowed_origins: Sequence[str],
        trusted_proxies: Sequence[str],
    ) -> None:
        self._app = app
        self._public_url = public_url.rstrip("/") if public_url else None
        hosts = [*allowed_hosts, *([urlsplit(public_url).netloc] if public_url else [])]
        self._hosts = {_host_name(host) or host.lower() for host in hosts}
        self._origins = {_origin(url) for url in (*allowed_origins, *([public_url] if public_url else []))}
        self._proxies = [ip_network(proxy, strict=False) for proxy in trusted_proxies]

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        headers = {_header_name(name): value.decode("latin-1") for name, value in scope["headers"]}
        root, path = scope.get("root_path", ""), scope["path"]
        path = _SLASHES.sub("/", path.removeprefix(root)).rstrip("/") or "/"
        scheme, host = scope["scheme"], headers.get("host", "")
        peer = (scope.get("client") or ("",))[0]
        if self._proxies and self._is_proxy(peer):
            # The last value is the one that the trusted proxy added.
            host = headers.get("x-forwarded-host", host).rpartition(",")[2].strip()
            peer = headers.get("x-forwarded-for", peer).rpartition(",")[2].strip()
            proto = headers.get("x-forwarded-proto", "").rpartition(",")[2].strip().lower()
            scheme = proto if proto in ("http", "https") else scheme
        address = f"{scheme}://{host}"
        if path not in _HEALTH_PATHS and (refusal := self._refusal(host, address, headers.get("origin"))):
            return problem(403, refusal)(scope, receive, send)
        scope.update(
            path=root + path, headers_by_name=headers, address=peer, base_url=self._public_url or address + root
        )
        return self._app(scope, receive, send)

    def _is_proxy(self, peer: str) -> bool:
        try:
            return any(ip_address(peer) in network for network in self._proxies)
        except ValueError:
            return False

    def _refusal(self, host: str, address: str, origin: str | None) -> str | None:
        name = _host_name(host)
        if name is None or not (name == "127.0.0.1" or name in self._hosts or is_loopback(name)):
            return "This Host is not allowed. Add it to server.allowedHosts, or set server.publicUrl."
        if origin is not None and origin.lower() not in self._origins and origin.lower() != _origin(address):
            return "This Origin is not allowed. Add it to server.allowedOrigins."
        return None
