"""The plugin behind `scripts/test --quick`, under which no process starts.

There is no list of quick tests to keep. Every test begins, and one whose own code or fixtures go to start a process is
stopped there and counted as "left out". A process that anything else starts fails the test, because otherwise a
change to the product could empty the quick run unnoticed. A test that means that to happen has the mark `process`.
"""

import sys
import traceback
from pathlib import Path

import pytest

_ROOT = Path(__file__).resolve().parents[2]
_TESTS, _SOURCE = str(_ROOT / "tests"), str(_ROOT / "src")
_ANNOUNCED = "tests.process"
_STARTS = {_ANNOUNCED, "subprocess.Popen", "os.fork", "os.forkpty", "os.posix_spawn", "os.spawn", "os.system"}
_REASON = "starts a process"


def announce_process():
    """Leave the test out of a quick run now, for a helper that is about to need a process or its program."""
    sys.audit(_ANNOUNCED)


class Quick:
    def __init__(self):
        self._test = None
        self._stopped, self._unexpected = False, []
        sys.addaudithook(self._audit)

    def _audit(self, event, arguments):
        if event not in _STARTS or not self._test:
            return
        files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe(1)))
        starter = next((file for file in files if file.startswith((_TESTS, _SOURCE, str(self._test.path)))), _SOURCE)
        if not starter.startswith(_SOURCE):
            self._stopped = True
            pytest.skip(_REASON)
        self._unexpected.append(arguments[:2])  # The arguments after these may hold an environment.
        raise PermissionError("A quick test may start no process.")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item):
        self._test = item
        if item.get_closest_marker("process"):
            item.add_marker(pytest.mark.skip(_REASON))
        try:
            return (yield)
        finally:
            self._test = None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item):
        """What `_audit` raised may have been caught or wrapped on its way up, so its notes decide the outcome."""
        report = yield
        if self._unexpected:
            report.outcome = "failed"
            report.longrepr = f"This went to start {self._unexpected}. If it should, add @pytest.mark.process."
        elif self._stopped:
            report.outcome, report.longrepr = "skipped", (str(item.path), 0, _REASON)
        self._stopped, self._unexpected = False, []
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report):
        if report.skipped and isinstance(report.longrepr, tuple) and report.longrepr[2].endswith(_REASON):
            return "left out", "", "LEFT OUT"
        return None
