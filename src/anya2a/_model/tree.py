"""A task with its steps and its descendants, as one tree."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

from msgspec import Struct

from anya2a._model import exact, ids
from anya2a._model.phases import Phase
from anya2a._model.steps import Entry, Kept, Kind, progress_in, short_id
from anya2a._model.stored import Record
from anya2a._model.stored_errors import summary_of
from anya2a._model.task import TERMINAL
from anya2a._model.usage import Usage, added

_STATES = {"done": "completed", "failed": "failed", "canceled": "canceled"}


class Node(Struct, kw_only=True):
    kind: Literal["task"] | Kind
    #: A task's id, or the short one by which an operator names a step.
    id: str
    #: A task's agent, a step's function, or the start of a question.
    name: str
    #: A task's state. A step is `completed`, `failed`, `canceled`, `working`, `waiting` or `cut off`.
    state: str
    began: int
    ended: int | None = None
    #: When its wait is over.
    until: int | None = None
    #: Its own counts. A task's are those of its steps, and not of its child tasks.
    usage: Usage = {}
    #: What a step raised, for the operator alone.
    error: str | None = None
    #: A retry took the step's outcome from the task that failed, and did not run it.
    kept: bool = False
    children: list["Node"] = []

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()


def tree_of(
    records: list[Record],
    entries: Iterable[tuple[str, int, Entry]],
    usage: Mapping[str, Usage],
    kept: Mapping[str, list[Kept]],
    *,
    errors: bool,
) -> Node:
    """The first record is the root. A call that made a child is shown as that child, unless a retry kept it."""
    steps: dict[str, dict[tuple[int, str], list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for task_id, turn, entry in entries:
        steps[task_id][turn, entry.key].append(entry)
    nodes = {}
    for record in records:
        taken_over = {(1, each.key) for each in kept.get(record.id, ()) if each.state != "begun" or each.body}
        own = [
            _step(record, each, errors, kept=place in taken_over)
            for place, each in steps[record.id].items()
            if place in taken_over or not (each[0].kind == "call" and each[0].state == "begun")
        ]
        nodes[record.id] = Node(
            kind="task",
            id=record.id,
            name=ids.short(record.agent),
            state=record.state,
            began=min([record.started, _made(record), *(each.began for each in own)]),
            ended=record.updated if record.state in TERMINAL else None,
            until=record.wake or None,
            usage=usage.get(record.id) or added(*(each.usage for each in own)),
            children=own,
        )
    for record in records[1:]:
        nodes[record.parent or ""].children.append(nodes[record.id])
    for node in nodes.values():
        node.children.sort(key=lambda each: each.began)
    return nodes[records[0].id]


def _made(record: Record) -> int:
    """An id begins with the millisecond that it was made in."""
    return int(record.id.replace("-", "")[:12], 16) if record.turn > 1 else record.started


def _step(record: Record, entries: list[Entry], errors: bool, *, kept: bool) -> Node:
    last = entries[-1]
    begun = last.state == "begun"
    open_state = "waiting" if last.kind in ("ask", "sleep") else "working"
    cut_off = record.phase is Phase.ENDED or (record.lapsed and open_state == "working")
    return Node(
        kind=last.kind,
        id=short_id(record.replayed_with.first or record.id, last.key),
        name=last.name,
        state=("cut off" if cut_off else open_state) if begun else _STATES[last.state],
        began=last.began,
        ended=None if begun else last.at,
        until=progress_in(last).until if begun else None,
        usage=exact.loads(last.usage or b"{}"),
        error=summary_of(last.body) if errors and last.state == "failed" and last.body else None,
        kept=kept,
    )
