"""The SQL files: named queries, and migrations in order."""

import re
from collections.abc import Mapping
from pathlib import Path

_SQL = Path(__file__).parent / "sql"


def named_queries(database: str) -> dict[str, str]:
    """The shared queries, with those of one kind of database."""
    queries: dict[str, str] = {}
    for file in (f"{database}.sql", "queries.sql", "listings.sql"):
        for block in (_SQL / file).read_text("utf-8").split("-- name: ")[1:]:
            name, _, text = block.partition("\n")
            queries[name.strip()] = re.sub(r"(?m)^--.*", "", text).strip().format_map(queries)
    return queries


def migrations(queries: Mapping[str, str]) -> list[str]:
    """Script N takes a database from version N to N + 1. A released script is never changed.

    It names in braces what each kind of database does its own way, and that is never changed either.
    """
    return [script.format_map(queries) for script in _scripts()]


def _scripts() -> list[str]:
    scripts = sorted((_SQL / "migrations").iterdir(), key=lambda script: script.name)
    return [script.read_text("utf-8") for script in scripts if script.name.endswith(".sql")]


def tables() -> list[str]:
    return list(dict.fromkeys(re.findall(r"CREATE TABLE (\w+)", "".join(_scripts()))))
