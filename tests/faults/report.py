"""A trial's counts, as one Markdown table, and the evidence of one that failed."""

import json
from collections import Counter, defaultdict

import psycopg
from psycopg.rows import dict_row

from tests.faults.fleet import FAULTS
from tests.faults.kinds import KINDS

#: The offenders of each rule whose rows are saved.
_SAVED = 50


def endings(trial, check):
    """For each kind of task, how many ended in each state."""
    counts = defaultdict(Counter, {kind: Counter() for kind in KINDS})
    for visit in trial.visits:
        if visit.id:
            counts[visit.kind][check.tasks[visit.id].state if visit.id in check.tasks else "lost"] += 1
    return dict(counts)


def table(trial, check):
    kinds, visits = endings(trial, check), trial.visits
    rows = [_tasks("**tasks accepted from callers**", sum(kinds.values(), Counter()))]
    rows += [_tasks(kind, states) for kind, states in kinds.items()]
    rows.append(_tasks("**their children**", Counter(each.state for each in check.tasks.values() if each.root)))
    rows.append(_faults("**faults**", [each for loads in trial.faults.values() for each in loads]))
    rows += [_faults(fault, trial.faults[fault]) for fault in FAULTS if fault in trial.faults]
    found = f"{check.reconciled['found']:,} had acted, and {check.reconciled['missing']:,} had not"
    rows += [
        ("side effects", check.effects.total(), f"{check.effects.total() - len(check.effects):,} were repeats"),
        ("a `once` was cut off, and its function reconciled", check.reconciled.total(), found),
        ("a caller sent a message again after a break", sum(each.resends for each in visits), ""),
        ("a replica sent a message again under its key, and the agent had it", trial.fleet.keyed.repeats, ""),
        ("subscriptions from a cursor", sum(each.resubscriptions for each in visits), ""),
        ("webhooks", len(trial.fleet.receiver.states), ""),
        ("**violations**", sum(map(len, check.offences.values())), "; ".join(check.offences)),
        ("seconds", round(trial.seconds), f"{len(visits) / trial.seconds:.0f} tasks a second"),
    ]
    lines = [f"| {what} | {count:,} | {detail} |" for what, count, detail in rows]
    return "\n".join(["| what | count | of which |", "|---|--:|---|", *lines])


def _tasks(what, states):
    return what, states.total(), ", ".join(f"{count:,} {state}" for state, count in states.most_common())


def _faults(what, loads):
    return what, len(loads), f"{min(loads):,} to {max(loads):,} tasks were under way" if loads else ""


def save_output(fleet):
    for number in range(len(fleet.replicas)):
        (fleet.home / f"replica-{number}.stderr").write_text(fleet.stderr(number))
    (fleet.home / "postgres.stderr").write_text(fleet.cluster.output)


def save_offenders(fleet, offences):
    """Their ids, and the rows of the first few with those of their descendants."""
    (fleet.home / "offences.json").write_text(json.dumps(offences, indent=2))
    ids = [each for offenders in offences.values() for each in list(offenders)[:_SAVED]]
    with psycopg.connect(fleet.db, options="-c search_path=anya2a", row_factory=dict_row) as db:
        rows = db.execute("SELECT * FROM tasks WHERE id = ANY(%s) OR root = ANY(%s)", (ids, ids)).fetchall()
        for row in rows:
            for name in ("events", "steps", "inbox", "webhooks"):
                row[name] = db.execute(f"SELECT * FROM {name} WHERE task_id = %s", (row["id"],)).fetchall()
    (fleet.home / "offenders.json").write_text(json.dumps(rows, indent=2, default=bytes.decode))
