"""A function's steps, waits and outputs, across crashes and deploys."""

import asyncio
import dataclasses
import sqlite3
import threading

import pydantic
import pytest
import uvloop

import anya2a
from anya2a._backends.durable import replay
from anya2a._model.access import Principal, only
from anya2a._model.limits import MAX_RECOVERIES
from anya2a._model.trace import TRACE_HEADERS
from tests.support.databases import sql
from tests.support.durable import Gate, across_a_crash, process
from tests.support.hubs import until


async def test_a_function_that_is_not_marked_has_the_same_calls_and_is_told_how_to_survive(db, gate):
    async def main(turn):
        numbers = [await turn.step(int, "1"), await turn.once(int, "2"), (await turn.call("other", "3")).text]
        await turn.sleep(0.01)
        await turn.write(numbers)
        await turn.step(gate)

    reply, _ = await across_a_crash(db, main, gate, other=lambda turn: turn.text)
    assert (reply.state, reply.artifacts[0].parts[0].data, gate.reached) == ("failed", [1, 2, "3"], 1)
    assert "mark its function with @anya2a.durable" in reply.reason


async def test_a_turn_that_began_unmarked_is_not_replayed_by_code_that_is_marked(db, gate):
    async def main(turn):
        await gate()

    reply, _ = await across_a_crash(db, main, gate, then=anya2a.durable(lambda turn: "again"))
    assert (reply.state, gate.reached) == ("failed", 1)


async def test_a_once_that_was_cut_off_is_unknown_and_its_caller_is_told(either_db, gate):
    @anya2a.durable
    async def main(turn):
        await turn.once(anya2a.step(gate, name="charge"))

    reply, _ = await across_a_crash(either_db, main, gate)
    assert (reply.state, gate.reached) == ("failed", 1)
    assert reply.reason.startswith("Outcome unknown: the once 'charge' was cut off")


async def test_retries_are_counted_across_a_crash_and_share_one_key(db, gate):
    keys = []

    @anya2a.step(retry=anya2a.Retry(count=3, first_delay=0.01), retry_on=OSError)
    async def flaky():
        keys.append(anya2a.current_turn().step_key)
        if len(keys) == 3:
            await gate()
        raise OSError(len(keys))

    @anya2a.durable
    async def main(turn):
        with pytest.raises(OSError, match="5"):
            await turn.step(flaky)
        with pytest.raises(ZeroDivisionError):
            await turn.step(anya2a.step(lambda: keys.append(turn.step_key) or 1 / 0, retry=3, retry_on=OSError))
        with pytest.raises(anya2a.Timeout, match=r"took over 0\.01 s"):
            await turn.step(anya2a.step(asyncio.sleep, timeout=0.01), 30)
        return "done"

    assert (await across_a_crash(db, main, gate))[0].text == "done"
    assert (len(keys), len(set(keys[:5])), len(set(keys))) == (6, 1, 2)


class Login(pydantic.BaseModel):
    token: pydantic.SecretStr


def annotated_loosely() -> dict:
    return {"raw": b"\xff"}


def annotated_wrongly() -> int:
    return "one"


def annotated_with_a_lock() -> "threading.Thread":
    return threading.current_thread()


@pytest.mark.parametrize(
    ("call", "why"),
    [
        (lambda turn: turn.step(object), "a object is not JSON"),
        (lambda turn: turn.step(lambda: [float("nan")]), "JSON has no nan"),
        (lambda turn: turn.step(lambda: {"a": b"x"}), "it holds bytes"),
        (lambda turn: turn.step(annotated_loosely), "it holds bytes"),
        (lambda turn: turn.step(lambda: Login(token="hunter2")), "it holds a secret"),
        (lambda turn: turn.step(annotated_wrongly), "annotated_wrongly cannot be stored: Expected `int`, got `str`"),
        (lambda turn: turn.step(annotated_with_a_lock), "cannot be stored"),
        (lambda turn: turn.step(lambda: (each for each in "ab")), "is a generator"),
        (lambda turn: turn.step(asyncio.sleep(0)), r"as in turn\.step\(fetch, url\)"),
        (lambda turn: turn.step("text"), "not a str"),
        (lambda turn: turn.once(anya2a.step(int, retry=1)), "a once never runs twice"),
        (lambda turn: turn.sleep("1h"), "a number of seconds"),
        (lambda turn: turn.sleep(None), "a number of seconds"),
        (lambda turn: turn.sleep(float("inf")), "a number of seconds"),
        (lambda turn: turn.call("nobody", "hi"), "no agent 'nobody'"),
        (lambda turn: turn.call("os:system", "hi"), "no agent 'os:system'"),
        (lambda turn: turn.call(3, "hi"), "not a int"),
        (lambda turn: turn.call("main"), "needs some content"),
        (lambda turn: turn.usage(tokens="many"), "as numbers"),
    ],
)
async def test_a_mistake_is_a_clear_error_at_its_call(db, call, why):
    @anya2a.durable
    async def main(turn):
        with pytest.raises(anya2a.UsageError, match=why):
            await call(turn)
        return "went on"

    async with process(db, main) as hub:
        assert (await hub.ask("go")).text == "went on"


async def test_a_turn_has_a_limit_of_steps(db, monkeypatch):
    monkeypatch.setattr(replay, "MAX_STEPS", 5)

    @anya2a.durable
    async def main(turn):
        while True:
            await turn.step(int)

    async with process(db, main) as hub:
        reply = await hub.ask("go")
        assert "A turn may have 5 steps" in await hub.view.cause(await hub.record(reply.task_id))


async def test_a_plain_functions_steps_run_in_its_own_thread(db, gate):
    @anya2a.durable
    def main(turn):
        own = sqlite3.connect(":memory:")  # It refuses any other thread.
        count = turn.step(lambda: own.execute("SELECT 41").fetchone()[0]) + len(turn.saved)
        turn.save({"seen": True})
        yield f"{count + 1} "
        turn.step(gate)
        yield turn.call("other", "hi").text
        own.close()

    reply, said = await across_a_crash(db, main, gate, other=lambda turn: "there")
    assert (reply.text, said) == ("42 there", ["42 ", "there"])


async def test_nothing_is_said_twice_and_text_goes_on_in_its_artifact(db, gate):
    @anya2a.durable
    async def main(turn):
        for _ in range(2):
            await turn.status("working", "Busy.")
            await turn.write("ha")
        await turn.write({"n": 1})
        await gate()
        await turn.write("ha")
        return "!"

    reply, said = await across_a_crash(db, main, gate)
    assert said == ["Busy.", "ha", "Busy.", "ha", "ha", "!"]
    assert [artifact.text for artifact in reply.artifacts] == ["hahaha!", ""]


async def test_new_code_may_reword_what_was_said_and_add_later_steps(either_db):
    @anya2a.durable
    async def old(turn):
        await turn.status("working", "Planning.")
        plan = await turn.step(str.upper, turn.text)
        return f"{plan} {(await turn.ask('Book?')).text}"

    @anya2a.durable
    async def new(turn):
        await turn.write("A new banner. ")
        await turn.status("working", "Making a plan.")
        plan = await turn.step(str.upper, turn.text)
        answer = await turn.ask("Book?")
        return f"{plan} {await turn.step(str.title, answer.text)}"

    async with process(either_db, old) as hub:
        asked = await hub.ask("rome")
    async with process(either_db, new) as hub:
        assert (await hub.ask("yes", task=asked.task_id)).text == "ROME Yes"
        assert await hub.said(asked.task_id) == ["Planning.", "Book?", "ROME Yes"]


@pytest.mark.parametrize("change", ["returns early", "raises", "step first", "result type", "not durable"])
async def test_code_that_does_not_match_leaves_the_task_to_a_replica_whose_code_does(either_db, change):
    ran = []

    def plan():
        return "a plan"

    def retyped() -> int: ...

    @anya2a.durable
    async def right(turn):
        return f"{await turn.step(plan)}: {(await turn.ask('Book?')).text}"

    async def wrong(turn):
        ran.append("wrong")
        await turn.write("From the wrong code.")
        if change == "step first":
            await turn.step(ran.append, "step")
        if change == "result type":
            await turn.step(anya2a.step(retyped, name="plan"))
        return 1 / (change != "raises")

    async with process(either_db, right) as hub:
        asked = await hub.ask("go")
        await hub.suspended(asked.task_id)
    async with process(either_db, wrong if change == "not durable" else anya2a.durable(wrong)) as first:
        first.hub.scheduler._replays._patience = 30
        answering = asyncio.create_task(first.ask("yes", task=asked.task_id))
        await until(lambda: _tried(first, asked.task_id))
        async with process(either_db, right):
            assert (await answering).text == "a plan: yes"
    assert ran == ([] if change == "not durable" else ["wrong"])


async def _tried(hub, task_id):
    return task_id in hub.hub.scheduler._replays._mismatched


async def test_saved_values_and_history_are_read_as_the_first_run_read_them(db, gate):
    seen = []

    @anya2a.durable
    async def main(turn):
        count = turn.context_saved.get("count", 0) + 1
        await turn.save({"mine": turn.saved.get("mine", 0) + 1}, context={"count": count})
        seen.append((turn.text, count, turn.saved["mine"], len(await turn.history())))
        if turn.text == "first":
            await turn.ask("Well?")
            seen.append(("later", turn.context_saved["count"]))
        return "ok"

    async with process(db, main) as hub:
        asked = await hub.ask("first", context="talk")
        await hub.suspended(asked.task_id)
        await hub.ask("second", context="talk")
        await hub.ask("yes", task=asked.task_id)
    assert seen == [("first", 1, 1, 0), ("second", 2, 1, 2), ("first", 1, 1, 0), ("later", 2)]


async def test_what_a_branch_writes_while_a_question_is_open_reaches_the_one_who_answers(db, gate):
    @anya2a.durable
    async def main(turn):
        async def beside():
            await turn.step(gate)
            await turn.write("Meanwhile. ")

        answer, _ = await asyncio.gather(turn.ask("Well?"), beside())
        return answer.text

    async with process(db, main) as hub:
        asked = await hub.ask("go")
        gate.is_open = True
        await hub.suspended(asked.task_id)
        assert (await hub.ask("Yes.", task=asked.task_id)).text == "Meanwhile. Yes."


async def test_a_question_that_loses_a_race_is_closed_and_the_next_can_be_asked(either_db):
    @anya2a.durable
    async def main(turn):
        racers = [asyncio.create_task(each) for each in (turn.ask("Quick?"), turn.sleep(0.1))]
        await asyncio.wait(racers, return_when=asyncio.FIRST_COMPLETED)
        racers[0].cancel()
        return (await turn.ask("Slow?")).text

    async with process(either_db, main) as hub:
        first = await hub.ask("go")
        await hub.suspended(first.task_id)
        with pytest.raises(anya2a.AgentError, match="closed"):
            await hub.ask("late", task=first.task_id, question=first.question_id)
        assert (await hub.ask("now", task=first.task_id)).text == "now"


async def test_a_question_asked_with_status_ends_the_run_and_its_answer_begins_another(db):
    @anya2a.durable
    async def main(turn):
        number = await turn.step(anya2a.step(int, key="same"), turn.text)
        if not turn.is_answer:
            await turn.status("input-required", "Another?")
            return None
        return f"{number} {(await turn.ask('Sure?')).text}"

    async with process(db, main) as hub:
        task_id = (await hub.ask("1")).task_id
        await hub.ask("2", task=task_id)
        await hub.suspended(task_id)
        assert (await hub.ask("yes", task=task_id)).text == "2 yes"


async def test_a_long_sleep_holds_no_lease_no_memory_and_no_other_turn_of_its_context(either_db):
    @anya2a.durable
    async def main(turn):
        if turn.text == "sleep":
            await turn.sleep(3600)
        return turn.text

    async with process(either_db, main) as hub:
        task_id = await hub.start("sleep", context="talk")
        assert (await hub.ask("next", context="talk")).text == "next"
        record = await hub.suspended(task_id)
        assert (record.state, round((record.wake - record.started) / 60_000)) == ("working", 60)
        assert not [task for task in asyncio.all_tasks() if task.get_name() in ("anya2a-durable", "anya2a-wait")]
        with pytest.raises(anya2a.AgentError, match="still working"):
            await hub.ask("Are you there?", task=task_id)
        assert (await hub.agent.cancel(task_id)).state == "canceled"


@pytest.mark.parametrize("busy", ["opts out", "asyncio.sleep", "thread", "event", "bare future"])
async def test_a_function_stays_in_memory_unless_all_of_it_provably_waits(db, busy):
    runs, event, future = [], asyncio.Event(), asyncio.Future()
    other = {
        "opts out": lambda: asyncio.sleep(0),
        "asyncio.sleep": lambda: asyncio.sleep(1.3),
        "thread": lambda: asyncio.to_thread(threading.Event().wait, 1.3),
        "event": event.wait,
        "bare future": lambda: future,
    }[busy]

    @anya2a.durable(suspend=busy != "opts out")
    async def main(turn):
        runs.append(1)
        return (await asyncio.gather(turn.ask("Well?"), other()))[0].text

    async with process(db, main) as hub:
        asked = await hub.ask("go")
        await asyncio.sleep(1.2)
        event.set(), future.set_result(None)
        assert ((await hub.ask("yes", task=asked.task_id)).text, runs) == ("yes", [1])


@pytest.mark.parametrize("new_loop", [asyncio.new_event_loop, uvloop.new_event_loop])
@pytest.mark.parametrize("shape", ["group", "wait", "as_completed", "semaphore", "generator"])
def test_a_function_is_suspended_however_it_joins_its_branches(db, new_loop, shape):
    async def body(turn):
        async def ask(limit):
            async with limit:
                return (await turn.ask("Well?")).text

        limit = asyncio.Semaphore(1 if shape == "semaphore" else 2)
        if shape in ("group", "generator"):
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(ask(limit)) for _ in "ab"]
        else:
            tasks = [asyncio.create_task(ask(limit)) for _ in "ab"]
            [await each for each in asyncio.as_completed(tasks)] if shape == "as_completed" else await asyncio.wait(
                tasks
            )
        return "".join(each.result() for each in tasks)

    async def generator(turn):
        yield await body(turn)

    async def check():
        async with process(db, anya2a.durable(generator if shape == "generator" else body)) as hub:
            reply = await hub.ask("go")
            await hub.suspended(reply.task_id)
            for answer in "ab":
                reply = await hub.ask(answer, task=reply.task_id)
        assert reply.text == "ab"
        assert type(asyncio.get_running_loop().call_soon).__name__ != "partial"

    with asyncio.Runner(loop_factory=new_loop) as runner:
        runner.run(check())


async def test_a_deploy_lets_a_running_once_finish_and_begins_nothing_new(db):
    ran = []

    async def charge():
        ran.append("charge")
        await asyncio.sleep(0.3)
        return "charged"

    @anya2a.durable
    async def main(turn):
        return await turn.once(charge), await turn.step(lambda: ran.append("mail") or " and told")

    async def has_begun():
        return ran

    async with process(db, main) as hub:
        task_id = await hub.start()
        await until(has_begun)
    assert (ran, sql(db, "SELECT holder, crashes FROM tasks")) == (["charge"], [(None, 0)])
    async with process(db, main) as hub:
        assert ((await hub.end_of(task_id)).text, ran) == ("charged and told", ["charge", "mail"])


async def test_a_turn_that_keeps_killing_its_process_is_failed_and_its_neighbour_is_not(db):
    poison, slow = Gate(), Gate()

    @anya2a.durable
    async def main(turn):
        await turn.step(poison if turn.text == "poison" else asyncio.sleep, *([] if turn.text == "poison" else [0.5]))
        await turn.step(slow)
        return "done"

    slow.is_open = True
    for crash in range(MAX_RECOVERIES + 1):
        async with process(db, main) as hub:
            if not crash:
                bystander, killer = await hub.start("bystander"), await hub.start("poison")
            await poison.until_reached(crash + 1)
            await hub.die()
    async with process(db, main) as hub:
        assert "died 6 times in a row" in (await hub.end_of(killer)).reason
        assert ((await hub.end_of(bystander)).text, poison.reached) == ("done", MAX_RECOVERIES + 1)


async def test_crashes_with_progress_between_them_do_not_add_up(db):
    gates = [Gate() for _ in range(MAX_RECOVERIES + 2)]

    @anya2a.durable
    async def main(turn):
        for gate in gates:
            await turn.step(gate)
        return "done"

    for gate in gates:
        async with process(db, main) as hub:
            task_id = task_id if gate is not gates[0] else await hub.start()  # noqa: F821
            await gate.until_reached()
            await hub.die()
        gate.is_open = True
    async with process(db, main) as hub:
        assert (await hub.end_of(task_id)).text == "done"


async def test_rights_are_checked_on_waking(db):
    @anya2a.durable
    async def main(turn):
        await turn.sleep(0.2)

    async with process(db, main, principal=Principal("ann")) as hub:
        task_id = await hub.start()
        await hub.die()
    async with process(db, main, principal=Principal("ann"), access=only("bob")) as hub:
        assert "may no longer use the agent" in (await hub.end_of(task_id)).reason


async def test_a_deadline_ends_a_suspended_task(db):
    @anya2a.durable
    async def main(turn):
        await turn.sleep(3600)

    async with process(db, main, deadline=2.2) as hub:
        await hub.suspended(task_id := await hub.start())
        assert (await hub.end_of(task_id)).reason == "The task ran past its deadline of 2.2 s."


async def test_usage_is_counted_once_and_the_trace_outlives_the_process(db, gate):
    traces = []

    async def model(turn):
        await turn.usage(input_tokens=10, output_tokens=1)

    @anya2a.durable
    async def main(turn):
        await turn.usage(input_tokens=1)
        await turn.step(model, turn)
        await turn.step(gate)
        return (await turn.call("other", "hi")).text

    token = TRACE_HEADERS.set(headers := {"traceparent": f"00-{'1' * 32}-{'2' * 16}-01"})
    async with process(db, main) as hub:
        task_id = await hub.start()
        await gate.until_reached()
        await hub.die()
    TRACE_HEADERS.reset(token)
    gate.is_open = True
    async with process(db, main, other=lambda turn: traces.append(TRACE_HEADERS.get()) or "ok") as hub:
        assert ((await hub.end_of(task_id)).usage, traces) == ({"input_tokens": 11, "output_tokens": 1}, [headers])


@dataclasses.dataclass
class Plain:
    city: str


class Model(pydantic.BaseModel):
    city: str


@pytest.mark.parametrize("kind", [Plain, Model])
async def test_connect_takes_a_function_which_may_return_a_model_or_a_dataclass(db, kind):
    async def planner(turn):
        return kind(city=turn.text)

    async with anya2a.connect(planner, db=db) as agent:
        assert (await agent.card()).name == "planner"
        assert (await agent.ask("Rome")).artifacts[0].parts[0].data == {"city": "Rome"}


def test_a_question_outlives_the_program_that_was_asked(db):
    @anya2a.durable
    def main(turn):
        return f"{turn.step(str.upper, turn.text)} {turn.ask('Book?', {'price': 3}).text}"

    with anya2a.connect_sync(main, db=db) as agent:
        assert agent.capabilities().durable_resume
        asked = agent.ask("rome")
    assert asked.question_parts == (anya2a.TextPart("Book?"), anya2a.DataPart({"price": 3}))
    with anya2a.connect_sync(main, db=db) as agent:
        assert agent.ask("yes", task=asked.task_id).text == "ROME yes"


async def test_a_function_that_exits_fails_its_task_and_nothing_else(db):
    @anya2a.durable
    async def main(turn):
        raise SystemExit

    async with process(db, main) as hub:
        assert [(await hub.ask("go")).state for _ in range(2)] == ["failed"] * 2


async def test_an_answer_carries_a_task_on_after_a_deploy_into_another_folder(either_db, tmp_path, monkeypatch):
    @anya2a.durable
    async def main(turn):
        return (await turn.ask("Well?")).text

    async with process(either_db, main) as hub:
        asked = await hub.ask("go")
    (tmp_path / "next").mkdir()
    monkeypatch.chdir(tmp_path / "next")
    async with process(either_db, main) as hub:
        assert (await asyncio.wait_for(hub.ask("yes", task=asked.task_id), 30)).text == "yes"
