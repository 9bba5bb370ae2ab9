"""The floor: a step is one row and one flushed commit, with no engine, no event loop and no second thread."""

import sqlite3
import sys

from benchmarks.programs.orders import DONE

if __name__ == "__main__":
    db = sqlite3.connect("bare.db", isolation_level=None)
    db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE steps (result INTEGER)")
    for line in sys.stdin:
        workflows, steps = map(int, line.split())
        for count in range(workflows * steps):
            db.execute("INSERT INTO steps VALUES (?)", (count,))
        print(DONE, flush=True)
