"""The short fault test, with one fault of each kind, and the proof that its check can fail.

`scripts/faults` runs the long one.
"""

import asyncio
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from tests.faults import check, functions, report
from tests.faults.fleet import FAULTS, Fleet
from tests.faults.kinds import KINDS
from tests.faults.trial import Trial
from tests.support.caller import Caller
from tests.support.databases import sql


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A trial that is over, with its replicas, database and agents still there to plant things in."""
    with asyncio.Runner() as runner:
        fleet = Fleet(tmp_path_factory.mktemp("faults"))
        try:
            runner.run(fleet.start())
            trial = Trial(fleet, seed=1, tasks=300, faults=len(FAULTS), rate=20, callers=60)
            runner.run(trial.run())
            found = check.Check(trial)
            report.save_output(fleet)
            report.save_offenders(fleet, found.offences)
            yield SimpleNamespace(fleet=fleet, trial=trial, found=found, wait_for=runner.run)
        finally:
            runner.run(fleet.aclose())


def completed(run, kind):
    """The last such visit, since the first ones met the most faults."""
    return [each for each in run.trial.visits if (each.kind, each.state) == (kind, "completed")][-1]


@contextmanager
def caught(run, rule, offender):
    assert offender not in check.Check(run.trial).offences.get(rule, ())
    yield
    assert offender in check.Check(run.trial).offences.get(rule, ())


def test_three_replicas_keep_every_promise_through_each_kind_of_fault(run):
    assert not run.found.offences, f"The evidence is in {run.fleet.home}"
    assert run.trial.faults.keys() == FAULTS.keys()
    endings = report.endings(run.trial, run.found)
    assert all(endings[kind].total() for kind in KINDS)
    assert run.fleet.receiver.states and any(each.resends for each in run.trial.visits)
    assert "| **violations** | 0 |" in report.table(run.trial, run.found)


def test_the_check_catches_a_task_that_is_deleted_from_the_log(run):
    visit = completed(run, "blocking send")
    with caught(run, check.LOST, visit.id):
        sql(run.fleet.db, f"DELETE FROM tasks WHERE id = '{visit.id}'")


def test_the_check_catches_a_chunk_that_is_changed_in_the_log(run):
    visit = completed(run, "stream")
    body = """convert_to(replace(convert_from(body, 'UTF8'), '"0 "', '""'), 'UTF8')"""
    with caught(run, check.MISINFORMED, visit.id), caught(run, check.WRONG_TEXT, visit.id):
        sql(run.fleet.db, f"UPDATE events SET body = {body} WHERE task_id = '{visit.id}'")


def test_the_check_catches_a_message_that_is_run_again(run):
    visit = completed(run, "send repeated at two replicas")
    without_the_key = Caller(f"{run.fleet.replicas[0].url}api/a2a/keyed/", "1.0")
    with caught(run, check.REPEATED, visit.message):
        again = run.wait_for(asyncio.to_thread(without_the_key.send, visit.message))
    assert {again.id, visit.id} & check.Check(run.trial).offences[check.DOUBLED].keys()


def test_the_check_catches_a_once_that_is_run_again(run, monkeypatch):
    monkeypatch.setenv("LEDGER", str(run.fleet.ledger))
    name = next(each for each in run.found.effects if each.startswith("charge ")).split()[1]
    with caught(run, check.REPEATED, f"charge {name}"):
        run.wait_for(functions.charge(name))
