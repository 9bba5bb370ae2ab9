"""The longest-lived JWT that each caller has shown this process, for a task that outlasts the one it began with.

They are only ever in memory. Each is held under its account and its issuer, so an API key finds none.
"""

from anya2a._model.access import Principal

#: Callers. It bounds the memory that they can take.
_MOST = 50_000

_held: dict[tuple[str, str], tuple[str, float]] = {}


def note(principal: Principal, token: str, expiry: float) -> None:
    held = _held.pop((principal.id, principal.key), None)
    _held[principal.id, principal.key] = held if held and held[1] > expiry else (token, expiry)
    if len(_held) > _MOST:
        _held.pop(next(iter(_held)), None)


def of(principal: Principal, now: float) -> str | None:
    token, expiry = _held.get((principal.id, principal.key), (None, 0))
    return token if now < expiry else None
