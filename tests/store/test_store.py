"""The tables beside the events, and what two processes may do to them at once. All of it holds on both databases."""

import asyncio
import time
from contextlib import aclosing

import pytest
from msgspec.structs import replace

from anya2a import AgentError, State, TaskNotFound
from anya2a._hub.accounts import create_key, revoke_key
from anya2a._hub.admission import Chat
from anya2a._model.persona import Persona
from anya2a._model.stored import ChatLink
from anya2a._model.task import Query
from anya2a._model.webhook import Webhook
from anya2a._store.records import Append, Scope, now_ms
from tests.support.databases import sql
from tests.support.hubs import begun, freeze, opened, say, tasks_of, text_of, until


@pytest.fixture
async def one(either_db):
    async with opened(either_db) as tasks:
        yield tasks
        await tasks.hub.scheduler.drain(0)


@pytest.fixture
async def two(either_db, one):
    async with opened(either_db) as tasks:
        yield tasks


async def test_a_key_is_in_force_until_it_expires_or_is_revoked(one, two, either_db):
    theirs = two.hub.log.keys

    async def state_of(key):
        return (found := await theirs.find(key)) and (found.owner, found.groups, found.state(now_ms()))

    times = (None, now_ms() + 600_000, now_ms() - 1000)
    lasting, later, expired = [await create_key(one.hub, "ann", at, ["hr"]) for at in times]
    states = [await state_of(key) for key in (lasting, later, expired, "other")]
    assert states == [*(("ann", ("hr",), state) for state in ("active", "active", "expired")), None]
    assert (await revoke_key(one.hub, lasting), await revoke_key(one.hub, "other")) == (True, False)
    assert (await state_of(lasting))[2] == "revoked"
    assert [key.id in lasting for key in await theirs.all() if key.revoked] == [True]
    assert later[-64:] not in repr(sql(either_db, "SELECT * FROM api_keys"))


async def test_personas_are_kept_by_owner_and_limited_across_processes(one, two):
    ours, theirs = one.hub.log.personas, two.hub.log.personas
    for owner in map(str, range(10)):
        made = await asyncio.gather(*(each.create(owner, Persona("Ann"), 3) for each in (ours, theirs) * 3))
        assert await ours.ids_of(owner) == sorted(each.id for each in made if each)
        assert made.count(None) == 3
    first = (await theirs.of("0"))[0]
    changed = replace(first, persona=Persona("Bob", instructions="Ünïcode \0"))
    assert await ours.update(first, changed.persona)
    assert not await theirs.update(first, Persona("Cy"))
    assert await theirs.get(first.id) == changed
    assert [await ours.delete(first.id), await theirs.delete(first.id)] == [1, 0]
    assert not await ours.update(changed, first.persona)
    assert len(await ours.of(None)) == 29


async def test_a_webhook_is_delivered_by_one_process_and_keeps_its_cursor(one, two):
    task = await one.send(say("count 3"))
    hook = await one.set_webhook(task.id, Webhook("https://example.com/", "h"))
    ours, theirs = one.hub.log.webhooks, two.hub.log.webhooks
    [mine], [other] = await ours.due(9, 9), await theirs.due(9, 9)
    assert (mine.webhook, mine.opening, mine.delivered) == (hook, task.cursor, task.cursor - 1)
    held = await asyncio.gather(ours.move(mine, now_ms() + 600_000), theirs.move(other, now_ms() + 700_000))
    assert (sorted(held), await theirs.due(9, 9)) == ([False, True], [])
    winner = mine if held[0] else other
    winner.delivered = 3
    assert await ours.move(winner, now_ms() - 1000)
    assert [each.delivered for each in await theirs.due(9, 9)] == [3]
    await two.delete_webhook(task.id, "h")
    assert (await one.webhooks(task.id), await ours.move(winner, None)) == ([], False)


async def test_a_task_has_only_so_many_webhooks(one, two):
    task = await one.send(say("hi"))
    puts = [each.set_webhook(task.id, Webhook("https://example.com/", str(n))) for n, each in enumerate([one, two] * 8)]
    results = await asyncio.gather(*puts, return_exceptions=True)
    assert sum(isinstance(result, AgentError) for result in results) == 6
    assert len(await one.webhooks(task.id)) == 10


async def test_a_chat_is_continued_once(one, two):
    task = await one.send(say("hi"))
    await one.hub.log.admissions.add_chat_link(ChatLink("digest", task.id))
    [link] = await two.hub.log.admissions.chat_links("digest")
    sends = [tasks_of(each.hub, "a", chat=Chat("", link)).send(say("more")) for each in (one, two)]
    results = await asyncio.gather(*sends, return_exceptions=True)
    assert sorted(type(each).__name__ for each in results) == ["LinkTaken", "Task"]
    [link] = await one.hub.log.admissions.chat_links("digest")
    assert ((await one.list(Query())).total, link.taken) == (2, True)


async def test_counts_follow_every_process_that_adds_or_removes(one, two):
    await asyncio.gather(*(each.send(say("hi")) for each in [one, two] * 10), one.send(say("ask")))
    totals = [(await tasks_of(one.hub, agent).list(Query())).total for agent in ("a", None, "b")]
    assert (totals, type(totals[0])) == ([21, 21, 0], int)
    await asyncio.gather(
        *(each.hub.log.retention.remove_ended("a", now_ms() + 1000, "one", None) for each in (one, two))
    )
    assert (await two.list(Query())).total == (await two.list(Query(state=State.INPUT_REQUIRED))).total == 1


async def test_activity_is_summed_by_agent_and_period(one):
    since, activity = now_ms() - 90_000, one.hub.log.activity
    first, *_ = [await one.send(say(text)) for text in ("hi", "fail", "ask")]
    [tally] = await activity.tallies(Scope("local"), since, 600_000, 2)
    assert (tally.agent, tally.period, tally.calls, tally.failures, tally.completed) == ("a", 0, 3, 1, 1)
    assert (await activity.agents("local"), (await activity.first_messages([first.id]))[first.id].text) == (["a"], "hi")


async def test_each_filter_counts_what_it_lists(one):
    asked, _ = await one.send(say("ask", context="c")), await one.send(say("hi", context="c"))
    filters = {1: Query(state=State.COMPLETED), 2: Query(context_id="c", since=asked.status.timestamp)}
    for agent in ("a", None):
        for count, query in filters.items():
            page = await tasks_of(one.hub, agent).list(query)
            assert page.total == len(page.tasks) == count


async def test_a_name_or_a_context_that_two_begin_at_once_is_made_once(one, two):
    for name in map(str, range(10)):
        sends = [each.send(say("hold", task_name=name, wait=False)) for each in (one, two)]
        [refusal] = [
            each for each in await asyncio.gather(*sends, return_exceptions=True) if isinstance(each, AgentError)
        ]
        assert "still working" in refusal.message
        await one.cancel(name)
        sends = [each.send(say("hold", context=name, wait=False)) for each in (one, two)]
        ours, theirs = await asyncio.gather(*sends)
        assert one.hub.scheduler.runs[ours.id].turn.conversation == two.hub.scheduler.runs[theirs.id].turn.conversation
    await two.hub.scheduler.drain(0)


async def test_of_an_append_and_a_claim_at_once_only_one_wins(one, two, either_db):
    task_ids = [await begun(one, "hold") for _ in range(15)]
    await freeze(one, either_db)
    event = [b'{"type":"message","parts":[]}']
    for task_id in task_ids:
        record = await one.record(task_id)
        claim = asyncio.create_task(two.hub.log.claim(record, replace(record, holder="another")))
        await asyncio.sleep(0)
        appended = await one.hub.log.append(record, Append(record.head + 1, bodies=event))
        assert appended != bool(await claim)


@pytest.mark.parametrize("odd", ["\0", "a\0b", "\x010", "\x01\0\x011", "'%s $1 :now \\", "é" * 512])
async def test_any_text_is_an_id_like_another(one, odd):
    for call in (one.get(odd), one.cancel(odd)):
        with pytest.raises(TaskNotFound):
            await call
    assert (await one.list(Query(context_id=odd, page_token=f"1_{odd}"))).total == 0
    assert await one.hub.log.personas.get(odd) is None
    await one.send(say("other", context="\x01"))
    owned = tasks_of(one.hub, "a", odd[:9])
    await owned.send(say(odd, context=odd, task_name=odd))
    await owned.set_webhook(odd, Webhook("https://example.com/"))
    task = await owned.get(odd)
    assert (task.context_id, text_of(task), (await owned.list(Query(context_id=odd))).total) == (odd, odd, 1)


async def test_an_id_too_long_to_index_is_refused(one):
    long, task = "語" * 1000, await one.send(say("hi"))
    hook = Webhook("https://example.com/", long)
    for call in (one.send(say("a", context=long)), one.send(say("a", task_name=long)), one.set_webhook(task.id, hook)):
        with pytest.raises(AgentError, match="1,024 bytes") as error:
            await call
        assert error.value.code == -32602


async def test_a_read_is_bounded_however_long_the_task(one):
    task = await one.send(say("big 60"))
    batches = await one.hub.log.batches(task.id, 0)
    assert 0 < sum(len(batch.events) for batch in batches) < 15
    assert len(text_of(await one.get(task.id))) == 60 * 65536


@pytest.mark.parametrize("either_db", ["postgres"], indirect=True)
@pytest.mark.parametrize("hours", [1, -1])
async def test_a_wrong_clock_moves_no_lease_no_time_and_no_webhook(either_db, monkeypatch, hours):
    real = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: real() + hours * 3600 * 10**9)
    async with opened(either_db) as tasks, aclosing(tasks.stream(say("hold"))) as events:
        task = await anext(events)
        times = sql(either_db, "SELECT expires, started, updated, at FROM leases, tasks, events")[0]
        assert [round((each - real() / 1e6) / 600_000) for each in times] == [0] * 4
        assert await tasks.hub.log.due() == []
        await tasks.set_webhook(task.id, Webhook("https://example.com/"))
        webhooks = tasks.hub.log.webhooks
        [delivery] = await webhooks.due(9, 9)
        await webhooks.move(delivery, now_ms() + 600_000)
        assert await webhooks.due(9, 9) == []
        await webhooks.move(delivery, now_ms())
        await until(lambda: webhooks.due(9, 9))
        await tasks.hub.scheduler.drain(0)
