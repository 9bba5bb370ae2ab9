"""What is said of a filter that names something which does not exist."""

from collections.abc import Collection, Iterable

#: A card may list any number of skills, with ids of any length, and a warning is one line.
_MOST_NAMES, _LONGEST_NAME = 50, 100


def unmatched(kind: str, named: Iterable[str], existing: Collection[str]) -> str | None:
    """None if every name in the filter exists."""
    if unknown := [name for name in named if name not in existing]:
        return f"no {kind} matches {_listed(sorted(set(map(str, unknown))))}. The {kind}s are: {_listed([*existing])}."
    return None


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(repr(name[:_LONGEST_NAME]) for name in names[:_MOST_NAMES]) + more or "none"
