"""On whose behalf the code in hand runs, and how many agents its request has passed through.

A turn sets both for all that it calls. Between processes the depth travels in a header, and into a program that we
start it travels in a variable. So one limit ends a loop of any agents that call each other through anya2a.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from anya2a._model.access import ANONYMOUS, MACHINE_USER, STRANGER, Principal
from anya2a._model.content import Value

DEPTH_HEADER = "Anya2a-Depth"
DEPTH_VARIABLE = "ANYA2A_DEPTH"


class Origin(Value, frozen=True):
    principal: Principal
    depth: int = 0
    #: The task whose turn this is, and the first task of its tree.
    task_id: str | None = None
    root: str | None = None


ORIGIN: ContextVar[Origin] = ContextVar("origin")
#: The account of the request at hand, and the JWT that it came with, for a token exchange. It is never stored.
CALLERS_TOKEN: ContextVar[tuple[str, str] | None] = ContextVar("callers_token", default=None)

_PROGRAM, _STRANGER, _ANONYMOUS = Origin(MACHINE_USER), Origin(STRANGER), Origin(ANONYMOUS)
_gateways: list[bool] = []  # Whether each that is open has accounts. Threads can change a list with no lock.


def current() -> Origin:
    """A thread begins with no context, so beside a gateway it has the rights of a caller who gave no token."""
    return ORIGIN.get(_STRANGER if any(_gateways) else _ANONYMOUS if _gateways else _PROGRAM)


def mark_as_program() -> None:
    """Say that this context, with those that are made from it, is the program's own or the turn's that it is in."""
    ORIGIN.set(ORIGIN.get(_PROGRAM))


@contextmanager
def serving_others(*, with_accounts: bool) -> Iterator[None]:
    _gateways.append(with_accounts)
    try:
        yield
    finally:
        _gateways.remove(with_accounts)


def depth_here(environ: Mapping[str, str]) -> int:
    return current().depth or depth_of_process(environ)


def depth_of_process(environ: Mapping[str, str]) -> int:
    return _read_depth(environ.get(DEPTH_VARIABLE, ""))


def depth_in(headers: Mapping[str, str]) -> int:
    """The header names are in lower case."""
    return _read_depth(headers.get("anya2a-depth", ""))


def _read_depth(text: str) -> int:
    text = text.strip()
    return int(text[:9]) if text.isdecimal() else 0
