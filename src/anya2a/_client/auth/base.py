"""What every sort of credential does: sign a request, and forget what an agent refused."""

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field

from yarl import URL

from anya2a._client.auth.trust import Trust
from anya2a._model.card import Card

#: Posts a form with headers to a URL, and returns the status and body.
PostForm = Callable[[str, Mapping[str, str], Mapping[str, str]], Awaitable[tuple[int, bytes]]]


@dataclass(slots=True, repr=False)
class Outgoing:
    """A request to the agent's own origin, for credentials to add to."""

    method: str
    url: URL
    headers: dict[str, str]
    body: bytes | None
    #: The agent's card, once it has been read.
    card: Card | None
    post_form: PostForm
    variables: Mapping[str, str] = field(default_factory=lambda: os.environ)
    #: Each secret that was added, so that it can be kept out of errors.
    secrets: list[str] = field(default_factory=list)

    def set_header(self, name: str, secret: str, prefix: str = "") -> None:
        for other in [other for other in self.headers if other.lower() == name.lower()]:
            del self.headers[other]
        self.headers[name] = prefix + secret
        self.secrets.append(secret)


class Auth:
    """Credentials for an agent. Make them with the functions of `anya2a.auth`. One may serve many connections."""

    #: Tells these credentials from others, with no secret in it.
    label = "none"
    #: It signs the finished request, so it goes after the others.
    goes_last = False
    #: The statuses with which a server says that these credentials are no good.
    _refused_with: tuple[int, ...] = (401,)

    def __repr__(self) -> str:
        return f"<anya2a.auth {self.label}>"

    async def sign(self, request: Outgoing) -> None:
        """Add to the request. Raises Refused or Unreachable if the credentials cannot be had."""

    def forget(self, refused: Outgoing) -> None:
        """The agent refused this request, so what was cached for it is no good."""

    def tls(self, *, own_origin: bool) -> Trust | None:
        return None

    def _variables(self) -> Mapping[str, str]:
        """Where secrets and proxies are looked up."""
        return os.environ


class Several(Auth):
    def __init__(self, auths: Sequence[Auth], variables: Callable[[], Mapping[str, str]] = lambda: os.environ) -> None:
        self._read_variables = variables
        self._auths = sorted(auths, key=lambda auth: auth.goes_last)
        self.label = " + ".join(auth.label for auth in self._auths) or "none"
        self.goes_last = any(auth.goes_last for auth in auths)
        self._refused_with = tuple({401, *(status for auth in auths for status in auth._refused_with)})

    async def sign(self, request: Outgoing) -> None:
        for auth in self._auths:
            await auth.sign(request)

    def forget(self, refused: Outgoing) -> None:
        for auth in self._auths:
            auth.forget(refused)

    def _variables(self) -> Mapping[str, str]:
        return self._read_variables()

    def tls(self, *, own_origin: bool) -> Trust | None:
        return next((trust for auth in self._auths if (trust := auth.tls(own_origin=own_origin))), None)
