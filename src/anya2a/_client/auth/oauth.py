"""The OAuth 2 client credentials grant (RFC 6749, section 4.4)."""

import base64
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote_plus

from anya2a._client.auth.base import Outgoing
from anya2a._client.auth.sources import UNSTATED_LIFE, Expiring, Source
from anya2a._model import exact
from anya2a._model.errors import Refused, Unreachable

#: Errors that are not about how the client proved who it is.
_CLIENT_ACCEPTED = ("invalid_scope", "invalid_target", "invalid_resource", "unsupported_grant_type", "invalid_grant")


class ClientCredentials(Expiring):
    def __init__(self, token_url: str, client_id: str, secret: Source, form: Mapping[str, str], basic: bool) -> None:
        """`form` may name another grant that a client asks for in the same way."""
        super().__init__()
        self._token_url = token_url
        self._client_id = client_id
        self._secret = secret
        self._form = {"grant_type": "client_credentials", **form}
        #: Whether the secret goes by HTTP Basic, which every server must take (2.3.1), or else in the form.
        self._ways: tuple[bool, ...] = (True,) if basic else (True, False)
        self.label = f"oauth2 {client_id}"

    async def get(self, request: Outgoing) -> str | None:
        return await super().get(request) if self._token or await self._secret.get(request) else None

    async def fetch(self, request: Outgoing) -> tuple[str, float]:
        secret = await self._secret.get(request) or ""
        pair = base64.b64encode(f"{quote_plus(self._client_id)}:{quote_plus(secret)}".encode()).decode()
        for by_basic in self._ways:
            form = {} if by_basic else {"client_id": self._client_id, "client_secret": secret}
            headers = {"Authorization": f"Basic {pair}"} if by_basic else {}
            status, body = await request.post_form(self._token_url, self._form | form, headers)
            reply = _object(body)
            if status == 200 and isinstance(token := reply.get("access_token"), str) and token:
                self._ways = (by_basic,)
                return token, _seconds(reply.get("expires_in"))
            if status in (429, 502, 503, 504) or reply.get("error") in _CLIENT_ACCEPTED:
                break
        why = " ".join(str(reply[key]) for key in ("error", "error_description") if reply.get(key))
        for spelling in filter(None, (pair, quote_plus(secret), secret, self._form.get("subject_token"))):
            why = why.replace(spelling, "[hidden]")
        why = " ".join(why.split())[:300]
        failure = Unreachable if status >= 500 else Refused
        raise failure(f"The token endpoint gave no token to the client {self._client_id}: HTTP {status}. {why}".strip())


def _object(body: bytes) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(reply := exact.loads(body), dict):
            return reply
    return {}


def _seconds(stated: Any) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(seconds := float(stated)):  # Entra's older endpoint writes a string.
            return seconds
    return UNSTATED_LIFE
