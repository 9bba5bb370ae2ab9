from contextlib import ExitStack

import pytest

from tests.interop.callers import Caller


@pytest.fixture(scope="session")
def callers(tmp_path_factory):
    """Gives the client of that name. Each is started once, and again if a test left it in the middle of a call."""
    started = {}

    def caller(name):
        if name not in started or started[name].busy:
            started[name] = stack.enter_context(Caller(name, tmp_path_factory.mktemp("client")))
        return started[name]

    with ExitStack() as stack:
        yield caller
