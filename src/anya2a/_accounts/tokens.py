"""JWTs. The config, never the token, chooses the keys and the algorithm for each."""

import asyncio
import json
import logging
import math
import time
import urllib.request
from http.client import HTTPException
from typing import Any

import jwt

from anya2a._model.access import LOCAL, Principal
from anya2a._model.errors import Declined
from anya2a._model.hosts import is_protected
from anya2a._model.ids import is_owner

logger = logging.getLogger("anya2a")

#: Seconds before keys are fetched again; before they may be for an unknown key; and before they are dropped.
_FRESH = 300
_BETWEEN_FETCHES = 2
_STALE = 600
#: Requests wait for a fetch, so it is given less than they would wait.
_FETCH_SECONDS = 5
#: Seconds that the issuer's clock may be ahead of ours.
_SKEW = 30
#: Seconds between two lines about the same claim.
_BETWEEN_WARNINGS = 60
_HMAC = ["HS256", "HS384", "HS512"]


class Tokens:
    def __init__(
        self, audience: str, issuer: str | None, secret: str | None, jwks_url: str | None, *, allow_anonymous: bool
    ) -> None:
        self._audience = audience
        self._issuer = issuer
        self._secret = secret
        self._allow_anonymous = allow_anonymous
        self._keys = _KeySet(jwks_url, issuer) if jwks_url or not secret else None
        self._warned: dict[str, float] = {}

    async def __call__(self, token: str) -> tuple[Principal, float] | None:
        """The token's owner and its expiry, or None if it is not a user's valid token."""
        try:
            header = jwt.get_unverified_header(token)
            if header.get("alg") in _HMAC:
                claims = self._claims(token, self._secret, _HMAC) if self._secret else None
            else:
                key = await self._keys.find(header.get("kid")) if self._keys else None
                claims = self._claims(token, key, [key.algorithm_name]) if key else None
        except (jwt.PyJWTError, ValueError, TypeError, OverflowError, RecursionError) as error:
            logger.info("A token was refused: %s", error)
            self._warn(self._failed_claim(error))
            return None
        if not claims or float(claims["exp"]) <= time.time():
            return None
        if fault := self._not_a_users(claims):
            self._warn(fault)
            return None
        return Principal(claims["sub"], key=f"jwt {self._issuer or ''}".rstrip()), float(claims["exp"])

    def _failed_claim(self, error: Exception) -> str | None:
        """PyJWT raises these only once the signature is found good, so they point to a setting or to the issuer."""
        match error:
            case jwt.InvalidAudienceError():
                return f"its aud is not {self._audience!r}, which server.auth.jwt.audience asks for"
            case jwt.InvalidIssuerError():
                return f"its iss is not {self._issuer!r}, which server.auth.jwt.issuer asks for"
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
        return jwt.decode(
            token,
            key,
            algorithms,
            options={"require": ["exp", "sub", "aud"]},
            audience=self._audience,
            issuer=self._issuer,
            leeway=_SKEW,
        )

    def _not_a_users(self, claims: dict[str, Any]) -> str | None:
        """Supabase signs its public `anon` key and its `service_role` key as it signs its users' tokens."""
        role = claims.get("role", "authenticated")
        if role in ("anon", "service_role") or (self._audience == "authenticated" and role != "authenticated"):
            return "its role is not a user's"
        if not is_owner(claims["sub"]) or claims["sub"] == LOCAL:
            return "its sub cannot name an account"
        if claims.get("is_anonymous") and not self._allow_anonymous:
            return "it has is_anonymous, and server.auth.jwt.allowAnonymous is not set"
        return None


class _KeySet:
    def __init__(self, url: str | None, issuer: str | None) -> None:
        self._url = url
        self._issuer = (issuer or "").rstrip("/")
        self._keys: list[jwt.PyJWK] = []
        self._got = self._tried = -math.inf
        self._fetching = asyncio.Lock()

    async def find(self, key_id: str | None) -> jwt.PyJWK | None:
        """An unknown key is taken as a sign that the issuer has rotated its keys."""
        if not self._held(key_id) or time.monotonic() > self._got + _FRESH:
            async with self._fetching:
                if time.monotonic() > self._tried + _BETWEEN_FETCHES:
                    await self._refresh()
        if time.monotonic() > self._got + _STALE:
            raise Declined("down", "The gateway cannot get the keys that check tokens.", retry_after=5)
        return self._held(key_id)

    def _held(self, key_id: str | None) -> jwt.PyJWK | None:
        fitting = [key for key in self._keys if key_id in (None, key.key_id)]
        return fitting[0] if len(fitting) == 1 else None

    async def _refresh(self) -> None:
        try:
            keys = await asyncio.to_thread(self._fetch)
        except (OSError, HTTPException, ValueError, KeyError, TypeError, AttributeError, jwt.PyJWTError) as error:
            logger.error("Cannot get the keys for server.auth.jwt from %s: %s", self._url or self._issuer, error)
        else:
            self._keys = [key for key in keys if key.key_type != "oct" and key.public_key_use in (None, "sig")]
            self._got = time.monotonic()
        self._tried = time.monotonic()

    def _fetch(self) -> list[jwt.PyJWK]:
        if self._url is None:
            try:
                self._url = _get(f"{self._issuer}/.well-known/openid-configuration")["jwks_uri"]
            except urllib.error.HTTPError:  # Supabase projects may have only this.
                return _listed(f"{self._issuer}/.well-known/jwks.json")
        return _listed(self._url)


class _ProtectedOnly(urllib.request.BaseHandler):
    """It sees each request first, those that follow a redirect too. Whoever could alter the keys could sign in."""

    def default_open(self, request: urllib.request.Request) -> None:
        if not is_protected(request.full_url):
            raise ValueError("keys are fetched only from an https:// URL, or from this machine")


def _listed(url: str) -> list[jwt.PyJWK]:
    document = _get(url)
    return jwt.PyJWKSet.from_dict(document).keys if document["keys"] else []


def _get(url: str) -> Any:
    request = urllib.request.Request(url, headers={"User-Agent": "anya2a"})  # noqa: S310
    with urllib.request.build_opener(_ProtectedOnly).open(request, timeout=_FETCH_SECONDS) as response:
        return json.load(response)
