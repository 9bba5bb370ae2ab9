"""The console's lists and its search, on both databases."""

import asyncio
import itertools
import random
from contextlib import closing

import pytest

from anya2a._hub import accounts, search
from anya2a._hub.tasks import Whose
from anya2a._model.access import DATABASE_USER, Principal
from anya2a._model.content import DataPart, FilePart, Message, TextPart
from anya2a._model.listing import Filter
from anya2a._model.task import Send, State
from anya2a._model.words import words_in
from anya2a._store import listings
from anya2a._store.accounts import purge
from anya2a._store.copy import copy
from anya2a._store.database import connect
from anya2a._store.drivers.connector import PostgresUrl
from anya2a._store.records import Scope
from anya2a._store.words import Words
from tests.support.databases import sql
from tests.support.hubs import begun, function, opened, remote, say, tasks_of, until
from tests.support.many import add_tasks
from tests.support.scripts import Script, task


async def found(hub, text, owner="local", **filters):
    async def whole():
        listing = await hub.as_(Principal(owner)).lists().tasks(None, Filter(text=text, **filters), "", 25)
        return listing.is_whole and listing

    return [each.id for each in (await until(whole)).records]


async def test_every_filter_lists_and_counts_what_a_plain_reading_would(either_db):
    chance, states = random.Random(1), ["completed", "completed", "failed", "rejected", "input-required", "working"]
    rows = [
        (
            chance.randrange(20),
            f"t{n:02}",
            chance.choice("abc"),
            chance.choice("xy"),
            f"c{n % 3}",
            chance.choice(states),
        )
        for n in range(60)
    ]
    lapsed = {row[1] for row in rows[::2] if row[5] == "working"}
    async with opened(either_db) as tasks:
        values = ", ".join(str((*row, "gone" if row[1] in lapsed else "")) for row in rows).replace("''", "NULL")
        sql(
            either_db,
            f"""WITH given (updated, id, owner, agent, context_id, state, holder) AS (VALUES {values})
            INSERT INTO tasks (updated, id, owner, agent, context_id, state, holder,
                               definition, project, depth, phase, started, turn, opening, epoch)
            SELECT *, '', 'p', 1, 'suspended', 0, 1, 1, 1 FROM given""",
        )
        sql(either_db, "INSERT INTO counts SELECT owner, agent, 0, count(*) FROM tasks GROUP BY owner, agent")
        send = '[{"type":"send","message":{"type":"message","parts":[{"type":"text","text":"pear"}]}}]'
        body = f"CAST('{send}' AS {'BYTEA' if isinstance(either_db, PostgresUrl) else 'BLOB'})"
        sql(either_db, f"INSERT INTO events SELECT id, 1, 0, 0, {body} FROM tasks WHERE id < 't40'")
        await found(tasks.hub, "pear")

        kinds = [(), ("completed",), ("failed", "rejected"), ("working",), ("interrupted",)]
        for owner, agent, kind, since, (context, text) in itertools.product(
            ["a", None], ["x", None], kinds, [0, 8], [(None, ""), ("c1", ""), (None, "pear"), ("c1", "pear")]
        ):
            expected = [
                each
                for at, each, *of, state in sorted(rows, reverse=True)
                if all(wanted in (None, actual) for wanted, actual in zip((owner, agent, context), of, strict=True))
                and (not kind or ("interrupted" if each in lapsed else state) in kind)
                and at >= since
                and (not text or each < "t40")
            ]
            by_state = {"interrupted": True} if "interrupted" in kind else {"states": tuple(map(State, kind))}
            wanted = Filter(context_id=context, since=since, text=text, **by_state)
            lists, listed, token = tasks.hub.as_(DATABASE_USER).lists(owner or Whose.EVERYONES), [], None
            while token != "":
                page = await lists.tasks(agent, wanted, token or "", 7)
                listed, token = listed + [each.id for each in page.records], page.next_token
                assert (page.total, page.is_exact) == (len(expected), True), (owner, agent, wanted)
            assert listed == expected, (owner, agent, wanted)


async def test_a_waiting_child_is_answerable_only_once_its_parent_has_ended_or_is_gone(either_db):
    async with opened(either_db) as tasks:
        ended = (await tasks.send(say("hello"))).id
        waiting, *children = [(await tasks.send(say("ask pear", context=f"c{n}"))).id for n in range(4)]
        for child, parent in zip(children, (waiting, ended, "gone"), strict=True):
            sql(either_db, f"UPDATE tasks SET parent = '{parent}' WHERE id = '{child}'")
        asking = {"states": (State.INPUT_REQUIRED,), "answerable": True}
        for text in ("", "pear"):
            assert {*await found(tasks.hub, text, **asking)} == {waiting, *children[1:]}
        assert await found(tasks.hub, "", context_id="c1", **asking) == []


async def test_a_task_is_found_by_its_words_as_they_stand_now(either_db):
    async def agent(turn):
        if turn.is_answer:
            return "settled"
        for chunk in ("Re", "fund iss", "ued"):
            await turn.write(chunk)
        return await turn.status("input-required", "Anything else?")

    async with opened(either_db, function(agent)) as tasks:
        parts = (
            TextPart("Café 東京タワー it's"),
            DataPart({"order": "A17"}),
            FilePart(bytes(400_000), filename="scan.pdf"),
        )
        first = (await tasks.send(Send(Message(parts, "user")))).id
        second = (await tasks.send(say("other"))).id
        await tasks_of(tasks.hub, "a", "ann").send(say("cafe"))
        for text in ("CAFE", "東京", "a17 order", "scan.pdf", "café refund", "cafe' & |", '"it\'s"*'):
            assert await found(tasks.hub, text) == [first], text
        for text in ("refund issued", "refunds", "anything"):
            assert await found(tasks.hub, text) == [second, first], text
        for text in ("cafe other", "refu", "fund", "settled", "§", "'", "NOT cafe", "\U0001f600"):
            assert await found(tasks.hub, text) == [], text
        await tasks.send(say("no thanks", task=first))
        assert await found(tasks.hub, "thanks settled cafe", states=(State.COMPLETED,)) == [first]
        assert await found(tasks.hub, "refund") == [first, second]


def test_a_word_and_its_plural_are_one_term_and_other_words_are_not():
    pairs = "box boxes, policy policies, movie movies, tie ties, match matches, cache caches, class classes, bus buses"
    pairs += ", status statuses, menu menus, house houses, size sizes, hero heroes, shoe shoes, alias aliases, day days"
    assert [pair for pair in pairs.split(", ") if len(words_in(pair)) != 1] == []
    assert len(words_in("not note plan plane ten tense")) == 6


async def test_a_running_task_is_found_by_each_of_its_ids_and_only_by_its_owner(either_db):
    theirs = task(id="their/task", contextId="their context")
    with Script(send=[theirs], get=[theirs]) as script:
        async with opened(either_db, remote(script.url)) as tasks:
            await tasks.send(say("go", context="chosen Context", task_name="chosen-name", wait=False))
            [ours] = await until(lambda: found(tasks.hub, "their/task"))
            for text in (ours, ours.upper(), "Chosen Context", "CHOSEN-name", "their context", "THEIR/TASK"):
                assert (await found(tasks.hub, text), await found(tasks.hub, text, "ann")) == ([ours], []), text
            assert await found(tasks.hub, "their") == []


async def test_a_search_says_so_while_the_index_is_behind_and_nothing_is_indexed_before_one(tmp_path, monkeypatch):
    monkeypatch.setattr(search, "_WAIT", 0)
    async with opened(tmp_path / "log.db") as tasks:
        sent = await tasks.send(say("pear"))
        lists = tasks.hub.as_(Principal("local")).lists()
        assert (await lists.tasks(None, Filter(), "", 1)).is_whole
        assert sql(tmp_path / "log.db", "SELECT * FROM words") == []
        early = await lists.tasks(None, Filter(text=sent.id), "", 1)
        assert (early.is_whole, [each.id for each in early.records]) == (False, [sent.id])
        monkeypatch.setattr(search, "_WAIT", 5)
        assert await found(tasks.hub, "pear") == [sent.id]


async def test_a_common_word_is_counted_so_far_and_paged_to_its_end_through_ties(either_db):
    async with opened(either_db) as tasks:
        sent = [each.id for each in await asyncio.gather(*(tasks.send(say("pear")) for _ in range(130)))]
        sql(either_db, "UPDATE tasks SET updated = 5")
        await found(tasks.hub, "pear")
        lists = tasks.hub.as_(Principal("local")).lists()
        first = await lists.tasks(None, Filter(text="pear"), "", 100)
        rest = await lists.tasks(None, Filter(text="pear"), first.next_token, 100)
        assert (first.total, first.is_exact, rest.next_token) == (100, False, "")
        assert [each.id for each in first.records + rest.records] == sorted(sent, reverse=True)


def in_index(db):
    """The words that its own pages have."""
    if isinstance(db, PostgresUrl):
        sql(db, "CHECKPOINT")
        return sql(db, "SELECT pg_read_binary_file(pg_relation_filepath('word_index'))")[0][0]
    return b"".join(file.read_bytes() for file in db.parent.glob("log.db*"))


async def test_deleting_retention_and_erasing_each_take_a_tasks_words(either_db):
    async with opened(either_db) as tasks:
        hub = tasks.hub
        deleted, _ = [(await tasks.send(say(text))).id for text in ("deleted", "expired")]
        await tasks_of(hub, "a", "ann").send(say("ask zebrawood"))
        kept = await begun(tasks, "hold")
        assert await found(hub, "deleted") == [deleted] and b"ebrawood" in in_index(either_db)
        await tasks.delete(deleted)
        assert len(sql(either_db, "SELECT * FROM words")) == 3
        await Words(hub.log.database).index([deleted])  # As a pass that had listed it would.
        await hub.log.retention.remove_ended("a", hub.log.now() + 1, "one", None)
        await accounts.erase(hub, "ann")
        assert sql(either_db, "SELECT task_id FROM words") == [(kept,)]
        await tasks.cancel(kept)
    purge(either_db)
    assert b"ebrawood" not in in_index(either_db)


async def test_a_copy_can_be_searched_on_either_database(tmp_path, cluster):
    places = [tmp_path / "log.db", PostgresUrl(cluster.database()), tmp_path / "back.db"]
    async with opened(places[0]) as tasks:
        sent = await tasks.send(say("pear"))
        await found(tasks.hub, "pear")
    for source, target in itertools.pairwise(places):
        assert copy(source, target)["words"] == 1
        async with opened(target) as tasks:
            assert await found(tasks.hub, "pear") == [sent.id]


async def test_postgresql_finds_a_rare_word_by_its_index(cluster):
    async def was_scanned():
        return sql(db, "SELECT 1 FROM pg_stat_user_indexes WHERE indexrelname = 'word_index' AND idx_scan > 0")

    async with opened(db := PostgresUrl(cluster.database())) as tasks:
        sent = await tasks.send(say("pear"))
        assert await found(tasks.hub, "pear") == [sent.id]
    await until(was_scanned)  # A connection reports its counts as it closes.


async def test_a_task_that_completes_never_enters_the_index_of_states(tmp_path):
    async with opened(db := tmp_path / "log.db") as tasks:
        [(index,)] = sql(db, "SELECT sql FROM sqlite_master WHERE name = 'tasks_by_state'")
        condition = index.partition("WHERE")[2].replace("holder", "new.holder").replace("state", "new.state")
        sql(db, "CREATE TABLE entered (id)")
        for change in ("INSERT", "UPDATE"):
            note = "INSERT INTO entered VALUES (new.id)"
            sql(db, f"CREATE TRIGGER on_{change} AFTER {change} ON tasks WHEN {condition} BEGIN {note}; END")
        *_, failed = [await tasks.send(say(text)) for text in ("hello", "count 3 0.02", "progress 1", "fail")]
        assert sql(db, "SELECT DISTINCT id FROM entered") == [(failed.id,)]


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    with closing(connect(path := tmp_path_factory.mktemp("large") / "log.db")) as db:
        add_tasks(path, 20_000, 10**9)
        yield db


@pytest.mark.parametrize(
    "scope", [Scope("local"), Scope("local", "a1/default"), Scope(None), Scope(None, "a1/default")]
)
def test_no_list_reads_more_than_the_tasks_that_it_counts(large, scope):
    steps = []
    large._db.set_progress_handler(lambda: steps.append(None), 1000)
    by_state = [Filter(states=(state,)) for state in (State.COMPLETED, State.FAILED, State.WORKING)]
    for wanted in (Filter(), Filter(since=1), Filter(context_id="c1"), Filter(interrupted=True), *by_state):
        steps.clear()
        page = listings._Reading(large, scope, wanted, set()).page(listings._START, 25)
        assert (page.total <= 1000 or wanted == Filter()) and len(steps) < 80, wanted
