"""The `auth` and `tls` sections of a provider."""

from anya2a._model.settings import Section, Text


class _Scheme(Section, frozen=True, kw_only=True, tag_field="scheme"):
    headers: dict[str, str] = {}
    headers_from_env: dict[str, str] = {}
    env_var: str | None = None
    #: The headers that tell the agent its caller's account, and that caller's groups.
    caller_header: Text | None = None
    groups_header: Text | None = None


class _TokenScheme(_Scheme, frozen=True, kw_only=True):
    token: str | None = None
    command: list[str] | None = None

    def __post_init__(self) -> None:
        if [self.token, self.env_var, self.command].count(None) != 2:
            raise ValueError("give exactly one of envVar, token and command")


class NoScheme(_Scheme, frozen=True, kw_only=True, tag="none"):
    pass


class HeaderScheme(_Scheme, frozen=True, kw_only=True, tag="header"):
    pass


class BearerScheme(_TokenScheme, frozen=True, kw_only=True, tag="bearer"):
    pass


class HttpScheme(_TokenScheme, frozen=True, kw_only=True, tag="http"):
    prefix: Text


class ApiKeyScheme(_TokenScheme, frozen=True, kw_only=True, tag="api-key"):
    header: str | None = None
    query: str | None = None


class OAuth2Scheme(_Scheme, frozen=True, kw_only=True, tag="oauth2"):
    client_id: Text
    client_secret: str | None = None
    token_url: str | None = None
    tenant_id: str | None = None
    scope: str | None = None
    audience: str | None = None
    basic: bool = False

    def __post_init__(self) -> None:
        if (self.client_secret is None) == (self.env_var is None):
            raise ValueError("give the client's secret in exactly one of envVar and clientSecret")
        if (self.token_url is None) == (self.tenant_id is None):
            raise ValueError("give tokenUrl or, for Microsoft Entra, tenantId")


class TokenExchangeScheme(_Scheme, frozen=True, kw_only=True, tag="token-exchange"):
    token_url: Text
    client_id: Text
    client_secret: str | None = None
    audience: str | None = None
    resource: str | None = None
    scope: str | None = None
    basic: bool = False
    subject_token_type: Text = "urn:ietf:params:oauth:token-type:access_token"  # noqa: S105
    #: The card is every caller's. With this it is read with the client's own token, and otherwise with none.
    card_as_client: bool = False

    def __post_init__(self) -> None:
        if (self.client_secret is None) == (self.env_var is None):
            raise ValueError("give the client's secret in exactly one of envVar and clientSecret")


class SigV4Scheme(_Scheme, frozen=True, kw_only=True, tag="sigv4"):
    region: str | None = None
    service: str = "bedrock-agentcore"
    profile: str | None = None
    access_key_id: str | None = None
    secret_access_key: str | None = None
    session_token: str | None = None


class GoogleScheme(_Scheme, frozen=True, kw_only=True, tag="google"):
    credentials_file: str | None = None
    scope: str | None = None


AnyScheme = (
    NoScheme
    | HeaderScheme
    | BearerScheme
    | HttpScheme
    | ApiKeyScheme
    | OAuth2Scheme
    | TokenExchangeScheme
    | SigV4Scheme
    | GoogleScheme
)


class TlsFiles(Section, frozen=True, kw_only=True):
    ca: str | None = None
    cert: str | None = None
    key: str | None = None
    password: str | None = None
