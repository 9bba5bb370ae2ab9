"""The address that a user gave, and the ones that a card names."""

import re
from ipaddress import ip_address
from urllib.parse import urlsplit

from yarl import URL

from anya2a._model.errors import UsageError
from anya2a._model.hosts import WILDCARD_HOSTS, is_loopback
from anya2a._wire.bindings.grpc import GRPC

_ESCAPED = re.compile(r"(?=.*%)(?:[A-Za-z0-9/._~:@=-]|%[0-9A-Fa-f]{2})+")


def agent_url(text: str, allow_http: bool) -> URL:
    url = _parse(text.strip())
    if url is None:
        raise UsageError("An agent's address must be a URL that starts with https:// or http://.")
    require_https(url, allow_http)
    # Parsing undoes escapes such as %3A, which some platforms route and sign by.
    path = urlsplit(text.strip()).path
    return url.with_path(path, encoded=True, keep_query=True) if _ESCAPED.fullmatch(path) else url.with_fragment(None)


def require_https(url: URL, allow_http: bool) -> None:
    if url.scheme != "https" and not allow_http and not is_loopback(url.host or ""):
        raise UsageError(
            f"{shown(url)} is not on this machine, so it needs https. To send in the clear anyway, use"
            ' --allow-http, "allowHttp": true in the config, or allow_http=True.',
            unsent=True,
        )


def origin(url: URL) -> tuple[str, str | None, int | None]:
    return url.scheme, url.host, url.port


def with_suffix(url: URL, suffix: str) -> URL:
    """The URL with an escaped suffix on its path."""
    return url.with_path(url.raw_path.rstrip("/") + suffix, encoded=True, keep_query=True)


def bare(url: URL) -> URL:
    """Without the parts that can hold a secret."""
    return url.with_user(None).with_query(None)


def shown(url: URL) -> str:
    """The URL for messages and logs."""
    return str(bare(url))


def endpoints(stated: str, base: URL, source: URL) -> list[URL]:
    """Where to call an interface, best guess first, given that its card came from `source`.

    Cards often name the address that their server listens on, which means nothing to anyone else.
    """
    if stated.startswith("/"):
        return [_parse(f"{source.origin()}/{stated.lstrip('/')}") or base]
    if "://" not in stated:
        if not any(mark in stated for mark in ":."):
            return [base]
        stated = f"{source.scheme}://{stated}"
    url = _parse(stated)
    if url is None:  # Such as a template whose port was never filled in.
        return [base]
    host = url.host or ""
    moved = source.origin().with_path(url.raw_path, encoded=True).with_query(url.query)
    if host in WILDCARD_HOSTS or (is_loopback(host) and not is_loopback(source.host or "")):
        # Behind a proxy that adds a path, the agent's own root is the address that we were given.
        return list(dict.fromkeys([base, moved] if url.path == "/" else [moved, base]))
    inner_name = _is_internal(host) and not _is_internal(source.host or "")
    if inner_name or (is_loopback(host) and origin(url) != origin(source)):
        # A container's inner name or port, unless the card really is served apart from its agent.
        return list(dict.fromkeys([base if url.path == "/" else moved, url]))
    if host == source.host and (url.scheme, source.scheme) == ("http", "https"):
        return [moved]  # The server sits behind a TLS proxy and does not know it.
    return [url]


def grpc_endpoints(stated: str, source: URL) -> list[URL]:
    """The same for gRPC, whose port is its own, so that only the host can be corrected."""
    url = stated_url(stated, GRPC, source)
    if url is None:
        return []
    host, theirs = url.host or "", source.host or ""
    inner = (is_loopback(host) and not is_loopback(theirs)) or (_is_internal(host) and not _is_internal(theirs))
    return [url.with_host(theirs) if inner or host in WILDCARD_HOSTS else url]


def stated_url(stated: str, binding: str, source: URL) -> URL | None:
    """The address that a card gives, with nothing corrected. A bare `host:port` has TLS if its card had."""
    if binding != GRPC:
        return _parse(stated)
    scheme, _, rest = stated.rpartition("://")
    scheme = {"grpc": "http", "grpcs": "https", "dns": source.scheme, "": source.scheme}.get(scheme.lower(), scheme)
    url = _parse(f"{scheme}://{rest.lstrip('/')}")
    return url.origin() if url and not rest.startswith("unix:") else None


def _is_internal(host: str) -> bool:
    """Whether a host means something only inside its own network."""
    if is_loopback(host):
        return False
    try:
        return ip_address(host).is_private
    except ValueError:
        return "." not in host or host.endswith((".local", ".internal", ".svc"))


def _parse(text: str) -> URL | None:
    try:
        url = URL(text)
        return url if url.scheme in ("http", "https") and url.host and url.port else None
    except ValueError:
        return None
