"""Credentials, for `connect(..., auth=...)`. Give a list to use several at once.

They go only to the agent's own origin, on every request, the card's included. A token is its value, a function
that returns it, `env` naming a variable, or a `command` that prints it.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from anya2a._client.auth import aws as _aws
from anya2a._client.auth import base as _base
from anya2a._client.auth import google as _google
from anya2a._client.auth import headers as _headers
from anya2a._client.auth import oauth as _oauth
from anya2a._client.auth import sources as _sources
from anya2a._client.auth.base import Auth

__all__ = ["Auth", "api_key", "bearer", "elastic", "google", "headers", "none", "oauth2", "scheme", "sigv4", "tls"]

_Token = str | _sources.TokenFunction | None
_File = str | os.PathLike[str]


def none() -> Auth:
    """No credentials, also where a provider has default ones."""
    return Auth()


def headers(values: Mapping[str, str] | None = None, *, env: Mapping[str, str] | None = None) -> Auth:
    """Fixed headers, and headers whose values are in the variables that `env` maps them to. An unset one is skipped."""
    return _base.Several(_headers.static_headers(values or {}, env or {}))


def bearer(token: _Token = None, *, env: str | None = None, command: Sequence[str] | None = None) -> Auth:
    """`Authorization: Bearer TOKEN`."""
    return scheme("Bearer", token, env=env, command=command)


def elastic(key: _Token = None, *, env: str | None = None, command: Sequence[str] | None = None) -> Auth:
    """`Authorization: ApiKey KEY`."""
    return scheme("ApiKey", key, env=env, command=command)


def scheme(name: str, token: _Token = None, *, env: str | None = None, command: Sequence[str] | None = None) -> Auth:
    """`Authorization: NAME TOKEN`."""
    return _headers.Header("Authorization", _sources.source_of(token, env, command), name)


def api_key(
    key: _Token = None,
    *,
    env: str | None = None,
    command: Sequence[str] | None = None,
    header: str | None = None,
    query: str | None = None,
) -> Auth:
    """A key in this header or query parameter. With neither, it goes where the card asks, or else in `X-API-Key`."""
    return _headers.ApiKey(_sources.source_of(key, env, command, what="key"), header, query)


def oauth2(
    token_url: str,
    client_id: str,
    client_secret: _Token = None,
    *,
    env: str | None = None,
    scope: str | None = None,
    audience: str | None = None,
    basic: bool = False,
) -> Auth:
    """OAuth 2 client credentials. `env` names the secret's variable.

    It goes by HTTP Basic and, if that is refused, in the form. With `basic` it never goes in the form.
    """
    form = {key: value for key, value in (("scope", scope), ("audience", audience)) if value}
    secret = _sources.source_of(client_secret, env, what="client secret")
    token = _oauth.ClientCredentials(token_url, client_id, secret, form, basic)
    return _headers.Header("Authorization", token, "Bearer")


def sigv4(
    *,
    region: str | None = None,
    service: str = "bedrock-agentcore",
    profile: str | None = None,
    credentials: Any = None,
) -> Auth:
    """AWS Signature Version 4. The region is read from the host's name unless it is given.

    `credentials` is botocore's, or a tuple of key id, secret key and optional session token. Without it, botocore
    finds them as the AWS CLI does.
    """
    return _aws.SigV4(region, service, profile, credentials)


def google(credentials: Any = None, *, scopes: Sequence[str] = (_google.CLOUD_PLATFORM,)) -> Auth:
    """A Google access token, from google-auth credentials, a key file's path, or Application Default Credentials."""
    return _headers.Header("Authorization", _google.GoogleToken(credentials, scopes), "Bearer")


def tls(
    *, ca: _File | None = None, cert: _File | None = None, key: _File | None = None, password: str | None = None
) -> Auth:
    """Trust a private CA besides the system's, show a client certificate, or both. The files are PEM."""
    return _base.Tls(ca, cert, key, password)
