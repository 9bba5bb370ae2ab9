"""What sort of address a string is."""

import re
from ipaddress import ip_address
from urllib.parse import urlsplit

#: Addresses that a server listens on, and that no one can call.
WILDCARD_HOSTS = frozenset({"0.0.0.0", "::"})  # noqa: S104
_HOST = re.compile(r"(\[[0-9a-f]*:[0-9a-f:.]+\]|[a-z0-9_.-]+)(?::[0-9]{1,5})?")


def is_url(text: str) -> bool:
    return text.strip().lower().startswith(("http://", "https://"))


def is_valid_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return url.isprintable() and parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def host_name(host: str) -> str | None:
    """The name or address in a `Host` header. None if that is malformed."""
    match = _HOST.fullmatch(host.lower())
    return match[1].strip("[]").rstrip(".") if match else None


def is_loopback(host: str) -> bool:
    host = host.lower().rstrip(".")
    if host == "localhost" or host.endswith(".localhost"):
        return True
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def is_protected(url: str) -> bool:
    """Whether others on the network can neither read nor alter what is exchanged with a URL."""
    parts = urlsplit(url)
    return parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname or ""))


def bracketed(host: str) -> str:
    """The host as it is written before a port."""
    return f"[{host}]" if host.count(":") > 1 and "[" not in host else host


def without_secrets(url: str) -> str:
    """The URL less its user and its query, either of which may hold one."""
    return re.sub(r"//[^/]*@", "//", url.partition("?")[0])
