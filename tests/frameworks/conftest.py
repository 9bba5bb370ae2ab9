import pytest

from tests.support.durable import Gate
from tests.support.frameworks import QUIET
from tests.support.model import ScriptedModel


@pytest.fixture(autouse=True)
def _no_telemetry(monkeypatch):
    for name, value in QUIET.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def db(tmp_path):
    return tmp_path / "log.db"


@pytest.fixture
def gate():
    return Gate()


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.hookimpl(tryfirst=True)
def pytest_itemcollected(item):
    item.add_marker(pytest.mark.heavy)
