import pytest

from tests.support.durable import Gate


@pytest.fixture
def db(tmp_path):
    return tmp_path / "log.db"


@pytest.fixture
def gate():
    return Gate()
