"""The fifteen traps that users of other durable execution systems report."""

import asyncio
import dataclasses
import datetime
import os
import subprocess
import sys
import threading
import urllib.error
import uuid

import aiohttp
import httpx2
import pydantic
import pytest

import anya2a
from anya2a._model.limits import MAX_RESULT
from tests.support.durable import across_a_crash, process
from tests.support.hubs import until


async def after(seconds, value):
    await asyncio.sleep(seconds)
    return value


@pytest.mark.parametrize("how", ["gather", "group"])
async def test_1_branches_get_their_own_results_whatever_order_they_finished_in(either_db, gate, how):
    ran, orders = [], []

    async def work(name, seconds):
        ran.append(name)
        return await after(seconds, name)

    @anya2a.durable
    async def main(turn):
        order = []

        async def branch(name, seconds):
            order.append(await turn.step(work, name, seconds))
            await turn.status("working", name) if name == "b" else None
            order.append(await turn.step(uuid.uuid4))  # Alike in each branch, so only their order tells them apart.

        jobs = [branch("a", 0.06), branch("b", 0), branch("c", 0)]
        if how == "gather":
            await asyncio.gather(*jobs)
        else:
            async with asyncio.TaskGroup() as group:
                [group.create_task(job) for job in jobs]
        orders.append(order)
        await turn.step(gate)
        return "done"

    reply, _ = await across_a_crash(either_db, main, gate)
    assert (reply.text, sorted(ran)) == ("done", ["a", "b", "c"])
    assert orders[0] == orders[1] and orders[0].index("b") < orders[0].index("a")


@pytest.mark.parametrize("slower", [0, 0.05, 30])
async def test_2_a_race_has_the_same_winner_and_its_losers_stay_canceled(db, gate, slower):
    seen, ran = [], []

    async def work(name, seconds):
        ran.append(name)
        return await after(seconds, name)

    @anya2a.durable
    async def main(turn):
        runners = [asyncio.create_task(turn.step(work, name, 0 if name == "c" else slower)) for name in "abcd"]
        done, pending = await asyncio.wait(runners, return_when=asyncio.FIRST_COMPLETED)
        [each.cancel() for each in pending]
        later = [turn.step(after, seconds, seconds) for seconds in (0.04, 0, 0.02)]
        seen.append(([each.result() for each in done], [await each for each in asyncio.as_completed(later)]))
        await turn.step(gate)
        return "done"

    reply, _ = await across_a_crash(db, main, gate)
    assert (reply.text, len(ran), len(seen[0][0])) == ("done", 4, 1)
    assert seen[0] == seen[1] == (["c"] if slower else seen[0][0], [0, 0.02, 0.04])


async def test_3_a_timeout_is_a_stored_time_that_a_restart_does_not_move(db):
    @anya2a.durable
    async def main(turn):
        return "no answer" if await turn.ask("Well?", timeout=2.5) is None else "answered"

    async with process(db, main) as first:
        asked = await first.ask("go")
        wake = (await first.suspended(asked.task_id)).wake
        await first.die()
    async with process(db, main) as second:
        assert (await second.record(asked.task_id)).wake == wake
        await until(lambda: _has_ended(second, asked.task_id))
        assert (await second.end_of(asked.task_id)).text == "no answer"
        assert (await second.record(asked.task_id)).updated >= wake


async def _has_ended(hub, task_id):
    return (await hub.record(task_id)).phase == "ended"


@pytest.mark.parametrize("how", ["timeout", "wait_for", "around gather", "wait", "late"])
async def test_3_asyncios_timeouts_are_refused_around_a_wait(db, how):
    @anya2a.durable
    async def main(turn):
        if how == "timeout":
            async with asyncio.timeout(60):
                await turn.sleep(3600)
        elif how == "wait_for":
            await asyncio.wait_for(turn.sleep(3600), 60)
        elif how == "around gather":
            async with asyncio.timeout(60):
                await asyncio.gather(turn.sleep(3600), turn.step(int))
        else:
            sleep = asyncio.create_task(turn.sleep(3600))
            await asyncio.sleep(0.01) if how == "late" else None
            await asyncio.wait([sleep], timeout=60)
            await sleep

    async with process(db, main) as hub:
        reply = await hub.ask("go")
        assert reply.state == "failed"
        assert "Give that call timeout=" in await hub.view.cause(await hub.record(reply.task_id))


async def test_3_asyncios_timeout_around_a_step_takes_the_same_branch_again(db, gate):
    ran = []

    async def slow():
        ran.append(1)
        await asyncio.sleep(0 if ran[1:] else 30)

    @anya2a.durable
    async def main(turn):
        waiting = asyncio.create_task(turn.sleep(0.01))  # Beside the timeout, and not under it.
        try:
            await asyncio.wait_for(turn.step(slow), 0.3)
            branch = "in time"
        except TimeoutError:
            branch = "late"
        await waiting
        await turn.step(gate)
        return branch

    assert ((await across_a_crash(db, main, gate))[0].text, ran) == ("late", [1])


class Declined(Exception):
    def __init__(self, card, *, code):
        super().__init__(f"{card} was declined")
        self.code, self.socket = code, object()


class Order(pydantic.BaseModel):
    count: int
    day: datetime.date = datetime.date(2026, 1, 2)


REQUEST = aiohttp.RequestInfo("http://x/", "GET", {}, "http://x/")


def raised_by(work):
    with pytest.raises(Exception) as caught:
        work()
    return caught.value


@pytest.mark.parametrize(
    ("error", "kind", "facts"),
    [
        (Declined("visa", code=51), Declined, {"code": 51}),
        (KeyError("k"), KeyError, {"args": ("k",)}),
        (raised_by(lambda: open("/no/such/file")), FileNotFoundError, {"errno": 2, "filename": "/no/such/file"}),  # noqa: SIM115
        (subprocess.CalledProcessError(3, "ls"), subprocess.CalledProcessError, {"returncode": 3}),
        (anya2a.AgentError("No.", code=-32602, task_id="t"), anya2a.AgentError, {"code": -32602, "task_id": "t"}),
        (ExceptionGroup("two", [Declined("a", code=1), ValueError()]), ExceptionGroup, {"message": "two"}),
        (raised_by(lambda: Order(count="many")), ValueError, {}),
        (raised_by(lambda: b"\xff".decode()), UnicodeDecodeError, {}),
        (urllib.error.HTTPError("http://x/", 404, "Gone", {}, None), urllib.error.HTTPError, {"code": 404}),
        (subprocess.CalledProcessError(1, "ls", stderr=b"\xff"), subprocess.CalledProcessError, {"stderr": b"\xff"}),
        (aiohttp.ClientResponseError(REQUEST, (), status=404), aiohttp.ClientResponseError, {"status": 404}),
    ],
)
async def test_4_an_error_is_rebuilt_alike_on_the_first_run_and_on_a_replay(db, gate, error, kind, facts):
    seen = []

    def fail():
        raise error

    @anya2a.durable
    async def main(turn):
        try:
            await turn.step(fail)
        except kind as caught:
            seen.append(
                (type(caught).__name__, str(caught), {name: getattr(caught, name) for name in facts}, caught is error)
            )
        await turn.step(gate)
        return "done"

    assert (await across_a_crash(db, main, gate))[0].text == "done"
    assert seen == [(kind.__name__, str(error), facts, False)] * 2


async def test_4_an_errors_response_keeps_its_plain_fields_and_says_what_it_lacks(db):
    def fetch():
        httpx2.Response(404, request=httpx2.Request("GET", "http://x/")).raise_for_status()

    @anya2a.durable
    async def main(turn):
        try:
            await turn.step(fetch)
        except httpx2.HTTPStatusError as error:
            with pytest.raises(AttributeError, match="Catch the error inside the step"):
                error.response.json()
            return error.response.status_code

    async with process(db, main) as hub:
        assert (await hub.ask("go")).text == "404"


async def test_4_an_error_whose_class_is_defined_in_the_function_is_caught_on_a_replay(db, gate):
    @anya2a.durable
    async def main(turn):
        class Local(Exception):
            pass

        def fail():
            raise Local

        try:
            await turn.step(fail)
        except Local:
            await turn.step(gate)
        return "caught"

    assert (await across_a_crash(db, main, gate))[0].text == "caught"


@pytest.mark.parametrize("plain", [False, True])
async def test_5_finally_stores_and_sends_nothing_at_a_suspension(db, plain):
    unwound, released = [], []

    @anya2a.durable
    async def main(turn):
        try:
            await turn.ask("Well?")
        finally:
            unwound.append(1)
            await turn.write("bye")
            await turn.step(released.append, 1)

    @anya2a.durable
    def blocking(turn):
        try:
            turn.ask("Well?")
        finally:
            unwound.append(1)
            turn.write("bye")
            turn.step(released.append, 1)

    async with process(db, blocking if plain else main) as hub:
        asked = await hub.ask("go")
        await hub.suspended(asked.task_id)
        await asyncio.sleep(0.05)
        assert (unwound, released, await hub.said(asked.task_id)) == ([1], [], ["Well?"])
        assert ((await hub.ask("yes", task=asked.task_id)).text, released) == ("bye", [1])


@pytest.mark.parametrize("then", ["returns", "tries again"])
async def test_6_code_that_swallows_the_unwinding_changes_nothing(db, then):
    tries = []

    @anya2a.durable
    async def main(turn):
        async def branch():
            for _ in range(25):
                try:
                    return (await turn.ask("Well?")).text
                except BaseException:
                    tries.append(1)
                    if then == "returns":
                        break
            return "swallowed"

        return (await asyncio.gather(branch()))[0]

    async with process(db, main) as hub:
        asked = await hub.ask("go")
        await hub.suspended(asked.task_id)
        assert tries and (await hub.agent.get(asked.task_id)).state == "input-required"
        assert (await hub.ask("yes", task=asked.task_id)).text == "yes"
    then = "returns"  # Or the loop would close only after the branch's last try.


async def test_7_a_step_in_a_step_is_refused_and_a_call_in_one_is_keyed_beneath_it(db, gate):
    refused = []

    async def outer(turn):
        for inner in (turn.step(int), turn.once(int), turn.sleep(1), turn.ask("Well?"), turn.save({"a": 1})):
            with pytest.raises(anya2a.UsageError, match="inside a step"):
                await inner
            refused.append(1)
        reply = await turn.call("other", "hi")
        await gate()
        return reply.text

    @anya2a.durable
    async def main(turn):
        return await turn.step(outer, turn)

    calls = []
    reply, _ = await across_a_crash(db, main, gate, other=lambda turn: calls.append(1) or "once")
    assert (reply.text, calls, len(refused)) == ("once", [1], 10)


async def test_8_changed_steps_fail_the_task_by_name_and_run_nothing(either_db):
    ran = []

    def plan(city):
        ran.append(city)

    def version(city):
        @anya2a.durable
        async def main(turn):
            await turn.step(plan, city)
            await turn.ask("Book?")

        return main

    async with process(either_db, version("Paris")) as old:
        asked = await old.ask("go")
    async with process(either_db, version("Rome")) as new:
        await until(lambda: _has_ended(new, asked.task_id))
        reply = await new.end_of(asked.task_id)
    assert (reply.state, ran) == ("failed", ["Paris"])
    assert "The step 'plan' is in the log, but is not reached again" in reply.reason


async def test_9_a_result_over_the_limit_fails_its_step_for_good(db):
    ran = []

    def large():
        ran.append(1)
        return "x" * MAX_RESULT

    @anya2a.durable
    async def main(turn):
        try:
            await turn.step(anya2a.step(large, retry=3))
        except anya2a.UsageError as error:
            return error.message

    async with process(db, main) as hub:
        said = (await hub.ask("go")).text
    assert f"step large cannot be stored: it has {MAX_RESULT + 2:,} bytes, and the limit is {MAX_RESULT:,}" in said
    assert ran == [1]


async def test_10_a_cancel_interrupts_an_async_step_and_leaves_a_once_unknown(db, gate):
    stopped = []

    async def charge():
        try:
            await gate()
        finally:
            stopped.append(1)

    @anya2a.durable
    async def main(turn):
        await turn.once(charge)

    async with process(db, main) as hub:
        task_id = await hub.start()
        await gate.until_reached()
        assert (await hub.agent.cancel(task_id)).state == "canceled"
        assert (stopped, [step.state for step in (await hub.tree(task_id)).children]) == ([1], ["cut off"])


async def test_10_no_attempt_runs_beside_a_thread_that_timed_out(db):
    running, most, attempts = [], [], []

    def slow():
        running.append(1)
        most.append(len(running))
        attempts.append(1)
        threading.Event().wait(0 if attempts[1:] else 0.6)
        running.pop()
        return "second"

    @anya2a.durable
    async def main(turn):
        text = await turn.step(anya2a.step(slow, timeout=0.2, retry=anya2a.Retry(count=1, first_delay=0)))
        with pytest.raises(anya2a.OutcomeUnknown, match=r"took over 0\.01 s"):
            await turn.once(anya2a.step(after, timeout=0.01), 30, None)
        return text

    async with process(db, main) as hub:
        assert ((await hub.ask("go")).text, most) == ("second", [1, 1])


@pytest.mark.parametrize("second", [("The ", "real one."), ()])
async def test_11_a_steps_next_attempt_replaces_what_it_streamed(db, gate, second):
    async def stream(turn):
        for piece in second if gate.is_open else ("A ", "false ", "start", {"n": 1}):
            await turn.write(piece)
        await gate()

    @anya2a.durable
    async def main(turn):
        await turn.write("Before.")
        await turn.step(stream, turn)
        return "After."

    reply, _ = await across_a_crash(db, main, gate)
    assert reply.text.split("\n") == ["Before.", *(["The real one."] if second else []), "After."]
    assert all(type(part) is anya2a.TextPart for artifact in reply.artifacts for part in artifact.parts)


@dataclasses.dataclass
class Point:
    x: int
    raw: bytes = b"\xff"


async def test_12_the_first_run_gets_the_decoded_copy(db, gate):
    seen, point = [], Point(1)

    def annotated() -> "dict[int, tuple[Point, Order]]":
        return {1: (point, Order(count=2))}

    @anya2a.durable
    async def main(turn):
        steps = (annotated, lambda: (1, {2}), lambda: b"\xff", datetime.date.today)
        seen.append([await turn.step(each) for each in steps])
        await turn.step(gate)

    await across_a_crash(db, main, gate)
    assert seen[0] == seen[1] and seen[0][:3] == [{1: (point, Order(count=2))}, [1, [2]], b"\xff"]
    assert seen[0][0][1][0] is not point and type(seen[0][3]) is datetime.date


DIGESTS = """
import dataclasses, pydantic
from anya2a._backends.durable.values import digest_of
class Model(pydantic.BaseModel):
    tags: set[str]
letters = set("abcdefgh")
values = [letters, dict.fromkeys(letters), {(each, 1): 1 for each in letters}, {*letters, 1}, Model(tags=letters)]
print(*map(digest_of, [*values, object()]))
"""


@pytest.mark.process
def test_13_arguments_have_the_same_digest_in_every_process():
    def digests(seed):
        env = {**os.environ, "PYTHONHASHSEED": seed}
        return subprocess.run([sys.executable, "-c", DIGESTS], env=env, capture_output=True, check=True).stdout.split()

    assert digests("1") == digests("2") and len(set(digests("3"))) >= 5


async def test_13_a_key_stands_for_arguments_that_change(db, gate):
    ran = []

    @anya2a.durable
    async def main(turn):
        await turn.step(anya2a.step(ran.append, key="first"), uuid.uuid4())
        await turn.step(gate)
        return "done"

    assert ((await across_a_crash(db, main, gate))[0].text, len(ran)) == ("done", 1)


async def test_14_parallel_questions_come_one_at_a_time_and_each_gets_its_own_answer(either_db):
    @anya2a.durable
    async def main(turn):
        answers = await asyncio.gather(*(turn.ask(f"{name}?") for name in "ABC"))
        return " ".join(answer.text for answer in answers)

    reply, closed = None, []
    for number in range(4):
        async with process(either_db, main) as hub:
            if reply is None:
                reply = await hub.ask("go")
            else:
                for question in closed:
                    with pytest.raises(anya2a.AgentError, match="closed"):
                        await hub.ask("stale", task=reply.task_id, question=question)
                closed.append(reply.question_id)
                reply = await hub.ask(reply.question[0].lower(), task=reply.task_id, question=reply.question_id)
            await hub.die() if number % 2 else None
    assert reply.text == "a b c"


@pytest.mark.parametrize("end", ["completes", "raises", "is canceled", "asks"])
async def test_15_however_a_child_settles_its_suspended_parent_wakes(either_db, gate, end):
    async def child(turn):
        await gate()
        if end == "asks":
            await turn.status("input-required", "Well?")
        return 1 / (end != "raises")

    @anya2a.durable
    async def main(turn):
        return " ".join(reply.state for reply in await asyncio.gather(*(turn.call("child", n) for n in "ab")))

    async with process(either_db, main, child=child) as hub:
        task_id = await hub.start()
        await hub.suspended(task_id)
        if end == "is canceled":
            await asyncio.gather(*(hub.view.tasks().cancel(each.id) for each in await hub.family(task_id)))
        gate.is_open = True
        state = {"completes": "completed", "raises": "failed", "is canceled": "canceled", "asks": "input-required"}[end]
        assert (await hub.end_of(task_id)).text == f"{state} {state}"


async def test_15_a_child_that_ends_while_its_parent_is_being_suspended_wakes_it(either_db, gate):
    async def child(turn):
        await gate()
        return "late"

    @anya2a.durable
    async def main(turn):
        return (await turn.call("child", "hi")).text

    async with process(either_db, main, child=child) as hub:
        task_id = await hub.start()
        await gate.until_reached()
        turn, [made] = hub.hub.scheduler.runs[task_id].turn, await hub.family(task_id)
        append, held = hub.hub.log.append, []

        async def after_the_child(record, change):
            held.append(1)
            gate.is_open = True
            await until(lambda: _has_ended(hub, made.id))
            return await append(record, change)

        def delaying(record, change):
            return (
                asyncio.ensure_future(after_the_child(record, change)) if change.suspension else append(record, change)
            )

        turn._log.append = delaying
        assert ((await hub.end_of(task_id)).text, held) == ("late", [1])
