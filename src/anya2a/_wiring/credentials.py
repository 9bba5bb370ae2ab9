"""Credentials, from a provider's `auth` and `tls`."""

import os
from pathlib import Path

from anya2a import auth
from anya2a._client.auth.caller import CallerHeaders
from anya2a._client.auth.exchange import TokenExchange
from anya2a._client.auth.headers import Header
from anya2a._client.auth.sources import source_of
from anya2a._config.auth import (
    AnyScheme,
    ApiKeyScheme,
    BearerScheme,
    GoogleScheme,
    HeaderScheme,
    HttpScheme,
    NoScheme,
    OAuth2Scheme,
    SigV4Scheme,
    TlsFiles,
    TokenExchangeScheme,
)
from anya2a._model.errors import UsageError


def credentials(scheme: AnyScheme, folder: Path, *, region: str | None, scope: str | None) -> list[auth.Auth]:
    """`region` and `scope` are the provider's defaults."""
    auths = [auth.headers(scheme.headers, env=scheme.headers_from_env), _main(scheme, folder, region, scope)]
    if scheme.caller_header or scheme.groups_header:
        auths.append(CallerHeaders(scheme.caller_header, scheme.groups_header))
    return auths


def tls(files: TlsFiles, folder: Path) -> auth.Auth:
    ca, cert, key = (_path(name, folder) for name in (files.ca, files.cert, files.key))
    return auth.tls(ca=ca, cert=cert, key=key, password=files.password)


def _main(scheme: AnyScheme, folder: Path, region: str | None, scope: str | None) -> auth.Auth:
    match scheme:
        case NoScheme() | HeaderScheme():
            if scheme.env_var:
                raise UsageError('auth.envVar does nothing in this scheme. Use "bearer", "api-key" or headersFromEnv.')
            return auth.none()
        case ApiKeyScheme() if scheme.header or scheme.query:
            return auth.api_key(
                scheme.token,
                env=scheme.env_var,
                command=_command(scheme.command, folder),
                header=scheme.header,
                query=scheme.query,
            )
        case ApiKeyScheme() | BearerScheme() | HttpScheme():
            plain = "Bearer" if isinstance(scheme, BearerScheme) else "ApiKey"
            prefix = scheme.prefix if isinstance(scheme, HttpScheme) else plain
            return auth.scheme(prefix, scheme.token, env=scheme.env_var, command=_command(scheme.command, folder))
        case OAuth2Scheme():
            return auth.oauth2(
                scheme.token_url or f"https://login.microsoftonline.com/{scheme.tenant_id}/oauth2/v2.0/token",
                scheme.client_id,
                scheme.client_secret,
                env=scheme.env_var,
                scope=scheme.scope or scope,
                audience=scheme.audience,
                basic=scheme.basic,
            )
        case TokenExchangeScheme():
            wanted = {"audience": scheme.audience, "resource": scheme.resource, "scope": scheme.scope or scope}
            tokens = TokenExchange(
                scheme.token_url,
                scheme.client_id,
                source_of(scheme.client_secret, scheme.env_var, what="client secret"),
                {key: value for key, value in wanted.items() if value},
                basic=scheme.basic,
                subject_type=scheme.subject_token_type,
                card_as_client=scheme.card_as_client,
            )
            return Header("Authorization", tokens, "Bearer")
        case SigV4Scheme():
            keys = (scheme.access_key_id, scheme.secret_access_key, scheme.session_token)
            return auth.sigv4(
                region=scheme.region or region,
                service=scheme.service,
                profile=scheme.profile,
                credentials=keys if any(keys) else None,
            )
        case GoogleScheme():
            file = _path(scheme.credentials_file, folder)
            return auth.google(file, scopes=scheme.scope.split()) if scheme.scope else auth.google(file)


def _command(words: list[str] | None, folder: Path) -> list[str] | None:
    return [str(_path(words[0], folder)), *words[1:]] if words and os.path.dirname(words[0]) else words


def _path(name: str | None, folder: Path) -> Path | None:
    return folder / Path(name).expanduser() if name else None
