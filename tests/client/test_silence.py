"""One timer limits each of a series of waits, as `asyncio.timeout` would."""

import asyncio

import pytest

from anya2a._client.http.silence import SilenceLimit


@pytest.fixture
async def limit():
    yield (made := SilenceLimit(asyncio.get_running_loop()))
    made.close()


async def test_a_wait_that_is_too_long_times_out_and_the_next_one_can_too(limit):
    for _ in range(2):
        with pytest.raises(TimeoutError), limit.of(0.01):
            await asyncio.Event().wait()
    assert not asyncio.current_task().cancelling()


async def test_an_earlier_waits_time_ends_neither_a_later_wait_nor_other_work(limit):
    for later in (60, None):
        with limit.of(0.001):
            pass
        with limit.of(later):
            assert await asyncio.sleep(0.02, "slept") == "slept"


async def test_a_short_wait_after_a_long_one_has_its_own_limit(limit):
    with limit.of(3600):
        pass
    with pytest.raises(TimeoutError), limit.of(0.01):
        await asyncio.Event().wait()


async def test_a_cancel_that_comes_with_the_timeout_stays_a_cancel(limit):
    async def wait():
        with limit.of(0.001):
            try:
                await asyncio.Event().wait()
            finally:
                task.cancel()

    task = asyncio.create_task(wait())
    await asyncio.wait([task])
    assert task.cancelled()
