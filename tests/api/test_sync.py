"""`SyncConnection` shows the signatures of `Connection`."""

from inspect import iscoroutinefunction, signature

import pytest

from anya2a import Connection, Reply, SyncConnection
from anya2a._api.sync import SyncStream


@pytest.mark.parametrize(("name", "result"), [("ask", Reply), ("stream", SyncStream), ("watch", SyncStream)])
def test_a_blocking_method_has_the_same_parameters_and_its_own_result(name, result):
    method = getattr(SyncConnection, name)
    assert signature(method) == signature(getattr(Connection, name)).replace(return_annotation=result)
    assert not iscoroutinefunction(method)
