"""An issuer's public keys, fetched when they are needed."""

import asyncio
import json
import logging
import math
import time
import urllib.request
from http.client import HTTPException
from typing import Any

import jwt

from anya2a._model.errors import Declined
from anya2a._model.hosts import is_protected

logger = logging.getLogger("anya2a")

#: Seconds before keys are fetched again; before they may be for an unknown key; and before they are dropped.
_FRESH = 300
_BETWEEN_FETCHES = 2
_STALE = 600
#: Requests wait for a fetch, so it is given less than they would wait.
_FETCH_SECONDS = 5


class KeySet:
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
