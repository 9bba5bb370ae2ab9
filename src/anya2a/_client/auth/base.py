"""What every sort of credential does: sign a request, and forget what an agent refused."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any
from weakref import WeakSet

from yarl import URL

from anya2a._client.auth.trust import File, Trust
from anya2a._model.card import Card
from anya2a._model.errors import UsageError

#: Posts a form with headers to a URL, and returns the status and body.
PostForm = Callable[[str, Mapping[str, str], Mapping[str, str]], Awaitable[tuple[int, bytes]]]


class Outgoing:
    """A request, for credentials to add to."""

    #: The agent's card, once it has been read.
    card: Card | None = None
    variables: Mapping[str, str] = os.environ
    #: The connection that makes the request ends these when it closes.
    tasks: WeakSet[asyncio.Task[Any]]

    def __init__(self, method: str, url: URL, headers: dict[str, str], body: bytes | None, post_form: PostForm) -> None:
        self.method, self.url, self.headers, self.body = method, url, headers, body
        self.post_form = post_form
        #: Each secret that was added, so that it can be kept out of errors.
        self.secrets: list[str] = []

    def drop_header(self, name: str) -> None:
        for other in [other for other in self.headers if other.lower() == name.lower()]:
            del self.headers[other]

    def set_header(self, name: str, secret: str, prefix: str = "") -> None:
        self.drop_header(name)
        self.headers[name] = prefix + secret
        self.secrets.append(secret)


class Auth:
    """Credentials for an agent. Make them with the functions of `anya2a.auth`. One may serve many connections."""

    #: Tells these credentials from others, with no secret in it.
    label = "none"
    #: It signs the finished request, so it goes after the others.
    goes_last = False
    #: The statuses with which a server says that these credentials are no good.
    refused_with: tuple[int, ...] = (401,)

    def __repr__(self) -> str:
        return f"<anya2a.auth {self.label}>"

    async def sign(self, request: Outgoing) -> None:
        """Add to the request. Raises Refused or Unreachable if the credentials cannot be had."""

    def forget(self, refused: Outgoing) -> None:
        """The agent refused this request, so what was cached for it is no good."""

    def tls(self, *, own_origin: bool) -> Trust | None:
        return None


class Several(Auth):
    def __init__(self, auths: Sequence[Auth]) -> None:
        self._auths = sorted(auths, key=lambda auth: auth.goes_last)
        self.label = " + ".join(auth.label for auth in self._auths) or "none"
        self.goes_last = any(auth.goes_last for auth in auths)
        self.refused_with = tuple({401, *(status for auth in auths for status in auth.refused_with)})

    async def sign(self, request: Outgoing) -> None:
        for auth in self._auths:
            await auth.sign(request)

    def forget(self, refused: Outgoing) -> None:
        for auth in self._auths:
            auth.forget(refused)

    def tls(self, *, own_origin: bool) -> Trust | None:
        return next((trust for auth in self._auths if (trust := auth.tls(own_origin=own_origin))), None)


class Tls(Auth):
    def __init__(self, ca: File | None, cert: File | None, key: File | None, password: str | None) -> None:
        if not (ca or cert) or (key and not cert):
            raise UsageError("TLS takes a CA, a client certificate, or both. A key needs its certificate.")
        self.label = "client certificate" if cert else "private CA"
        self._own = Trust(ca, cert, key, password)
        self._others = Trust(ca) if cert else self._own  # Which are not shown our certificate.

    def tls(self, *, own_origin: bool) -> Trust:
        return self._own if own_origin else self._others
