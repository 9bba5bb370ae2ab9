"""What `agents.json` may say. Keys are camelCase in the file."""

from typing import Annotated, Any, ClassVar, Generic, TypeVar
from urllib.parse import urlsplit

from msgspec import Meta

from anya2a._config.auth import AnyScheme, TlsFiles
from anya2a._config.server import SERVE_FLAGS, Server
from anya2a._model import ids, persona
from anya2a._model.hosts import is_url
from anya2a._model.interfaces import Traits
from anya2a._model.settings import McpSettings, Provider, Seconds, Section, Text

P = TypeVar("P", bound=Provider, covariant=True)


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


class RemoteProvider(Provider, frozen=True, kw_only=True):
    traits = Traits(resumes=True, stops_at_once=True)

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


class A2AProvider(RemoteProvider, frozen=True, kw_only=True, tag="a2a"):
    #: A list is of replicas of one agent.
    base_url: Text | Annotated[list[Text], Meta(min_length=1)]

    @property
    def urls(self) -> list[str]:
        return [self.base_url] if isinstance(self.base_url, str) else self.base_url


class AgentCoreProvider(RemoteProvider, frozen=True, kw_only=True, tag="agentcore"):
    arn: Text
    qualifier: str | None = None
    base_url: str | None = None


class FoundryProvider(RemoteProvider, frozen=True, kw_only=True, tag="foundry"):
    base_url: Text
    agent: str | None = None


class VertexProvider(RemoteProvider, frozen=True, kw_only=True, tag="vertex"):
    resource: Text
    base_url: str | None = None


class ElasticProvider(RemoteProvider, frozen=True, kw_only=True, tag="elastic"):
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
    traits = Traits(in_order=True, replies_in_message=True, has_steps=True)

    #: A model, or the name of one in `models`. The default is the first of those.
    model: ModelSettings | str | None = None
    display_name: persona.Name | None = None
    description: persona.Description = ""
    instructions: persona.Instructions = ""
    skills: persona.Skills = []
    tools: persona.Tools = []


AnyRemote = A2AProvider | AgentCoreProvider | FoundryProvider | VertexProvider | ElasticProvider


class Document(Section, Generic[P], frozen=True, kw_only=True):
    """`P` is the union of the kinds of provider, which the wiring knows."""

    flags: ClassVar[dict[str, str]] = SERVE_FLAGS

    providers: list[P] = []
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
