"""Which tasks a person asks to see, and a page of them. Unlike a dialect's `Query`, it costs little in any log."""

from msgspec import Struct

from anya2a._model.stored import Record
from anya2a._model.task import State

#: Matches are counted up to this many, unless a stored total gives their number. A search's cost more to count.
MOST_COUNTED, MOST_FOUND = 1000, 100


class Filter(Struct, frozen=True, kw_only=True):
    context_id: str | None = None
    #: Any of these. A task that is interrupted is in none of them.
    states: tuple[State, ...] = ()
    #: Only tasks that are interrupted.
    interrupted: bool = False
    #: Only tasks whose questions are for a person, and not for a parent that is still open. It goes with `states`.
    answerable: bool = False
    #: The earliest time of a task's last change.
    since: int = 0
    #: One of a task's ids, or some of its words.
    text: str = ""


class Listing(Struct, frozen=True):
    #: Those that changed last come first.
    records: list[Record]
    next_token: str
    total: int
    #: False if more match than `total`.
    is_exact: bool
    #: False if a search was answered while tasks were still to be indexed.
    is_whole: bool = True
