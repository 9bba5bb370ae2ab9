"""What `agents.json` may say. Keys are camelCase in the file."""

import re
from ipaddress import ip_network
from typing import Annotated, Any
from urllib.parse import urlsplit

from msgspec import Meta

from anya2a._config.auth import AnyScheme, TlsFiles
from anya2a._config.section import Seconds, Section, Text
from anya2a._model import ids
from anya2a._model.limits import MAX_REPLY, MIB

_DURATION = re.compile(r"([0-9]+(?:\.[0-9]+)?) *([a-z]*)")
_UNITS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400, "weeks": 604800}


class Provider(Section, frozen=True, kw_only=True, tag_field="type"):
    name: str
    deadline: Seconds | None = None
    max_reply: Annotated[int, Meta(gt=0)] = MAX_REPLY

    def __post_init__(self) -> None:
        if not ids.is_id_part(self.name):
            raise ValueError(f"the name {self.name!r} must be 1 to 128 letters, digits, '_', '.' or '-'")


class RetryPolicy(Section, frozen=True, kw_only=True):
    """What is left out keeps the client's default."""

    count: Annotated[int, Meta(ge=0, le=1000)] | None = None
    first_delay: Annotated[float, Meta(ge=0, le=3600)] | None = None
    longest_delay: Annotated[float, Meta(ge=0, le=3600)] | None = None
    jitter: Annotated[float, Meta(ge=0, le=1)] | None = None
    resend: bool | None = None


class SkillFilter(Section, frozen=True, kw_only=True):
    allow: list[str] = []
    block: list[str] = []


class _RemoteProvider(Provider, frozen=True, kw_only=True):
    auth: AnyScheme | None = None
    headers: dict[str, str] = {}
    tls: TlsFiles | None = None
    card: str | dict[str, Any] | None = None
    endpoint: str | None = None
    dialect: str | None = None
    timeout: Seconds | None = None
    retry: RetryPolicy = RetryPolicy()
    allow_http: bool = False
    skills: SkillFilter = SkillFilter()


class A2AProvider(_RemoteProvider, frozen=True, kw_only=True, tag="a2a"):
    base_url: Text


class AgentCoreProvider(_RemoteProvider, frozen=True, kw_only=True, tag="agentcore"):
    arn: Text
    qualifier: str | None = None
    base_url: str | None = None


class FoundryProvider(_RemoteProvider, frozen=True, kw_only=True, tag="foundry"):
    base_url: Text
    agent: str | None = None


class VertexProvider(_RemoteProvider, frozen=True, kw_only=True, tag="vertex"):
    resource: Text
    base_url: str | None = None


class ElasticProvider(_RemoteProvider, frozen=True, kw_only=True, tag="elastic"):
    base_url: Text
    space: str | None = None
    agent: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.agent is not None and not ids.is_id_part(self.agent):
            raise ValueError("agent must be the id of one of Kibana's agents")


class PythonProvider(Provider, frozen=True, kw_only=True, tag="python"):
    target: Text
    description: str | None = None


class CommandProvider(Provider, frozen=True, kw_only=True, tag="command"):
    command: Annotated[list[str], Meta(min_length=1)]
    cwd: str = "."
    env: dict[str, str] = {}
    description: str | None = None


AnyRemote = A2AProvider | AgentCoreProvider | FoundryProvider | VertexProvider | ElasticProvider
AnyProvider = AnyRemote | PythonProvider | CommandProvider


class Server(Section, frozen=True, kw_only=True):
    default: str | None = None
    public_url: str | None = None
    allowed_hosts: list[str] = []
    allowed_origins: list[str] = []
    trusted_proxies: list[str] = []
    #: Idle connections are commonly cut at 30 or 60 seconds.
    heartbeat: Seconds = 10
    retention: Seconds | str | None = None

    def __post_init__(self) -> None:
        for key, urls in (("publicUrl", [self.public_url]), ("allowedOrigins", self.allowed_origins)):
            for url in filter(None, urls):
                parts = urlsplit(url)
                if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.username:
                    raise ValueError(f"{key} takes URLs like https://agents.example.com, with no query or user")
        for proxy in self.trusted_proxies:
            try:
                ip_network(proxy, strict=False)
            except ValueError:
                raise ValueError(f"trustedProxies takes addresses or ranges like 10.0.0.0/8, not {proxy!r}") from None
        self.retention_seconds()

    def retention_seconds(self) -> float | None:
        if not isinstance(self.retention, str):
            return self.retention
        match = _DURATION.fullmatch(self.retention.strip().lower())
        unit = next((seconds for name, seconds in _UNITS.items() if match and name.startswith(match[2])), None)
        if not match or not unit or not 0 < float(match[1]) * unit <= 1e9:
            raise ValueError('retention takes seconds, or a time like "90m", "12h" or "30d"')
        return float(match[1]) * unit


class McpSettings(Section, frozen=True, kw_only=True):
    skills: bool = False
    #: OpenCode and Claude Desktop give up on a call after 60 seconds.
    wait: Seconds = 45
    max_message: Annotated[int, Meta(gt=0)] = MIB
    #: Codex shows a model about 12 kB of a result.
    page_size: Annotated[int, Meta(ge=100)] = 10_000


class Document(Section, frozen=True, kw_only=True):
    providers: list[AnyProvider] = []
    server: Server = Server()
    mcp: McpSettings = McpSettings()

    def __post_init__(self) -> None:
        seen: set[str] = set()
        for provider in self.providers:
            if provider.name in seen:
                raise ValueError(f"two providers are named {provider.name!r}")
            seen.add(provider.name)
