"""`scripts/test --quick` starts no process, and accounts for every test that it does not run."""

import subprocess
import sys

from tests.support.processes import ROOT, scratch_env

SAMPLE = """
import contextlib, subprocess
import anya2a, pytest

@pytest.fixture(scope="module")
def shared():
    subprocess.run(["touch", "started"])

def test_plain(): pass
def test_wrong(): assert False
def test_skipped(): pytest.skip("for its own reason")
def test_first_user(shared): pass
def test_second_user(shared): pass

def test_swallows():
    with contextlib.suppress(BaseException):
        subprocess.run(["touch", "started"])

def test_through_anya2a(tmp_path):
    with anya2a.connect_sync({"type": "command", "command": ["touch", "started"]}, db=tmp_path / "db") as agent:
        agent.ask("go")

@pytest.mark.process
def test_marked(tmp_path):
    test_through_anya2a(tmp_path)
"""


def test_each_way_to_start_a_process_is_left_out_or_fails(tmp_path):
    (tmp_path / "test_sample.py").write_text(SAMPLE)
    (tmp_path / "pytest.ini").write_text("[pytest]\nmarkers = process")
    command = [sys.executable, "-m", "pytest", "-p", "tests.conftest", "--quick", "-v", "--basetemp", "temp"]
    env = scratch_env(tmp_path, PYTHONPATH=str(ROOT), PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    printed = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True).stdout
    assert "2 failed, 1 passed, 1 skipped, 4 left out" in printed
    assert "test_through_anya2a FAILED" in printed and "add @pytest.mark.process" in printed
    assert not list(tmp_path.rglob("started"))
