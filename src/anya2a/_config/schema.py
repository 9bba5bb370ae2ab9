"""What `agents.json` may say. Keys are camelCase in the file."""

from typing import Annotated, Any, ClassVar, Literal
from urllib.parse import urlsplit

from msgspec import Meta, field

from anya2a._config.auth import AnyScheme, TlsFiles
from anya2a._config.section import Seconds, Section, Text
from anya2a._config.server import SERVE_FLAGS, Server
from anya2a._model import ids, persona
from anya2a._model.hosts import is_url
from anya2a._model.limits import MAX_REPLY, MIB


class Provider(Section, frozen=True, kw_only=True, tag_field="type"):
    name: str
    deadline: Seconds | None = None
    max_reply: Annotated[int, Meta(gt=0)] = MAX_REPLY
    owner: Text | None = None
    #: Its card needs no credentials.
    public: bool = False
    #: Every account may use it, although it runs programs on this machine.
    shared: bool = False

    def __post_init__(self) -> None:
        if not ids.is_id_part(self.name):
            raise ValueError(f"the name {self.name!r} must be 1 to 128 letters, digits, '_', '.' or '-'")
        if self.name == persona.PROVIDER:
            raise ValueError(f"the name {self.name!r} is kept for the personas that are made at run time")
        if self.owner and self.shared:
            raise ValueError("an agent that has an owner cannot also be shared")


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
    trusted_keys: Annotated[list[Text], Meta(min_length=1)] | None = None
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


class ModelSettings(Section, frozen=True, kw_only=True):
    base_url: Text
    name: Text
    env_var: str | None = None
    #: Added to each request, as in {"temperature": 0}.
    options: dict[str, Any] = {}
    #: Characters of earlier turns that a persona is shown: about 4,000 tokens of English.
    memory: Annotated[int, Meta(ge=0)] = 16_000
    allow_http: bool = False

    def __post_init__(self) -> None:
        if "${" not in self.base_url and not (is_url(self.base_url) and urlsplit(self.base_url).hostname):
            raise ValueError("write a model's baseUrl as in http://127.0.0.1:8080/v1")


class PersonaProvider(Provider, frozen=True, kw_only=True, tag="persona"):
    #: A model, or the name of one in `models`. The default is the first of those.
    model: ModelSettings | str | None = None
    display_name: persona.Name | None = None
    description: persona.Description = ""
    instructions: persona.Instructions = ""
    skills: persona.Skills = []
    tools: persona.Tools = []


class PythonProvider(Provider, frozen=True, kw_only=True, tag="python"):
    target: Text
    description: str | None = None


class CommandProvider(Provider, frozen=True, kw_only=True, tag="command"):
    command: Annotated[list[str], Meta(min_length=1)]
    cwd: str = "."
    env: dict[str, str] = {}
    description: str | None = None


class _CodingProvider(Provider, frozen=True, kw_only=True):
    cwd: str = "."
    env: dict[str, str] = {}
    description: str | None = None
    permissions: Literal["ask", "read-only", "allow"] = "ask"
    approval_timeout: Seconds = 600
    #: A CLI's process takes 150 to 700 MB.
    concurrency: Annotated[int, Meta(ge=1, le=1000)] = 4
    idle: Annotated[float, Meta(ge=0, le=86400)] = 60


class ClaudeProvider(_CodingProvider, frozen=True, kw_only=True, tag="claude"):
    command: Annotated[list[str], Meta(min_length=1)] = field(default_factory=lambda: ["claude"])


class AcpProvider(_CodingProvider, frozen=True, kw_only=True, tag="acp"):
    command: Annotated[list[str], Meta(min_length=1)]


AnyCoding = ClaudeProvider | AcpProvider
AnyRemote = A2AProvider | AgentCoreProvider | FoundryProvider | VertexProvider | ElasticProvider
AnyProvider = AnyRemote | AnyCoding | PersonaProvider | PythonProvider | CommandProvider


class McpSettings(Section, frozen=True, kw_only=True):
    skills: bool = False
    #: OpenCode and Claude Desktop give up on a call after 60 seconds.
    wait: Seconds = 45
    max_message: Annotated[int, Meta(gt=0)] = MIB
    #: Codex shows a model about 12 kB of a result.
    page_size: Annotated[int, Meta(ge=100)] = 10_000


class Document(Section, frozen=True, kw_only=True):
    flags: ClassVar[dict[str, str]] = SERVE_FLAGS

    providers: list[AnyProvider] = []
    models: dict[str, ModelSettings] = {}
    server: Server = Server()
    mcp: McpSettings = McpSettings()

    def __post_init__(self) -> None:
        seen: set[str] = set()
        for provider in self.providers:
            if provider.name in seen:
                raise ValueError(f"two providers are named {provider.name!r}")
            seen.add(provider.name)
            named = isinstance(provider, PersonaProvider) and not isinstance(provider.model, ModelSettings)
            if named and (getattr(provider, "model", None) or next(iter(self.models), "")) not in self.models:
                choices = f"one of {', '.join(self.models)}, or " if self.models else ""
                raise ValueError(
                    f"the persona {provider.name!r} needs a model: {choices}an object with baseUrl and name"
                )
