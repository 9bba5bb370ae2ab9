"""The log's rules. They hold on both databases. Two hubs on one stand for two processes."""

import asyncio
import stat
from contextlib import aclosing

import pytest
from msgspec.structs import replace

from anya2a import AgentError, State, TaskNotCancelable, TaskNotFound, Timeout, Unreachable, UsageError
from anya2a._hub.events.journal import appending
from anya2a._hub.old_tasks import OldTasks
from anya2a._hub.scheduler import Options
from anya2a._model.content import FilePart, Message
from anya2a._model.errors import Declined
from anya2a._model.fold import fold
from anya2a._model.task import Query, Send
from anya2a._store.records import Append
from anya2a._wiring.hub import open_hub
from tests.support.databases import sql
from tests.support.hubs import begun, ended, freeze, function, opened, remote, say, tasks_of, text_of, until
from tests.support.standin import StandIn, counted


@pytest.fixture
def db(either_db):
    return either_db


async def test_an_event_is_committed_before_it_is_seen(db):
    async with opened(db) as tasks:
        async for event in tasks.stream(say("count 30 0.001")):
            assert sql(db, "SELECT max(last_event) FROM events")[0][0] >= event.cursor


async def test_a_reader_that_falls_behind_misses_nothing(db):
    async with opened(db) as tasks:
        events = tasks.stream(say("count 5000"))
        opening = await anext(events)
        await ended(tasks, opening.id)
        updates = [event async for event in events]
    assert [update.cursor for update in updates] == list(range(3, 3 + len(updates)))
    assert text_of(fold(updates, opening)) == counted(5000)


async def test_a_caller_that_goes_away_at_any_moment_leaves_no_task_stuck(db):
    async with opened(db) as tasks:
        for ticks in range(30):
            call = asyncio.create_task(tasks.send(say("count 3")))
            for _ in range(ticks):
                await asyncio.sleep(0)
            call.cancel()
    states = sql(db, "SELECT state FROM tasks")
    assert len(states) >= 29
    assert set(states) == {("completed",)}


async def test_another_owner_or_agent_cannot_tell_that_a_task_exists(db):
    async with open_hub(db, [function(), function(name="b")], Options(recover=False)) as hub:
        mine = await tasks_of(hub, "a", "ann").send(say("ask", context="shared", task_name="named"))
        real_id = (await tasks_of(hub, "a", "ann").list(Query())).tasks[0].id
        for other in (tasks_of(hub, "a", "bob"), tasks_of(hub, "b", "ann")):
            for task_id in (mine.id, real_id):
                for call in (other.get(task_id), other.cancel(task_id), other.send(say("x", task=task_id))):
                    with pytest.raises(TaskNotFound):
                        await call
            assert (await other.list(Query())).total == 0
            assert text_of(await other.send(say("history", context="shared", task_name="named"))) == ""
        assert (await tasks_of(hub, "a", "ann").get("named")).status.state is State.INPUT_REQUIRED


async def test_a_name_used_again_is_a_new_task_in_the_same_context(db):
    async with opened(db) as tasks:
        first = await tasks.send(say("one", task_name="mine"))
        second = await tasks.send(say("history", task_name="mine"))
        assert (second.id, second.context_id) == ("mine", first.context_id)
        assert text_of(await tasks.get("mine")) == "user: one | agent: one"
        assert (await tasks.list(Query())).total == 2


async def test_of_two_answers_at_once_one_is_taken(db):
    async with opened(db) as one, opened(db) as two:
        asked = await one.send(say("ask"))
        answers = [one.send(say("red", task=asked.id)), two.send(say("blue", task=asked.id))]
        results = await asyncio.gather(*answers, return_exceptions=True)
        [refusal] = [result for result in results if isinstance(result, AgentError)]
        assert refusal.code == -32004
        assert len([message for message in (await one.get(asked.id)).history if message.role == "user"]) == 2


async def test_cancel_racing_completion_leaves_one_terminal_state(db):
    async with opened(db) as tasks:
        for number in range(40):
            task = await tasks.send(say(f"count 2 {number / 20000:.5f}", wait=False))
            try:
                told = (await tasks.cancel(task.id)).status.state
            except TaskNotCancelable:
                told = State.COMPLETED
            assert (await tasks.get(task.id)).status.state is told


async def test_processes_share_events_cancels_and_answers(db, tmp_path):
    async with opened(db) as one, opened(db) as two:
        task_id = await begun(one, f"hold {tmp_path / 'gate'}")
        events = two.watch(task_id)
        opening = await anext(events)
        (tmp_path / "gate").touch()
        assert text_of(fold([event async for event in events], opening)) == "first second"

        assert (await two.cancel(await begun(one, "hold"))).status.state is State.CANCELED

        asked = await one.send(say("wait-for-answer"))
        assert (asked.status.state, asked.status.message.text) == ("input-required", "May I?")
        answered = await two.send(say("yes", task=asked.id))
        assert (answered.status.state, text_of(answered)) == ("completed", "You said yes.")
        assert [message.text for message in answered.history] == ["wait-for-answer", "May I?", "yes"]


async def test_a_live_question_times_out_and_can_be_canceled(db):
    async with opened(db) as tasks:
        asked = await tasks.send(say("wait-for-answer 0.05"))

        async def finished():
            return text_of(await tasks.get(asked.id)) == "No answer."

        assert await until(finished)
        assert (await tasks.cancel((await tasks.send(say("wait-for-answer"))).id)).status.state is State.CANCELED


@pytest.mark.parametrize("script", ["hold", "wait-for-answer"])
async def test_a_lapsed_turn_that_cannot_resume_fails_and_its_old_holder_is_fenced_out(db, script):
    async with opened(db) as one:
        task_id = await begun(one, script) if script == "hold" else (await one.send(say(script))).id
        record = await one.record(task_id)
        await freeze(one, db)
        async with opened(db) as two:
            task = await two.get(task_id)
        assert task.status.state is State.FAILED
        assert "interrupted" in task.status.message.text
        assert not await one.hub.log.append(record, Append(record.head + 5, bodies=[b'{"type":"message","parts":[]}']))
        await one.hub.scheduler.drain(0)
        assert await one.get(task_id) == task


async def test_a_late_holder_carries_on_if_no_one_took_over(db, tmp_path):
    async with opened(db, recover=True, lease=0.3) as tasks:
        task_id = await begun(tasks, f"hold {tmp_path / 'gate'}")
        sql(db, "UPDATE leases SET expires = 0")

        async def renewed():
            return not (await tasks.record(task_id)).lapsed

        await until(renewed)
        (tmp_path / "gate").touch()
        assert text_of(await ended(tasks, task_id)) == "first second"


async def test_another_definition_only_shows_the_task_as_interrupted(db):
    async with opened(db) as one:
        task_id = await begun(one, "hold")
        await freeze(one, db)
        async with opened(db, function(definition="other"), recover=True, lease=0.3) as two:
            for task in (await two.get(task_id), await ended(two, task_id), *(await two.list(Query())).tasks):
                assert task.status.state is State.UNKNOWN
                assert "interrupted" in task.status.message.text
            assert sql(db, "SELECT state, epoch FROM tasks") == [("working", 1)]
            assert (await two.cancel(task_id)).status.state is State.CANCELED
        await one.hub.scheduler.drain(0)


async def test_shutdown_is_not_cancel_and_a_one_shot_takes_over_only_the_task_it_names(db):
    with StandIn("1.0") as agent:
        async with opened(db, remote(agent.url)) as one:
            named, other = await begun(one, "hold"), await begun(one, "hold")
        assert sql(db, "SELECT count(*) FROM leases") == [(0,)]
        assert {task.status["state"] for task in agent.tasks.values()} == {"working"}
        agent.release()
        async with opened(db, remote(agent.url), lease=0.3) as two:
            assert text_of(await ended(two, named)) == "first second"
        assert sql(db, f"SELECT state FROM tasks WHERE id = '{other}'") == [("working",)]
        async with opened(db, remote(agent.url), recover=True) as three:

            async def recovered():
                return (await three.record(other)).state is State.COMPLETED

            await until(recovered)
        assert len(agent.received) == 2


async def test_shutdown_lets_short_work_finish_and_fails_the_rest_honestly(db):
    async with opened(db) as tasks:
        short, long = await begun(tasks, "count 5 0.01"), await begun(tasks, "hold")
        await tasks.hub.scheduler.drain(1)
        assert (await tasks.get(short)).status.state is State.COMPLETED
        assert "interrupted" in (await tasks.get(long)).status.message.text
        with pytest.raises(Declined, match="shutting down"):
            await tasks.send(say("late"))


async def test_a_conversation_gets_its_row_with_its_second_task_and_then_outlives_the_first(db):
    with StandIn("1.0") as agent:
        async with opened(db, remote(agent.url)) as tasks:
            first = await tasks.send(say("hello"))
            [theirs] = [task.context for task in agent.tasks.values()]
            assert sql(db, "SELECT count(*) FROM contexts") == [(0,)]
            with pytest.raises(AgentError, match="not like that"):
                await tasks.send(say("refuse -32602", context=first.context_id))
            await tasks.delete(first.id)
            await tasks.send(say("hello", context=first.context_id))
        assert [context for _, _, context in agent.received] == [None, theirs, theirs]


async def test_a_large_event_is_stored_whole_and_only_under_the_tasks_epoch(db):
    content = bytes(range(256)) * 5000

    async def answers(turn):
        await turn.write("before", turn.message.parts[0], "after")

    async with opened(db, function(answers)) as tasks:
        sent = await tasks.send(Send(Message((FilePart(content),), "user")))
        stored, record = await tasks.get(sent.id), await tasks.record(sent.id)
        assert (stored.history, stored.artifacts) == (sent.history, sent.artifacts)
        assert stored.history[0].parts == stored.artifacts[1].parts == (FilePart(content),)
        appending(change := Append(record.head), stored.history[0])
        assert not await tasks.hub.log.append(replace(record, epoch=record.epoch - 1), change)
        assert (await tasks.record(sent.id)).head == record.head


async def test_an_agent_that_will_not_cancel_is_not_said_to_have_stopped(db):
    with StandIn("0.3", cancels=False) as agent:
        async with opened(db, remote(agent.url)) as tasks:
            task_id = await begun(tasks, "hold")
            with pytest.raises(TaskNotCancelable, match="would not stop"):
                await tasks.cancel(task_id)
            agent.release()
            assert text_of(await ended(tasks, task_id)) == "first second"


async def test_a_question_stands_when_its_answer_could_not_be_delivered(db):
    with StandIn("1.0") as agent:
        async with opened(db, remote(agent.url)) as tasks:
            asked = await tasks.send(say("ask"))
            with pytest.raises(AgentError, match="not like that"):
                await tasks.send(say("refuse -32602", task=asked.id))
            assert (await tasks.send(say("red", task=asked.id))).status.state is State.COMPLETED
            asked = await tasks.send(say("ask"))
            agent.close()
            with pytest.raises(Unreachable):
                await tasks.send(say("red", task=asked.id))
            status = (await tasks.get(asked.id)).status
            assert (status.state, status.message.text) == ("input-required", "Which one?")


async def test_a_deadline_fails_the_task_and_tells_the_agent(db):
    with StandIn("1.0") as agent:
        async with opened(db, remote(agent.url, deadline=1)) as tasks:
            with pytest.raises(Timeout) as error:
                await tasks.send(say("hold"))
            assert "deadline of 1 s" in (await tasks.get(error.value.task_id)).status.message.text
        assert [task.status["state"] for task in agent.tasks.values()] == ["canceled"]


async def test_retention_removes_only_finished_tasks_of_the_agents_served(db):
    async with opened(db, function(definition="another project")) as other:
        kept = [(await other.send(say("hello"))).id]
    async with opened(db) as tasks:
        OldTasks(tasks.hub, None, 0.2).start()
        kept += [(await tasks.send(say("ask"))).id, await begun(tasks, "hold")]
        await tasks.send(say("hello", context="gone"))

        async def removed():
            return sql(db, "SELECT id FROM tasks ORDER BY id") == [(task_id,) for task_id in kept]

        await until(removed)
        assert sql(db, "SELECT DISTINCT task_id FROM events ORDER BY 1") == [(task_id,) for task_id in kept]
        assert sql(db, "SELECT * FROM contexts WHERE id = 'gone'") == []
        await tasks.cancel(kept[-1])


async def test_a_question_is_closed_a_week_after_its_agent_left_the_project(db):
    async with opened(db) as tasks:
        old, recent = [(await tasks.send(say("ask"))).id for _ in range(2)]
    sql(db, f"UPDATE tasks SET updated = updated - 8 * 86400000 WHERE id = '{old}'")

    async def states():
        found = dict(sql(db, "SELECT id, state FROM tasks"))
        return found[old] == "failed" and found

    async with opened(db, function(name="other")) as tasks:
        OldTasks(tasks.hub, "one", None).start()
        assert await until(states) == {old: "failed", recent: "input-required"}


async def test_pages_cover_every_task_once(db):
    async with opened(db) as tasks:
        made = {task.id for task in await asyncio.gather(*(tasks.send(say("hi")) for _ in range(25)))}
        pages = [await tasks.list(Query(page_size=10))]
        while pages[-1].next_token:
            pages.append(await tasks.list(Query(page_size=10, page_token=pages[-1].next_token)))
        listed = [task for page in pages for task in page.tasks]
        since = await tasks.list(Query(since=listed[0].status.timestamp))
    assert ([len(page.tasks) for page in pages], {page.total for page in pages}) == ([10, 10, 5], {25})
    assert {task.id for task in listed} == made
    assert not any(task.artifacts for task in listed)
    assert listed[0] in since.tasks


async def test_a_turn_can_call_the_other_agents_as_its_owner(db):
    async def chief(turn):
        return (await turn.call("a", "delegated")).text

    async with open_hub(db, [function(name="a/default"), function(chief, "chief")], Options(recover=False)) as hub:
        assert text_of(await tasks_of(hub, "chief", "ann").send(say("go"))) == "delegated"
        assert (await tasks_of(hub, "a/default", "ann").list(Query())).total == 1


async def test_saved_values_reach_later_turns_in_another_process(db):
    async def agent(turn):
        await turn.save({"n": turn.saved.get("n", 0) + 1}, context={"n": turn.context_saved.get("n", 0) + 1})
        await turn.status("input-required", f"{turn.saved['n']} {turn.context_saved['n']}")

    async with opened(db, function(agent)) as tasks:
        first = await tasks.send(say("a"))
    async with opened(db, function(agent)) as tasks:
        assert (await tasks.send(say("b", task=first.id))).status.message.text == "2 2"
        assert (await tasks.send(say("c", context=first.context_id))).status.message.text == "1 3"


async def test_the_files_are_private_and_many_can_create_them_at_once(tmp_path):
    db = tmp_path / "log.db"

    async def use():
        async with opened(db) as tasks, aclosing(tasks.stream(say("hi"))) as events:
            await anext(events)
            return {stat.S_IMODE(path.stat().st_mode) for path in db.parent.glob("log.db*")}

    assert await asyncio.gather(*(use() for _ in range(6))) == [{0o600}] * 6


async def test_a_database_that_is_not_ours_to_read_is_refused_and_left_alone(tmp_path):
    db = tmp_path / "log.db"
    async with opened(db):
        pass
    sql(db, "PRAGMA user_version = 99")
    sql(tmp_path / "other.db", "CREATE TABLE theirs (x)")
    (tmp_path / "text.db").write_text("Not a database at all. " * 50)
    cases = {db: "newer anya2a.*99", tmp_path / "other.db": "another program", tmp_path / "text.db": "not a database"}
    for path, why in cases.items():
        before = path.read_bytes()
        with pytest.raises(UsageError, match=why):
            async with opened(path):
                pass
        assert path.read_bytes() == before
