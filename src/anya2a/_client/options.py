"""How to reach one agent."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from anya2a._model.errors import UsageError
from anya2a._model.limits import MAX_REPLY

#: Seconds of silence allowed when no timeout is set. A host that never answers fails within half a minute.
DEFAULT_TIMEOUT = 25.0


class Options(Struct, frozen=True, kw_only=True):
    url: str
    #: Sent only to the origin of `url`.
    headers: Mapping[str, str] = {}
    dialect: str | None = None
    #: Seconds of silence on a connection, a read or a stream.
    timeout: float | None = None
    allow_http: bool = False
    max_reply: int = MAX_REPLY

    def __post_init__(self) -> None:
        check_seconds("timeout", self.timeout)
        if self.max_reply < 1:
            raise UsageError("The limit on a reply must be at least 1 byte.")

    def __repr__(self) -> str:
        return "Options(...)"  # The URL and the headers may hold secrets.

    @property
    def patience(self) -> float:
        return self.timeout or DEFAULT_TIMEOUT


def check_seconds(name: str, value: Any) -> None:
    if value is not None and not (isinstance(value, int | float) and 0 < value < float("inf")):
        raise UsageError(f"{name} must be a number of seconds above 0.")
