"""A blocking connection that is still open when its program ends."""

import subprocess
import sys

from tests.support.processes import scratch_env
from tests.support.standin import StandIn


def test_its_log_is_closed_without_a_fuss(tmp_path):
    with StandIn("1.0") as agent:
        code = f"import anya2a; agent = anya2a.connect_sync({agent.url!r}, db='runs.db'); print(agent.ask('hi').text)"
        done = subprocess.run([sys.executable, "-c", code], env=scratch_env(tmp_path), capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "hi\n", "")
    assert [path.name for path in tmp_path.glob("runs.db*")] == ["runs.db"]
