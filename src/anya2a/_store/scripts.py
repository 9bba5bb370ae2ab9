"""The SQL files: named queries, and migrations in order."""

from importlib.resources import files

_SQL = files(__package__) / "sql"


def _named_queries() -> dict[str, str]:
    queries: dict[str, str] = {}
    for block in (_SQL / "queries.sql").read_text("utf-8").split("-- name: ")[1:]:
        name, _, text = block.partition("\n")
        queries[name.strip()] = text.strip().format_map(queries)
    return queries


QUERIES = _named_queries()


def migrations() -> list[str]:
    """Script N takes a database from version N to N + 1. A released script is never changed."""
    scripts = sorted((_SQL / "migrations").iterdir(), key=lambda script: script.name)
    return [script.read_text("utf-8") for script in scripts if script.name.endswith(".sql")]
