"""Which requests reach the gateway, and what address they reached it at.

A web page must not be able to drive a local agent. `Host` stops a page that points its own name at this machine,
and `Origin` stops one that posts here directly.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit

from starlette.types import Receive, Scope

from anya2a._http.request import Request
from anya2a._model.errors import Declined
from anya2a._model.hosts import host_name, is_loopback

#: Probes come from load balancers, which call a server by its address.
_HEALTH_PATHS = ("/healthz", "/readyz")
_SLASHES = re.compile(r"//+")
_host_name = lru_cache(maxsize=64)(host_name)


def _origin(url: str) -> str:
    parts = urlsplit(url.lower())
    return f"{parts.scheme}://{parts.netloc}".removesuffix(":443" if parts.scheme == "https" else ":80")


@lru_cache(maxsize=64)
def _header_name(name: bytes) -> str:
    return name.decode("latin-1")  # Open streams then share one copy.


class Guard:
    def __init__(
        self,
        *,
        public_url: str | None,
        allowed_hosts: Sequence[str],
        allowed_origins: Sequence[str],
        trusted_proxies: Sequence[str],
        max_body: int,
        max_depth: int,
    ) -> None:
        self._public_url = public_url.rstrip("/") if public_url else None
        hosts = [*allowed_hosts, *([urlsplit(public_url).netloc] if public_url else [])]
        self._hosts = {_host_name(host) or host.lower() for host in hosts}
        #: Those of other sites, as browsers write them.
        self.origins = [_origin(url) for url in allowed_origins]
        self._origins = {*self.origins, *([_origin(public_url)] if public_url else [])}
        self._proxies = [ip_network(proxy, strict=False) for proxy in trusted_proxies]
        self._max_body, self._max_depth = max_body, max_depth

    def admit(self, scope: Scope, receive: Receive) -> Request:
        headers = {_header_name(name): value.decode("latin-1") for name, value in scope["headers"]}
        root = scope.get("root_path", "")
        path = _SLASHES.sub("/", scope["path"].removeprefix(root)).rstrip("/") or "/"
        scheme, host = scope["scheme"], headers.get("host", "")
        peer = (scope.get("client") or ("",))[0]
        if self._proxies and self._is_proxy(peer):
            # The last value is the one that the trusted proxy added.
            host = headers.get("x-forwarded-host", host).rpartition(",")[2].strip()
            peer = headers.get("x-forwarded-for", peer).rpartition(",")[2].strip()
            proto = headers.get("x-forwarded-proto", "").rpartition(",")[2].strip().lower()
            scheme = proto if proto in ("http", "https") else scheme
        address = f"{scheme}://{host}"
        if path not in _HEALTH_PATHS:
            self._check(host, address, headers.get("origin"))
        return Request(
            scope=scope,
            receive=receive,
            method=scope["method"],
            path=path,
            headers=headers,
            address=peer,
            base_url=self._public_url or address + root,
            max_body=self._max_body,
            max_depth=self._max_depth,
        )

    def _is_proxy(self, peer: str) -> bool:
        try:
            return any(ip_address(peer) in network for network in self._proxies)
        except ValueError:
            return False

    def _check(self, host: str, address: str, origin: str | None) -> None:
        name = _host_name(host)
        if name is None or not (name == "127.0.0.1" or name in self._hosts or is_loopback(name)):
            raise Declined(
                "forbidden", "This Host is not allowed. Add it to server.allowedHosts, or set server.publicUrl."
            )
        if origin is not None and origin.lower() not in self._origins and origin.lower() != _origin(address):
            raise Declined("forbidden", "This Origin is not allowed. Add it to server.allowedOrigins.")
