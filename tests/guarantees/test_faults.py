"""The short fault test, with one fault of each kind. `scripts/faults` runs the full one."""

from tests.faults.fleet import FAULTS
from tests.faults.trial import trial


def test_three_replicas_keep_every_promise_through_each_kind_of_fault(tmp_path):
    report = trial(tmp_path, seed=1, tasks=100, faults=len(FAULTS), callers=32, gap=2)
    assert report["faults"].keys() == FAULTS.keys()
    assert report["takeovers"] > 0 < report["webhooks"]
    assert report["endings"]["completed"] > report["accepted"] / 2
