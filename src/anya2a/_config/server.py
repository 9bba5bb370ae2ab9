"""The `server` section of the config."""

import re
from contextlib import suppress
from ipaddress import ip_network
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta

from anya2a._config.section import Seconds, Section, Text
from anya2a._model.hosts import is_protected
from anya2a._model.limits import MAX_DEPTH, MAX_REQUEST

_DURATION = re.compile(r"([0-9]+(?:\.[0-9]+)?) *([a-z]*)")
_UNITS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400, "weeks": 604800}

Count = Annotated[int, Meta(gt=0, le=2**31)]
_Wait = Annotated[float, Meta(ge=0, le=86_400)]


def seconds_of(duration: str, what: str) -> float:
    match = _DURATION.fullmatch(duration.strip().lower())
    unit = next((seconds for name, seconds in _UNITS.items() if match and name.startswith(match[2])), None)
    if not match or not unit or not 0 < float(match[1]) * unit <= 1e9:
        raise ValueError(f'{what} takes seconds, or a time like "90m", "12h" or "30d"')
    return float(match[1]) * unit


class Jwt(Section, frozen=True, kw_only=True):
    audience: Text
    issuer: str | None = None
    secret_env_var: str | None = None
    jwks_url: str | None = None
    #: Supabase's anonymous sign-ins, which anyone can make.
    allow_anonymous: bool = False

    def __post_init__(self) -> None:
        if not (self.secret_env_var or self.jwks_url or self.issuer):
            raise ValueError("give issuer, jwksUrl or secretEnvVar, so that tokens can be checked")
        source = self.jwks_url or (None if self.secret_env_var else self.issuer)
        if source and not is_protected(source):
            raise ValueError("keys are fetched only from an https:// URL, or from this machine")


class Auth(Section, frozen=True, kw_only=True):
    api_keys: bool = False
    jwt: Jwt | None = None

    @property
    def on(self) -> bool:
        return self.api_keys or self.jwt is not None


class Limits(Section, frozen=True, kw_only=True):
    body: Count = MAX_REQUEST
    nesting: Annotated[int, Meta(ge=8, le=MAX_DEPTH)] = MAX_DEPTH
    client_timeout: Seconds = 30
    personas: Count = 1000
    # For each caller. Without auth every caller is the same one, so these then apply only if they are set.
    requests_per_second: Annotated[float, Meta(gt=0, le=1e9)] | None = None
    streams: Count | None = None
    tasks: Count | None = None


class Signing(Section, frozen=True, kw_only=True):
    #: The file of the private key.
    key: Text
    key_id: Text | None = None


class Server(Section, frozen=True, kw_only=True):
    default: str | None = None
    public_url: str | None = None
    grpc_port: Annotated[int, Meta(ge=0, le=65535)] | None = None
    allowed_hosts: list[str] = []
    allowed_origins: list[str] = []
    trusted_proxies: list[str] = []
    #: Host names, addresses and ranges that webhooks may reach although they are private.
    webhook_hosts: list[Text] = []
    #: Idle connections are commonly cut at 30 or 60 seconds.
    heartbeat: Seconds = 10
    #: Seconds for which a gateway that was told to stop is unready but serves on, so that its balancer can notice.
    drain_delay: _Wait = 0
    #: Seconds that turns then get to finish. Docker kills after 10.
    drain: _Wait = 5
    retention: Seconds | str | None = None
    #: What a commit must survive: the end of a process, or also a power cut.
    durability: Literal["process", "power"] = "process"
    signing: Signing | None = None
    auth: Auth = Auth()
    limits: Limits = Limits()

    def __post_init__(self) -> None:
        for key, urls in (("publicUrl", [self.public_url]), ("allowedOrigins", self.allowed_origins)):
            for url in filter(None, urls):
                parts = urlsplit(url)
                if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.username:
                    raise ValueError(f"{key} takes URLs like https://agents.example.com, with no query or user")
        for proxy in self.trusted_proxies:
            if not _is_network(proxy):
                raise ValueError(f"trustedProxies takes addresses or ranges like 10.0.0.0/8, not {proxy!r}")
        for host in self.webhook_hosts:
            if not (_is_network(host) or re.fullmatch(r"[\w.-]+", host)):
                raise ValueError(f"webhookHosts takes host names, addresses or ranges, with no port, not {host!r}")
        self.retention_seconds()

    def retention_seconds(self) -> float | None:
        return seconds_of(self.retention, "retention") if isinstance(self.retention, str) else self.retention


def _is_network(text: str) -> bool:
    with suppress(ValueError):
        return bool(ip_network(text, strict=False))
    return False
