"""Rows put straight into a log, where there are too many to make through a gateway."""

from tests.support.databases import sql


def _numbers(count):
    return f"WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count - 1})"


def add_tasks(db, count, newest):
    """`job N` is N seconds old, on one of four agents. Every tenth failed."""
    sql(
        db,
        f"""{_numbers(count)}
        INSERT INTO tasks (id, owner, agent, context_id, definition, project, depth, phase, opening,
                           state, updated, started, turn, epoch, crashes)
        SELECT 't' || n, 'local', 'a' || (n % 4) || '/default', 'c' || n, '', '', 1, 'ended', 1,
               CASE WHEN n % 10 = 0 THEN 'failed' ELSE 'completed' END,
               {newest} - n * 1000, {newest} - n * 1000 - 250, 1, 1, 0
        FROM numbers""",
    )
    send = """'[{"type":"send","message":{"type":"message","role":"user","parts":[{"type":"text","text":"job '"""
    body = f"""CAST({send} || substr(id, 2) || '"}}]}}}}]' AS BLOB)"""
    sql(db, f"INSERT INTO events SELECT id, 1, started, 0, {body} FROM tasks")
    sql(db, "INSERT INTO counts SELECT owner, agent, 0, count(*) FROM tasks GROUP BY owner, agent")


def add_personas(db, count):
    body = """CAST('{"model":"m","name":"Extra ' || n || '"}' AS BLOB)"""
    row = f"printf('00000000-0000-4000-8000-%012d', n), 'local', {body}"
    sql(db, f"{_numbers(count)} INSERT INTO personas (id, owner, body) SELECT {row} FROM numbers")
