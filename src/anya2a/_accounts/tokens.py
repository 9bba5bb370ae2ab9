"""JWTs. The config, never the token, chooses the keys and the algorithm for each."""

import logging
import math
import time
from collections.abc import Sequence
from typing import Any

import jwt
from msgspec import Struct

from anya2a._accounts.key_set import KeySet
from anya2a._accounts.names import Names
from anya2a._model.access import JWT, Principal

logger = logging.getLogger("anya2a")

#: Seconds that the issuer's clock may be ahead of ours.
_SKEW = 30
#: Seconds between two lines about the same claim.
_BETWEEN_WARNINGS = 60
_HMAC = ["HS256", "HS384", "HS512"]
_INVALID = (jwt.PyJWTError, ValueError, TypeError, OverflowError, RecursionError)


class Rules(Struct, frozen=True, kw_only=True):
    """What one issuer's tokens must be."""

    #: The spellings of its `iss`, the usual one first. With none, it may be anything.
    issuers: Sequence[str]
    audiences: Sequence[str]
    client_ids: Sequence[str]
    secret: str | None
    jwks_url: str | None
    allow_anonymous: bool
    names: Names

    def __repr__(self) -> str:
        return "Rules(...)"  # It holds a secret.


class Tokens:
    """Gives each token to the one issuer that it names, so no issuer's keys are ever tried on another's tokens."""

    def __init__(self, rules: Sequence[Rules]) -> None:
        issuers = [_Issuer(each) for each in rules]
        self._by_name = {name: issuer for issuer in issuers for name in issuer.rules.issuers}
        # An only issuer gets every token, so that it can say when `iss` is all that is wrong.
        self._otherwise = next((each for each in issuers if len(issuers) == 1 or not each.rules.issuers), None)

    async def __call__(self, token: str) -> tuple[Principal, float] | None:
        """The token's owner and its expiry, or None if it is not a user's valid token."""
        try:
            named = jwt.decode(token, options={"verify_signature": False}).get("iss")
        except _INVALID as error:
            logger.info("A token was refused: %s", error)
            return None
        issuer = self._by_name.get(named, self._otherwise) if isinstance(named, str) else self._otherwise
        if issuer is None:
            logger.info("A token was refused: its iss is none of those in server.auth.jwt.")
            return None
        return await issuer.check(token)


class _Issuer:
    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self._name = rules.issuers[0] if rules.issuers else None
        self._keys = KeySet(rules.jwks_url, self._name) if rules.jwks_url or not rules.secret else None
        self._warned: dict[str, float] = {}

    async def check(self, token: str) -> tuple[Principal, float] | None:
        try:
            header = jwt.get_unverified_header(token)
            if header.get("alg") in _HMAC:
                claims = self._claims(token, self.rules.secret, _HMAC) if self.rules.secret else None
            else:
                key = await self._keys.find(header.get("kid")) if self._keys else None
                claims = self._claims(token, key, [key.algorithm_name]) if key else None
        except _INVALID as error:
            logger.info("A token was refused: %s", error)
            self._warn(self._failed_claim(error))
            return None
        if not claims or float(claims["exp"]) <= time.time():
            return None
        account = self.rules.names.account(claims["sub"])
        if (fault := self._not_a_users(claims) or self._not_our_clients(claims)) or account is None:
            self._warn(fault or "its sub cannot name an account")
            return None
        known_by = f"{JWT} {self._name}" if self._name else JWT
        return Principal(account, self.rules.names.groups(claims), key=known_by), float(claims["exp"])

    def _failed_claim(self, error: Exception) -> str | None:
        """PyJWT raises these only once the signature is found good, so they point to a setting or to the issuer."""
        match error:
            case jwt.InvalidAudienceError():
                wanted = " or ".join(map(repr, self.rules.audiences)) or "absent"
                return f"its aud is not {wanted}, which server.auth.jwt.audience asks for"
            case jwt.InvalidIssuerError():
                return f"its iss is not {self._name!r}, which server.auth.jwt.issuer asks for"
            case jwt.MissingRequiredClaimError():
                return f"it has no {error.claim}"
            case jwt.ImmatureSignatureError():
                return "its nbf or iat is in the future. Check the clocks"
        return None

    def _warn(self, fault: str | None) -> None:
        """A fault holds nothing from the token, so there are few of them."""
        if fault and time.monotonic() > self._warned.get(fault, -math.inf) + _BETWEEN_WARNINGS:
            self._warned[fault] = time.monotonic()
            logger.warning("A correctly signed token was refused: %s.", fault)

    def _claims(self, token: str, key: str | jwt.PyJWK, algorithms: list[str]) -> dict[str, Any]:
        rules = self.rules
        # Where a client's id stands in for it, `aud` may be absent. One that is there must still be ours.
        has_aud = not rules.client_ids or "aud" in jwt.decode(token, options={"verify_signature": False})
        return jwt.decode(
            token,
            key,
            algorithms,
            options={"require": ["exp", "sub", *(["aud"] if has_aud else [])]},
            audience=rules.audiences if has_aud else None,
            issuer=rules.issuers or None,
            leeway=_SKEW,
        )

    def _not_our_clients(self, claims: dict[str, Any]) -> str | None:
        """Cognito signs ID tokens, and the access tokens of every client in a pool, with the same keys."""
        if self.rules.client_ids and claims.get("token_use") != "access":
            return "its token_use is not 'access', which server.auth.jwt.clientIds asks for"
        if self.rules.client_ids and claims.get("client_id") not in self.rules.client_ids:
            return "its client_id is not in server.auth.jwt.clientIds"
        return None

    def _not_a_users(self, claims: dict[str, Any]) -> str | None:
        """Supabase signs its public `anon` key and its `service_role` key as it signs its users' tokens."""
        role = claims.get("role", "authenticated")
        if role in ("anon", "service_role") or ("authenticated" in self.rules.audiences and role != "authenticated"):
            return "its role is not a user's"
        if claims.get("is_anonymous") and not self.rules.allow_anonymous:
            return "it has is_anonymous, and server.auth.jwt.allowAnonymous is not set"
        return None
