"""One workflow, killed with SIGKILL at every commit in turn, and at random."""

import json
import subprocess
import sys

import pytest

from tests.support.deployments import STORES, new_database
from tests.support.processes import ROOT, scratch_env

pytestmark = pytest.mark.process

SAID = ["Plan: ", "Stars?", "flight, hotel five, sun.", "Book?", "Trip 1: yes."]
DOUBT = "The charge is in doubt."


@pytest.mark.parametrize(
    ("how", "store"),
    [("each", "sqlite"), pytest.param("each", "postgres", marks=pytest.mark.heavy), *(("7", each) for each in STORES)],
)
def test_a_workflow_ends_the_same_wherever_it_is_killed(request, tmp_path, store, how):
    command = [sys.executable, "-m", "tests.durable.workflow", new_database(request, store, tmp_path), tmp_path, how]
    done = subprocess.run(command, cwd=ROOT, env=scratch_env(tmp_path), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    runs = list(map(json.loads, done.stdout.splitlines()))
    assert sum(run["killed"] for run in runs) >= 12
    for run in runs:
        assert (run["state"], run["text"]) == ("completed", "Plan: flight, hotel five, sun.\nTrip 1: yes.")
        assert run["children"] == [["flights/default", "completed"], ["hotels/default", "completed"]]
        assert run["tasks"] == 1
        assert [text for text in run["seen"] if text != DOUBT] == SAID and run["seen"].count(DOUBT) <= 1
        assert run["effects"].count("charge") in ((0, 1) if DOUBT in run["seen"] else (1,))
        # Only a step that a kill cut off runs again.
        assert all(1 <= run["effects"].count(step) <= 1 + run["killed"] for step in ("flight", "hotel", "sun"))
    if how == "each":
        assert any(DOUBT in run["seen"] for run in runs)
