"""OAuth 2 token exchange (RFC 8693): the agent gets a token that is made for it from its caller's.

The caller's token goes to the token endpoint and nowhere else. What comes back is kept under the token that it was
made from, so it serves no other caller, and is not used once that token has expired. A caller with no token is
refused: the client's own is only ever for what all callers share.
"""

import base64
import time
from collections.abc import Mapping
from functools import partial

from anya2a._client.auth.base import Outgoing
from anya2a._client.auth.caller import caller
from anya2a._client.auth.oauth import ClientCredentials
from anya2a._client.auth.sources import Source
from anya2a._client.recent import Recent
from anya2a._model import exact, newest_tokens
from anya2a._model.access import JWT, Principal
from anya2a._model.errors import NoCallersToken, Refused
from anya2a._model.origin import CALLERS_TOKEN

_GRANT = {
    "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
    "requested_token_type": "urn:ietf:params:oauth:token-type:access_token",
}
_REMEMBERED = 4096  # Callers' tokens. One that is forgotten costs another exchange.


class TokenExchange(Source):
    def __init__(
        self,
        token_url: str,
        client_id: str,
        secret: Source,
        wanted: Mapping[str, str],
        *,
        basic: bool,
        subject_type: str,
        card_as_client: bool,
    ) -> None:
        """`wanted` has the audience, resource and scope to ask for."""
        self._grant = partial(ClientCredentials, token_url, client_id, secret, basic=basic)
        self._form = {**_GRANT, **wanted, "subject_token_type": subject_type}
        self._own = self._grant(wanted) if card_as_client else None
        self._exchanged = Recent[ClientCredentials](_REMEMBERED)
        self.label = f"token exchange {client_id}"

    async def get(self, request: Outgoing) -> str | None:
        if (principal := caller()) is None:
            return await self._own.get(request) if self._own else None
        subject = _token_of(principal)
        source = self._exchanged.get(subject) or self._grant(self._form | {"subject_token": subject})
        self._exchanged[subject] = source
        token = await source.get(request)
        if token is None:
            raise Refused("The client's secret is not set, so no token can be exchanged.", unsent=True)
        if subject in token:
            raise Refused("The token endpoint gave the caller's own token back, so it was not sent on.", unsent=True)
        return token

    def forget(self, refused: Outgoing) -> None:
        for source in filter(None, (self._own, *self._exchanged.values())):
            source.forget(refused)


def _token_of(principal: Principal) -> str:
    """That of the request which began the turn or, when it is gone, another that the same caller has shown since."""
    if not principal.key.startswith(f"{JWT} "):
        raise NoCallersToken("Token exchange needs a gateway's caller, with a JWT of a named issuer.", unsent=True)
    account, own = CALLERS_TOKEN.get() or (None, "")
    if account == principal.id and time.time() < _expiry(own):
        return own
    if newest := newest_tokens.of(principal, time.time()):
        return newest
    raise NoCallersToken("No token of the caller's is at hand to exchange.", unsent=True)


def _expiry(verified: str) -> float:
    return float(exact.loads(base64.urlsafe_b64decode(verified.split(".")[1] + "=="))["exp"])
