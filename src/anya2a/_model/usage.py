"""The counts, such as of tokens, that an agent reports for its work."""

from collections.abc import Mapping

from anya2a._model.content import Metadata

Usage = dict[str, int | float]


def usage_in(metadata: Metadata) -> Usage:
    """A2A has no field for usage. `usage` is the common habit, and the other key is Google ADK's."""
    stated = metadata.get("usage") or metadata.get("adk_usage_metadata")
    counts = stated.items() if isinstance(stated, dict) else ()
    return {key: value for key, value in counts if isinstance(value, int | float) and not isinstance(value, bool)}


def added(*usages: Mapping[str, float]) -> Usage:
    total: Usage = {}
    for usage in usages:
        for name, count in usage.items():
            total[name] = total.get(name, 0) + count
    return total
