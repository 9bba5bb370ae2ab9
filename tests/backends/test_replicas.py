"""A `baseUrl` that lists replicas. Each `connect` is a new process as far as the replicas' health goes."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

import anya2a
from anya2a._client.platforms.replica import ReplicaPlatform
from anya2a._model.card import Card, Interface
from anya2a._wiring.connect import find_agent
from tests.support.caller import Caller
from tests.support.configs import configure
from tests.support.databases import sql
from tests.support.processes import Gateway, eventually, free_port, run_cli
from tests.support.standin import StandIn

NOTING = """
async def agent(turn):
    with open("ran", "a") as ran:
        print(turn.text, file=ran)
    return "ok"
"""


class Replica(StandIn):
    """While it has a `status`, that is its answer to everything."""

    status = None

    async def handle(self, request):
        return self.status or await super().handle(request)


@pytest.fixture
def three(request):
    with ExitStack() as stack:
        yield [stack.enter_context(Replica(getattr(request, "param", "1.0"))) for _ in range(3)]


def provider(urls, **keys):
    urls = urls if isinstance(urls, str) else [getattr(each, "url", each) for each in urls]
    return {"type": "a2a", "name": "pool", "baseUrl": urls, **keys}


def connect(urls, **keys):
    return anya2a.connect("pool", config={"providers": [provider(urls, **keys)]}, db="log.db")


def counts(replicas):
    return [len(each.received) for each in replicas]


async def test_conversations_are_spread_even_if_all_cards_name_one_replica(three):
    for each in three[1:]:
        each.card = three[0].card
    async with connect(three) as agent:
        for _ in range(6):
            await agent.ask("hi")
    assert counts(three) == [2, 2, 2]


async def test_first_messages_that_come_at_once_go_to_one_replica(three):
    async with connect(three) as agent:
        await asyncio.gather(*(agent.ask("hi", context="mine") for _ in range(6)))
    assert sorted(counts(three)) == [0, 0, 6]


@pytest.mark.parametrize("stored", ["by a list", "by one URL", "by release 0.1.0"])
async def test_a_task_and_a_conversation_stay_when_the_list_changes(three, tmp_path, stored):
    first = f"{three[0].url}?key=SECRET"
    async with connect([first, f"http://127.0.0.1:{free_port()}"] if stored == "by a list" else first) as agent:
        asked, said = await agent.ask("ask"), await agent.ask("hi")
    for table in ("tasks", "contexts") if stored == "by release 0.1.0" else ():
        sql(
            tmp_path / "log.db",
            f"UPDATE {table} SET saved = CAST(json_remove(CAST(saved AS TEXT), '$.replica') AS BLOB)",
        )
    async with connect([three[2], three[1], f"{three[0].url}?key=ROTATED"]) as agent:
        assert (await agent.ask("tea", task=asked.task_id)).text == "You chose tea."
        for _ in range(3):
            await agent.ask("again", context=said.context_id)
    assert counts(three) == [6, 0, 0]
    assert not any(b"SECRET" in file.read_bytes() for file in tmp_path.glob("log.db*"))


@pytest.mark.parametrize("three", ["1.0", "0.1"], indirect=True)
async def test_a_replica_that_is_down_is_passed_over_at_once_and_left_alone_until_it_is_back(three):
    async with connect(three, retry={"firstDelay": 600, "longestDelay": 600}) as agent, asyncio.timeout(20):
        for _ in range(3):
            await agent.ask("hi")
        three[0].status, three[0].seen[:] = 503, []
        for _ in range(9):
            assert (await agent.ask("hi")).state == "completed"
        assert (sum(counts(three)), sum(b'"message"' in each.body for each in three[0].seen)) == (12, 1)
        three[0].status = None
        while len(three[0].received) == 1:
            await agent.ask("hi")
            await asyncio.sleep(0.05)


async def test_a_message_that_may_have_arrived_goes_to_no_other(three):
    async with connect(three) as agent:
        said = await agent.ask("hi")
        next(each for each in three if each.received).status = 502
        with pytest.raises(anya2a.OutcomeUnknown):
            await agent.ask("pay", context=said.context_id)
    assert sum(counts(three)) == 1


@pytest.mark.parametrize("fate", ["down", "unlisted"])
async def test_without_its_replica_a_conversation_moves_and_a_task_does_not(three, fate):
    async with connect(three) as agent:
        asked = await agent.ask("ask")
    home, *others = sorted(three, key=lambda each: not each.received)
    home.status = 503
    async with connect(three if fate == "down" else others, retry={"count": 0}) as agent:
        events = [event async for event in agent.stream("count 2", context=asked.context_id)]
        assert "may not remember" in repr(events)
        if fate == "down":
            with pytest.raises(anya2a.Unreachable):
                await agent.ask("tea", task=asked.task_id)
        else:
            assert "no longer listed" in (await agent.ask("tea", task=asked.task_id)).reason
        home.status = None
        await agent.ask("again", context=asked.context_id)
        assert (len(home.received), sorted(counts(others))) == (1, [0, 2])
        if fate == "down":
            assert (await agent.ask("tea", task=asked.task_id)).text == "You chose tea."


async def test_a_busy_replica_keeps_its_conversations(three):
    async with connect(three, retry={"count": 0}) as agent:
        said = await agent.ask("hi")
        next(each for each in three if each.received).status = 429
        with pytest.raises(anya2a.Refused):
            await agent.ask("again", context=said.context_id)
        assert [(await agent.ask("hi")).state for _ in range(3)] == ["completed"] * 3


def test_running_tasks_are_resumed_and_canceled_at_their_replicas_after_a_crash(three, tmp_path):
    with Gateway(configure(tmp_path, provider(three[:2]))) as gateway:
        caller = Caller(gateway.url, "1.0")
        kept, canceled = tasks = [caller.send("hold", wait=False).id for _ in range(2)]
        eventually(lambda: all(caller.get(each).text for each in tasks))
        gateway.kill()
        sql(gateway.db, "UPDATE leases SET expires = 0")
        configure(tmp_path, provider(three[::-1]))
        gateway.start()
        assert caller.cancel(canceled).state == "canceled"
        for each in three:
            each.release()
        eventually(lambda: caller.get(kept).state == "completed")
    assert sorted(task.status["state"] for each in three for task in each.tasks.values()) == ["canceled", "completed"]


def test_under_load_a_killed_replica_fails_no_new_message_and_none_runs_twice(tmp_path):
    homes = [tmp_path / name for name in "abc"]
    for home in homes:
        home.mkdir()
        (home / "noting.py").write_text(NOTING)
    with ExitStack() as stack:
        replicas = [stack.enter_context(Gateway(home, "noting:agent")) for home in homes]
        # The deadline ends the wait of the tasks that the killed replica had.
        gateway = stack.enter_context(Gateway(configure(tmp_path, provider(replicas, deadline=3))))
        dead, done, sent = threading.Event(), threading.Event(), {}

        def load(number):
            caller = Caller(gateway.url, "1.0")
            while not done.is_set():
                text, is_late = f"{number}-{len(sent)}", dead.is_set()
                sent[text] = is_late, caller.send(text).state

        with ThreadPoolExecutor(8) as threads:
            loads = threads.map(load, range(8))
            try:
                eventually(lambda: len(sent) > 60)
                replicas[0].kill()
                dead.set()
                eventually(lambda: sum(is_late for is_late, _ in list(sent.values())) > 150)
            finally:
                done.set()
            list(loads)
    ran = [(home / "ran").read_text().split() for home in homes]
    everywhere = [text for each in ran for text in each]
    assert all(ran) and len(everywhere) == len(set(everywhere))
    assert {state for is_late, state in sent.values() if is_late} == {"completed"}
    assert {text for text, (_, state) in sent.items() if state == "completed"} <= set(everywhere)


def test_send_and_doctor_take_the_name(three, tmp_path):
    dead = f"127.0.0.1:{free_port()}/"
    configure(tmp_path, provider([f"http://ann:SECRET@{dead}?key=SECRET", three[0]]))
    assert run_cli(tmp_path, "send", "pool", "count 2").stdout.strip() == "0 1"
    done = run_cli(tmp_path, "doctor", "pool", "--json")
    down, up = json.loads(done.stdout)["replicas"]
    assert (done.returncode, down["address"], down["up"], up["up"]) == (0, f"http://{dead}", False, True)
    assert "nothing is listening" in down["why"] and "SECRET" not in done.stdout + done.stderr
    assert f"down  http://{dead}" in run_cli(tmp_path, "doctor", "pool").stdout


@pytest.mark.parametrize(
    ("urls", "keys", "problem"),
    [
        ([], {}, "length >= 1"),
        (["http://127.0.0.1:1", "b"], {}, "must be a URL"),
        (["http://127.0.0.1:1", "http://127.0.0.1:1/?a"], {}, "twice"),
        (["http://127.0.0.1:1", "http://127.0.0.1:2"], {"endpoint": "http://127.0.0.1:1"}, "no endpoint"),
    ],
)
async def test_a_bad_list_is_refused(urls, keys, problem):
    with pytest.raises(anya2a.UsageError, match=problem):
        await find_agent(provider(urls, **keys), {})


# This only compares text. It opens no socket.
@pytest.mark.parametrize(
    ("own", "other", "stated", "called"),
    [
        ("b", "a", "https://b/rpc", ["b/rpc"]),
        ("b", "a", "https://a/rpc", ["b/rpc"]),
        ("b/.well-known/agent.json", "a", "https://a/", ["b/"]),
        ("h/b", "h/a", "https://h/a/rpc", ["h/b/rpc"]),
        ("h/b", "h/a", "https://h/rpc", ["h/b/rpc", "h/b"]),
        ("b", "a", "https://balancer/x/rpc", ["b/x/rpc", "b/rpc", "b/"]),
        ("b", "a", "/rpc", ["b/rpc"]),
    ],
)
def test_a_card_leads_only_to_its_own_replica(own, other, stated, called):
    platform = ReplicaPlatform(f"https://{own}", [f"https://{own}", f"https://{other}"])
    card = platform.card(Card("agent", interfaces=(Interface(stated, "JSONRPC", "1.0"),)))
    assert [each.url.rstrip("/") for each in card.interfaces] == [f"https://{each}".rstrip("/") for each in called]
