"""The measures that fill a log through internal code still run. Their figures are not judged here."""

import subprocess
import sys

import pytest

from tests.support.processes import ROOT, scratch_env


@pytest.mark.heavy
@pytest.mark.process
@pytest.mark.parametrize(("name", "title"), [("personas", "CPU per persona's send"), ("lists", "the plain list")])
def test_a_measure_runs_at_a_small_scale(tmp_path, name, title):
    command = [sys.executable, "-m", "benchmarks", name, "--scale", "0.01", "--rounds", "1"]
    done = subprocess.run(command, cwd=ROOT, env=scratch_env(tmp_path), capture_output=True, text=True)
    assert (done.returncode, title in done.stdout) == (0, True), done.stderr
