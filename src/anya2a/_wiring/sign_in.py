"""How callers sign in with a JWT, from `server.auth.jwt`."""

import re

from anya2a._accounts.accounts import Verifier
from anya2a._accounts.names import Names
from anya2a._config.files import Config
from anya2a._config.server import Auth, Jwt
from anya2a._fronts.resource_metadata import ResourceMetadata
from anya2a._model.errors import UsageError
from anya2a._model.hosts import is_protected, is_valid_url

#: RFC 7518 asks for a secret as long as the hash.
_SHORTEST_SECRET = 32


def verifier_of(config: Config) -> Verifier | None:
    auth = config.document.server.auth
    if auth.jwt is None:
        return None
    from anya2a._accounts.tokens import Rules, Tokens

    return Tokens(
        [
            Rules(
                issuers=each.spellings(),
                audiences=each.audiences(),
                client_ids=each.client_ids,
                secret=_secret(each, config),
                jwks_url=each.jwks_url,
                allow_anonymous=each.allow_anonymous,
                names=Names(prefix, auth.prefixes(), each.groups_claim),
            )
            for each, prefix in zip(auth.issuers(), auth.prefixes(), strict=True)
        ]
    )


def metadata_of(auth: Auth) -> ResourceMetadata:
    """A client can sign in only at an issuer that is a URL. It takes the first, so that one's scopes are given."""
    servers = {url: each for each in auth.issuers() if (url := each.issuer) and is_valid_url(url) and is_protected(url)}
    return ResourceMetadata(list(servers), next((each.scopes for each in servers.values()), []))


def _secret(settings: Jwt, config: Config) -> str | None:
    secret = config.env.variables().get(settings.secret_env_var, "") if settings.secret_env_var else None
    if secret is not None and len(secret.encode()) < _SHORTEST_SECRET:
        # What is not written as variables' names are may be the secret itself, put here by mistake.
        name = settings.secret_env_var or ""
        shown = name if re.fullmatch(r"[A-Z][A-Z0-9_]{0,30}", name) else "the variable that secretEnvVar names"
        raise UsageError(f"server.auth.jwt: set {shown} to a secret of {_SHORTEST_SECRET} bytes or more.")
    return secret
