import gc
import signal

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")

# Children inherit ignored signals, as under nohup or in a shell's background, and some tests send these.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)

pytest.register_assert_rewrite("tests.support")


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also run the tests that need heavy peers")
    parser.addoption("--quick", action="store_true", help="run only the tests that start no process")


def pytest_configure(config):
    if config.getoption("--quick"):
        from tests.support.quick import Quick

        config.pluginmanager.register(Quick())
        settings.register_profile("quick", settings.get_profile("seeded"), max_examples=20)
        settings.load_profile("quick")


def pytest_collection_finish():
    gc.freeze()  # Otherwise every full collection walks all the tests and the SDKs that they import.


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--all"):
        config.hook.pytest_deselected(items=[item for item in items if "heavy" in item.keywords])
        items[:] = [item for item in items if "heavy" not in item.keywords]


@pytest.fixture(scope="session")
def cluster():
    from tests.support.databases import Cluster

    with Cluster() as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", "postgres"])
def either_db(request, tmp_path):
    """A new database of each kind."""
    from anya2a._store.drivers.connector import PostgresUrl

    if request.param == "sqlite":
        return tmp_path / "log.db"
    return PostgresUrl(request.getfixturevalue("cluster").database())


@pytest.fixture(autouse=True)
def _no_user_settings(tmp_path, monkeypatch):
    """Code that runs inside the test process finds no config and no database of the user's."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("ANYA2A_CONFIG", "ANYA2A_DB", "XDG_CONFIG_HOME", "XDG_DATA_HOME"):
        monkeypatch.delenv(name, raising=False)
