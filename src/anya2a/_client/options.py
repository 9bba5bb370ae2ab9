"""How to reach one agent."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field

from anya2a._client.auth.base import Auth
from anya2a._client.platforms.base import Platform
from anya2a._model.errors import UsageError
from anya2a._model.limits import MAX_REPLY
from anya2a._model.retry import Retry

if TYPE_CHECKING:
    from anya2a._wire.cards.signatures import Key

#: Seconds of silence allowed when no timeout is set. A host that never answers fails within half a minute.
DEFAULT_TIMEOUT = 25.0

#: A card's URL, its file, or its content.
CardSource = str | os.PathLike[str] | Mapping[str, Any]


class Options(Struct, frozen=True, kw_only=True):
    url: str
    #: Sent only to the origins of `url` and `endpoint`.
    auth: Auth = field(default_factory=Auth)
    card: CardSource | None = None
    #: If there are any, the card must be signed by one of them.
    trusted_keys: "Sequence[Key]" = ()
    endpoint: str | None = None
    dialect: str | None = None
    #: Seconds of silence on a connection, a read or a stream.
    timeout: float | None = None
    retry: Retry = Retry()
    allow_http: bool = False
    max_reply: int = MAX_REPLY
    #: Send each message in a call that waits for its answer, even to an agent that streams.
    blocking: bool = False
    #: If any are allowed, the blocked ones are ignored.
    allow_skills: Sequence[str] = ()
    block_skills: Sequence[str] = ()
    platform: Platform = field(default_factory=Platform)
    #: Where secrets and proxies are looked up.
    variables: Callable[[], Mapping[str, str]] = lambda: os.environ

    def __post_init__(self) -> None:
        check_seconds("timeout", self.timeout)
        if isinstance(self.allow_skills, str) or isinstance(self.block_skills, str):
            raise UsageError("allow_skills and block_skills must be lists of skill ids.")
        if not isinstance(self.retry, Retry):
            raise UsageError("retry must be an anya2a.Retry.")
        if not isinstance(self.max_reply, int) or self.max_reply < 1:
            raise UsageError("The limit on a reply must be at least 1 byte.")

    def __repr__(self) -> str:
        return "Options(...)"  # The URL may hold a secret.

    @property
    def patience(self) -> float:
        return self.timeout or DEFAULT_TIMEOUT


def check_seconds(name: str, value: Any) -> None:
    if value is not None and not (isinstance(value, int | float) and 0 < value < float("inf")):
        raise UsageError(f"{name} must be a number of seconds above 0.")
