"""Compares what the callers were told, what the log holds and what the agents did. It takes linear time."""

import itertools
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import msgspec
import psycopg

from tests.faults.kinds import CANCELED
from tests.faults.visit import ENDED, text_of
from tests.support.databases import PASSWORD, sql

LOST = "a task that was accepted is not in the log"
DOUBLED = "one message became two tasks"
GAP = "a task's events have a gap or a repeat"
UNFINISHED = "a task has not ended"
FAILED = "a task failed, or was canceled unasked"
WRONG_TEXT = "a completed task's text is not whole"
MISINFORMED = "a caller was told something that the log does not hold"
STOPPED = "a caller could not see its task through"
NO_WEBHOOK = "a webhook was not told of its task's end"
REPEATED = "a side effect happened twice"
NO_EFFECT = "a completed task's side effect did not happen"
REPLICA = "a replica misbehaved"

#: The only agents whose tasks a fault may fail, and how the reason must begin.
EXCUSES = {"plain": "The task was interrupted", "unkeyed": "Outcome unknown"}
_RECONCILED = re.compile(r"\[(found|missing)\]")


@dataclass(slots=True)
class Stored:
    """A task as the log has it."""

    agent: str
    state: str
    root: str | None
    #: The texts that were sent to it: its message, and then any answer.
    sent: list = field(default_factory=list)
    #: The cursor, kind and gist of each status and chunk.
    updates: list = field(default_factory=list)
    text: str = ""
    reason: str = ""


class Check:
    def __init__(self, trial):
        fleet = trial.fleet
        #: For each rule that was broken, the tasks or messages that broke it, each with what was seen.
        self.offences = defaultdict(dict)
        self.tasks = self._read_log(fleet.db)
        self.effects = fleet.keyed.acted + fleet.unkeyed.acted + Counter(fleet.ledger.read_text().splitlines())
        #: The payments whose `once` was cut off, by what the function then found.
        self.reconciled = Counter()
        canceled = {visit.id for visit in trial.visits if visit.kind == CANCELED}
        first_with = {}
        for task_id, task in self.tasks.items():
            if task.sent and (other := first_with.setdefault(task.sent[0], task_id)) != task_id:
                self.offences[DOUBLED][task_id] = f"{task.sent[0]!r} is also {other}"
            self._check_task(task_id, task, (task.root or task_id) in canceled)
        for visit in trial.visits:
            self._check_visit(visit, fleet.receiver.states)
        for effect, times in self.effects.items():
            if times > 1:
                self.offences[REPEATED][effect] = f"{times} times, in {first_with.get(effect.removeprefix('charge '))}"
        self._check_replicas(trial)
        self.offences = dict(self.offences)

    def _read_log(self, db):
        rows = sql(db, "SELECT id, split_part(agent, '/', 1), state, root FROM tasks")
        tasks = {task_id: Stored(*columns) for task_id, *columns in rows}
        if (counted := sql(db, "SELECT sum(tasks) FROM counts")[0][0]) != len(tasks):
            self.offences[LOST]["counts"] = f"The log has counted {counted} tasks, and holds {len(tasks)}."
        with psycopg.connect(db) as connection, connection.cursor("events", binary=True) as cursor:
            cursor.itersize = 5000
            cursor.execute("SELECT task_id, last_event, body FROM anya2a.events ORDER BY 1, 2")
            for task_id, appends in itertools.groupby(cursor, lambda row: row[0]):
                if task_id in tasks:
                    self._fold(task_id, tasks[task_id], appends)
        return tasks

    def _fold(self, task_id, task, appends):
        number, artifacts = 0, {}
        for _, last, body in appends:
            for event in msgspec.json.decode(body):
                number += 1
                if event["type"] == "status":
                    task.updates.append((number, "status", event["status"]["state"]))
                    task.reason = text_of(event["status"].get("message"))
                elif event["type"] == "artifact":
                    key, text = event["artifact"]["id"], text_of(event["artifact"])
                    artifacts[key] = (artifacts.get(key, "") if event.get("append") else "") + text
                    task.updates.append((number, "artifact", text))
                elif event["type"] == "send":
                    task.sent.append(text_of(event["message"]))
            if number != last:
                self.offences[GAP][task_id] = f"Event {number} is numbered {last}."
        task.text = "".join(artifacts.values())

    def _check_task(self, task_id, task, canceled):
        """Children too, which no caller knows of."""
        if not task.updates or task.updates[-1][1:] != ("status", task.state):
            self.offences[GAP if task.state in ENDED else UNFINISHED][task_id] = f"Its last event is not {task.state}."
        elif task.state not in ENDED:
            self.offences[UNFINISHED][task_id] = f"{task.agent}: {task.state}"
        elif task.state == "completed":
            if missing := [each for each in self._effects_of(task) if each not in self.effects]:
                self.offences[NO_EFFECT][task_id] = str(missing)
        elif not (canceled if task.state == "canceled" else task.reason.startswith(EXCUSES.get(task.agent, ()))):
            self.offences[FAILED][task_id] = f"{task.agent}: {task.state}: {task.reason}"

    def _effects_of(self, task):
        if task.agent not in ("orchestrator", "clerk"):
            return [] if task.agent == "persona" else task.sent
        payment = task.text.rpartition("[")[2].rstrip("]")
        if payment != "paid":
            self.reconciled[payment] += 1
        return [] if payment == "missing" else [f"charge {each.split()[0]}" for each in task.sent[:1]]

    def _check_visit(self, visit, posted):
        task = self.tasks.get(visit.id)
        if visit.problem:
            self.offences[STOPPED][visit.id or visit.name] = f"{visit.message!r}: {visit.problem}"
        if len(visit.ids) > 1:
            self.offences[DOUBLED][visit.id] = f"The key {visit.name} gave {sorted(visit.ids)}."
        if visit.id and (task is None or task.sent[:1] != [visit.message]):
            self.offences[LOST][visit.id] = visit.message
        if task is None or visit.problem:
            return
        due = [] if visit.opening is None else [each for each in task.updates if each[0] > visit.opening]
        if (told := (visit.state, visit.text, visit.updates)) != (task.state, task.text, due):
            self.offences[MISINFORMED][visit.id] = f"It was told {told}, not {(task.state, task.text, due)}."
        if task.state == "completed" and _RECONCILED.sub("[paid]", task.text) != visit.whole:
            self.offences[WRONG_TEXT][visit.id] = f"{task.text!r} is not {visit.whole!r}."
        if visit.webhook and posted.get(visit.id) != f"TASK_STATE_{task.state.upper()}":
            self.offences[NO_WEBHOOK][visit.id] = f"It was last told {posted.get(visit.id)}."

    def _check_replicas(self, trial):
        for number, problem in enumerate(trial.problems):
            self.offences[REPLICA][f"fault {number}"] = problem
        for number, replica in enumerate(trial.fleet.replicas):
            stderr = trial.fleet.stderr(number)
            if (found := stderr.find("Traceback")) >= 0:
                self.offences[REPLICA][f"stderr {number}"] = stderr[max(found - 200, 0) : found + 4000]
            if PASSWORD in stderr:
                self.offences[REPLICA][f"password {number}"] = "Its stderr holds the database's password."
            if replica.process.poll() is not None:
                self.offences[REPLICA][f"exit {number}"] = f"It exited with status {replica.process.returncode}."
