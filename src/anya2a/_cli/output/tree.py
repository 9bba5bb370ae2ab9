"""A task's tree, for people and for programs."""

from collections.abc import Iterator
from typing import Any

from anya2a._cli.output.text import one_line
from anya2a._hub.events.stamps import as_time
from anya2a._model.tree import Node
from anya2a._model.usage import Usage, added
from anya2a._wire.dialects.fields import write_time


def as_object(node: Node) -> dict[str, Any]:
    times = {"began": node.began, "ended": node.ended, "until": node.until}
    return {
        "kind": node.kind,
        "id": node.id,
        "name": node.name,
        "state": node.state,
        "kept": node.kept,
        **{name: at and write_time(as_time(at)) for name, at in times.items()},
        "usage": node.usage,
        "error": node.error,
        "children": list(map(as_object, node.children)),
    }


def lines_of(root: Node, now: int) -> Iterator[str]:
    rows = [("TASK OR STEP", "STATE", "BEGAN", "TOOK", "ID", ""), *_rows(root, "", "", root.began, now)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield from ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    if total := added(*(node.usage for node in root.walk() if node.kind == "task")):
        yield f"In all: {_counts(total)}"


def _rows(node: Node, own: str, below: str, start: int, now: int) -> Iterator[tuple[str, ...]]:
    name = one_line(node.name if node.kind == "task" else f"{node.kind} {node.name}", 50)
    took = "" if node.state == "cut off" else _span((node.ended or now) - node.began)
    began = f"+{_span(node.began - start)}" if own else _local(start)
    until = f"until {_local(node.until)}" if node.until else ""
    remarks = ("kept" * node.kept, _counts(node.usage), until, one_line(node.error or "", 100))
    shown_id = node.id if node.kind in ("task", "once") else ""
    yield own + name, node.state, began, took, shown_id, "; ".join(filter(None, remarks))
    for child in node.children:
        is_last = child is node.children[-1]
        yield from _rows(
            child, below + ("└─ " if is_last else "├─ "), below + ("   " if is_last else "│  "), start, now
        )


def _counts(usage: Usage) -> str:
    return one_line(", ".join(f"{name} {count:,}" for name, count in usage.items()))


def _local(millis: int) -> str:
    return f"{as_time(millis).astimezone():%Y-%m-%d %H:%M:%S}"


def _span(millis: int) -> str:
    for unit, size, least in (("d", 86_400_000, 2), ("h", 3_600_000, 2), ("min", 60_000, 2), ("s", 1000, 1)):
        if millis >= size * least:
            return f"{millis / size:.1f} {unit}"
    return f"{max(millis, 0)} ms"
