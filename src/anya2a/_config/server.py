"""The `server` section of the config."""

import re
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import Annotated, ClassVar, Literal
from urllib.parse import urlsplit

from msgspec import Meta

from anya2a._model.access import GROUP
from anya2a._model.hosts import host_name, is_protected, is_valid_url
from anya2a._model.ids import is_owner
from anya2a._model.limits import MAX_DEPTH, MAX_REQUEST
from anya2a._model.settings import Seconds, Section, Text, check_accounts_and_groups

_DURATION = re.compile(r"([0-9]+(?:\.[0-9]+)?) *([a-z]*)")
_UNITS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400, "weeks": 604800}

#: What `anya2a serve` takes as flags, and a config does not, by the keys that people try.
SERVE_FLAGS = {
    **{name: f"--{name}" for name in ("port", "host", "workers", "insecure", "db")},
    "bind": "--host",
    "database": "--db",
    "jsonlogs": "--json-logs",
}

Count = Annotated[int, Meta(gt=0, le=2**31)]
_Wait = Annotated[float, Meta(ge=0, le=86_400)]


def seconds_of(duration: str, what: str, *, needs_unit: bool = False) -> float:
    match = _DURATION.fullmatch(duration.strip().lower())
    unit = next((seconds for name, seconds in _UNITS.items() if match and name.startswith(match[2])), None)
    if not match or not unit or (needs_unit and not match[2]) or not 0 < float(match[1]) * unit <= 1e9:
        takes = "a time with its unit," if needs_unit else "seconds, or a time"
        raise ValueError(f'{what} takes {takes} like "90m", "12h" or "30d"')
    return float(match[1]) * unit


class Jwt(Section, frozen=True, kw_only=True):
    audience: Text | Annotated[list[Text], Meta(min_length=1)] | None = None
    issuer: str | None = None
    #: Other spellings of `issuer`. Google has two.
    issuer_aliases: list[Text] = []
    #: Cognito's access tokens name one of these in `client_id`, and usually have no `aud`.
    client_ids: list[Text] = []
    secret_env_var: str | None = None
    jwks_url: str | None = None
    #: Supabase's anonymous sign-ins, which anyone can make.
    allow_anonymous: bool = False
    groups_claim: Text | None = None
    #: What goes before the names of its accounts and groups.
    prefix: str | None = None
    #: What an MCP client is told to ask for.
    scopes: list[Annotated[str, Meta(pattern=r"^[!#-\[\]-~]+\Z")]] = []

    def __post_init__(self) -> None:
        if not (self.secret_env_var or self.jwks_url or self.issuer):
            raise ValueError("give issuer, jwksUrl or secretEnvVar, so that tokens can be checked")
        if not (self.audience or self.client_ids):
            raise ValueError("give audience or, for Cognito's access tokens, clientIds")
        if (self.issuer_aliases or self.client_ids) and not self.issuer:
            raise ValueError("issuerAliases and clientIds need issuer")
        if self.prefix and (not is_owner(self.prefix) or self.prefix.startswith(GROUP)):
            raise ValueError('prefix takes the start of a name, such as "partner:"')
        source = self.jwks_url or (None if self.secret_env_var else self.issuer)
        if source and not is_protected(source):
            raise ValueError("keys are fetched only from an https:// URL, or from this machine")

    def audiences(self) -> list[str]:
        return [self.audience] if isinstance(self.audience, str) else self.audience or []

    def spellings(self) -> list[str]:
        return [self.issuer, *self.issuer_aliases] if self.issuer is not None else []


class Auth(Section, frozen=True, kw_only=True):
    if_empty: ClassVar[str | None] = (
        'it is empty, so no caller would be checked. Give it "apiKeys": true or "jwt", or remove it'
    )

    api_keys: bool = False
    jwt: Jwt | Annotated[list[Jwt], Meta(min_length=1)] | None = None
    #: Accounts and groups that may see and cancel every task, and read the audit trail.
    operators: list[str] = []
    #: How long the audit trail is kept.
    audit_retention: Seconds | str | None = None

    def __post_init__(self) -> None:
        check_accounts_and_groups("operators", self.operators)
        if (self.operators or self.audit_seconds()) and not self.on:
            raise ValueError('no caller would be checked. Give it "apiKeys": true or "jwt"')
        named = [name for each in self.issuers() for name in each.spellings() or [""]]
        if len(set(named)) < len(named):
            raise ValueError("a token's iss chooses its entry in jwt, so each entry needs an issuer of its own")
        if any(each.prefix is None and not each.issuer for each in self.issuers()[1:]):
            raise ValueError("each entry of jwt after the first needs issuer or prefix, to name its accounts by")

    def issuers(self) -> list[Jwt]:
        return [self.jwt] if isinstance(self.jwt, Jwt) else self.jwt or []

    def prefixes(self) -> list[str]:
        """That of each issuer. Unless told otherwise, only the first has plain names."""
        return [
            each.prefix if each.prefix is not None else f"{each.issuer}#" if position else ""
            for position, each in enumerate(self.issuers())
        ]

    def audit_seconds(self) -> float | None:
        kept = self.audit_retention
        return seconds_of(kept, "auditRetention") if isinstance(kept, str) else kept

    @property
    def on(self) -> bool:
        return self.api_keys or self.jwt is not None


class CallerLimits(Section, frozen=True, kw_only=True):
    requests_per_second: Annotated[float, Meta(gt=0, le=1e9)] | None = None
    streams: Count | None = None
    tasks: Count | None = None


class Limits(CallerLimits, frozen=True, kw_only=True):
    """Those of `CallerLimits` are each account's. Without auth there is only one, so they then apply only if set."""

    body: Count = MAX_REQUEST
    nesting: Annotated[int, Meta(ge=8, le=MAX_DEPTH)] = MAX_DEPTH
    client_timeout: Seconds = 30
    personas: Count = 1000
    #: An account's own, in place of the above.
    accounts: dict[str, CallerLimits] = {}
    #: What a group's members may use between them.
    groups: dict[str, CallerLimits] = {}

    def __post_init__(self) -> None:
        if marked := [name for name in (*self.accounts, *self.groups) if name.startswith(GROUP)]:
            raise ValueError(f'put {marked[0]!r} under groups, as "{marked[0].removeprefix(GROUP)}"')


class Signing(Section, frozen=True, kw_only=True):
    #: The file of the private key.
    key: Text
    key_id: Text | None = None


class Tls(Section, frozen=True, kw_only=True):
    #: The files of the certificate, with its chain, and of the private key.
    cert: Text
    key: Text


class Server(Section, frozen=True, kw_only=True):
    flags: ClassVar[dict[str, str]] = SERVE_FLAGS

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
    durability: Literal["process", "power"] = "power"
    signing: Signing | None = None
    tls: Tls | None = None
    auth: Auth = Auth()
    limits: Limits = Limits()

    def __post_init__(self) -> None:
        if self.public_url and not _is_address(self.public_url):
            raise ValueError("publicUrl takes URLs like https://agents.example.com, with no query or user")
        for origin in self.allowed_origins:
            if not _is_address(origin) or urlsplit(origin).path.strip("/") or not _is_host(urlsplit(origin).netloc):
                raise ValueError(
                    "allowedOrigins takes URLs like https://app.example.com, with no path, query, user or wildcard"
                )
        for host in self.allowed_hosts:
            if not _is_host(host):
                raise ValueError(
                    "allowedHosts takes ASCII host names or addresses like agents.example.com, with no scheme, path or"
                    " wildcard"
                )
        for proxy in self.trusted_proxies:
            if not _is_network(proxy):
                raise ValueError(f"trustedProxies takes addresses or ranges like 10.0.0.0/8, not {proxy!r}")
        for host in self.webhook_hosts:
            if not (_is_network(host) or re.fullmatch(r"[\w.-]+", host)):
                raise ValueError(f"webhookHosts takes host names, addresses or ranges, with no port, not {host!r}")
        self.retention_seconds()

    def retention_seconds(self) -> float | None:
        return seconds_of(self.retention, "retention") if isinstance(self.retention, str) else self.retention


def _is_host(text: str) -> bool:
    """Whether a request's `Host` could match it."""
    with suppress(ValueError):
        return bool(ip_address(text))
    return host_name(text) is not None


def _is_address(url: str) -> bool:
    return is_valid_url(url) and not ((parts := urlsplit(url)).query or parts.fragment or parts.username)


def _is_network(text: str) -> bool:
    with suppress(ValueError):
        return bool(ip_network(text, strict=False))
    return False
