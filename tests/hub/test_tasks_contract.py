"""One suite for the `Tasks` interface, run on the hub and on the remote client in each dialect."""

import uuid
from contextlib import aclosing

import pytest

from anya2a import AgentError, State, TaskNotCancelable, TaskNotFound
from anya2a._client.options import Options
from anya2a._client.remote import Remote
from anya2a._model.fold import fold
from anya2a._model.task import ArtifactUpdate, Query, Task
from anya2a._wire.call import Call, Op, with_message
from tests.support.hubs import SCRIPTED, opened, say, text_of, until
from tests.support.processes import Gateway
from tests.support.standin import counted


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("contract"), SCRIPTED) as gateway:
        yield gateway


@pytest.fixture(params=["hub", "1.0", "1.0-rest", "0.3", "0.3-rest", "0.2", "0.1"])
async def tasks(request, tmp_path, gateway):
    if request.param == "hub":
        async with opened(tmp_path / "log.db") as tasks:
            yield tasks
    else:
        remote = Remote(Options(url=gateway.url, dialect=request.param))
        yield remote
        await remote.aclose()


async def send(tasks, request):
    """The hub has a send of its own, for the fronts. The remote client always streams."""
    if not isinstance(tasks, Remote):
        return await tasks.send(request)
    if not request.wait:
        return await tasks.call(Call(Op.SEND, send=with_message(request, id=str(uuid.uuid4()))), Task)
    opening, *updates = [event async for event in tasks.stream(request)]
    return fold(updates, opening)


async def holding(tasks, gate=""):
    """The id of a task that has begun its answer, and whose stream has been dropped."""
    async with aclosing(tasks.stream(say(f"hold {gate}"))) as events:
        async for event in events:
            if isinstance(event, ArtifactUpdate):
                return event.task_id
    raise AssertionError("the agent wrote nothing")


async def test_card(tasks):
    assert (await tasks.card()).name == "scripted"


async def test_send_waits_and_get_agrees(tasks):
    task = await send(tasks, say("count 5"))
    stored = await tasks.get(task.id)
    assert (task.status.state, text_of(task)) == (stored.status.state, text_of(stored)) == ("completed", counted(5))


async def test_a_stream_opens_with_the_task_and_folds_to_it(tasks):
    opening, *updates = [event async for event in tasks.stream(say("count 5"))]
    assert isinstance(opening, Task) and not opening.artifacts
    assert {update.task_id for update in updates} == {opening.id}
    task = fold(updates, opening)
    assert (task.status.state, text_of(task)) == ("completed", counted(5))


async def test_a_send_that_does_not_wait_still_finishes(tasks):
    task = await send(tasks, say("count 3 0.01", wait=False))

    async def finished():
        return (await tasks.get(task.id)).status.state is State.COMPLETED

    assert await until(finished)


async def test_an_answer_continues_the_task(tasks):
    asked = await send(tasks, say("ask"))
    assert (asked.status.state, asked.status.message.text) == ("input-required", "Which one?")
    done = await send(tasks, say("red", task=asked.id))
    assert (done.id, done.context_id, text_of(done)) == (asked.id, asked.context_id, "You chose red.")


async def test_watch_gives_what_was_missed_and_then_the_rest(tasks, tmp_path):
    events = tasks.watch(await holding(tasks, tmp_path / "gate"))
    opening = await anext(events)
    assert text_of(opening) == "first "
    (tmp_path / "gate").touch()
    task = fold([event async for event in events], opening)
    assert (task.status.state, text_of(task)) == ("completed", "first second")


@pytest.mark.parametrize(("script", "state"), [("hello", "completed"), ("ask", "input-required")])
async def test_watching_a_settled_task_gives_just_the_task(tasks, script, state):
    task = await send(tasks, say(script))
    assert [event.status.state async for event in tasks.watch(task.id)] == [state]


async def test_cancel_stops_running_and_paused_tasks_once(tasks):
    for task_id in (await holding(tasks), (await send(tasks, say("ask"))).id):
        assert (await tasks.cancel(task_id)).status.state is State.CANCELED
        with pytest.raises(TaskNotCancelable):
            await tasks.cancel(task_id)


async def test_a_working_task_takes_no_message(tasks):
    task_id = await holding(tasks)
    with pytest.raises(AgentError, match="still working") as error:
        await send(tasks, say("more", task=task_id))
    assert error.value.code == -32004
    assert (await tasks.cancel(task_id)).status.state is State.CANCELED


async def test_unknown_tasks(tasks):
    for call in (tasks.get, tasks.cancel, lambda task_id: anext(tasks.watch(task_id))):
        with pytest.raises(TaskNotFound):
            await call("nothing")


async def test_list_is_newest_first_where_the_dialect_has_it(tasks, request):
    first = await send(tasks, say("one"))
    second = await send(tasks, say("ask", context=first.context_id))
    query = Query(context_id=first.context_id)
    if request.node.callspec.id in ("0.3", "0.2", "0.1"):
        with pytest.raises(AgentError, match="no way to list"):
            await tasks.list(query)
        return
    assert [task.id for task in (await tasks.list(query)).tasks] == [second.id, first.id]
    paused = await tasks.list(Query(context_id=first.context_id, state=State.INPUT_REQUIRED))
    assert [task.id for task in paused.tasks] == [second.id]
