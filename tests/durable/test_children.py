"""A turn's calls are its children: they have its rights and its deadline, and stop with it."""

import asyncio

import pytest

import anya2a
from anya2a._model.access import Access, Principal
from anya2a.testing import ScriptedAgent
from tests.support.databases import sql
from tests.support.durable import across_a_crash, process
from tests.support.hubs import until


def calling(name, *, marked=True, **options):
    async def agent(turn):
        return (await turn.call(name, turn.text, **options)).text

    return anya2a.durable(agent) if marked else agent


async def states(hub, task_id):
    return [each.state for each in await hub.family(task_id)]


async def all_are(hub, task_id, state, count):
    async def check():
        return await states(hub, task_id) == [state] * count

    await until(check)


@pytest.mark.parametrize("marked", [True, False])
@pytest.mark.parametrize("crashed", [False, True])
async def test_a_cancel_reaches_every_descendant(either_db, gate, marked, crashed):
    @anya2a.durable
    async def leaf(turn):
        await turn.step(gate)

    agents = {"middle": calling("leaf"), "leaf": leaf}
    async with process(either_db, calling("middle", marked=marked), **agents) as hub:
        task_id = await hub.start()
        await gate.until_reached()
        if crashed:
            await hub.hub.log.post_cancel(task_id)
            await hub.die()
        else:
            await hub.agent.cancel(task_id)
            assert await states(hub, task_id) == ["canceled"] * 2
    async with process(either_db, calling("middle", marked=marked), **agents) as hub:
        await all_are(hub, task_id, "canceled", 2)


async def test_a_parent_that_fails_or_stops_waiting_cancels_its_children(db, gate):
    @anya2a.durable
    async def main(turn):
        with pytest.raises(anya2a.Timeout, match=r"took over 0\.1 s"):
            await turn.call("slow", "timed out", timeout=0.1)
        lost, left = (asyncio.create_task(turn.call("slow", text)) for text in ("lost", "left"))
        await turn.step(gate.until_reached, 3)
        lost.cancel()
        return left and 1 / (turn.text != "fail")

    async def slow(turn):
        await gate()

    async with process(db, main, slow=slow) as hub:
        for text in ("fail", "return"):
            gate.reached = 0
            await all_are(hub, (await hub.ask(text)).task_id, "canceled", 3)


@pytest.mark.parametrize("marked", [True, False])
async def test_parents_never_starve_their_children_and_children_keep_to_the_limit(db, marked):
    running, most = set(), []

    async def leaf(turn):
        running.add(turn.task_id)
        most.append(len(running))
        await asyncio.sleep(0.05)
        running.remove(turn.task_id)
        return "."

    async def fan_out(turn):
        return "".join(each.text for each in await asyncio.gather(*(turn.call("leaf", "hi") for _ in range(8))))

    fan_out = anya2a.durable(fan_out) if marked else fan_out
    async with process(db, calling("middle", marked=marked), most_running=1, middle=fan_out, leaf=leaf) as hub:
        assert ((await hub.ask("go")).text, max(most)) == ("." * 8, 1)
    async with process(db, fan_out, most_running=3, leaf=leaf) as hub:
        assert ((await hub.ask("go")).text, max(most) <= 3) == ("." * 8, True)


async def test_a_question_goes_up_through_any_depth_and_its_answer_comes_down(either_db):
    @anya2a.durable
    async def leaf(turn):
        first = await turn.ask("Size?", {"options": ["S", "L"]})
        return f"{first.parts[0].data['size']} {(await turn.ask('Colour?')).text}"

    agents = {"middle": calling("leaf", forward_questions=True), "leaf": leaf}
    main, reply = calling("middle", forward_questions=True), None
    for answer in ("go", {"size": "L"}, "red"):
        async with process(either_db, main, **agents) as hub:
            reply = await hub.ask(answer, task=reply and reply.task_id)
            if answer == "go":
                assert reply.question_parts[1].data == {"options": ["S", "L"]}
                await hub.suspended(reply.task_id)
                await hub.die()
    assert reply.text == "L red"


async def test_an_answer_to_a_question_that_the_child_gave_up_on_is_no_error(db):
    async def impatient(turn):
        return "went on" if await turn.ask("Well?", timeout=0.05) is None else "answered"

    async with process(db, calling("child", forward_questions=True), child=impatient) as hub:
        asked = await hub.ask("go")
        await all_are(hub, asked.task_id, "completed", 1)
        assert (await hub.ask("yes", task=asked.task_id)).text == "went on"


async def test_a_child_has_its_parents_rights_and_what_is_left_of_its_deadline(db):
    async def main(turn):
        with pytest.raises(anya2a.UsageError, match="no agent 'secret' that this caller may use"):
            await turn.call("secret", "hi")
        return (await turn.call("open", "hi")).text

    agents = {"open": lambda turn: turn.owner, "secret": lambda turn: "leaked"}
    async with process(db, main, principal=Principal("ann"), deadline=50, **agents) as hub:
        hub.hub.agents.sources["secret"].access = Access("bob")
        reply = await hub.ask("go")
        [child] = await hub.family(reply.task_id)
        assert (reply.text, child.deadline) == ("ann", (await hub.record(reply.task_id)).started + 50_000)


async def test_agents_that_call_each_other_for_ever_are_stopped(db):
    async with process(db, calling("main")) as hub:
        reply = await hub.ask("go")
        assert len(await hub.family(reply.task_id)) == 7
        assert "passed through 8 agents" in await hub.view.cause((await hub.family(reply.task_id))[-1])


@pytest.mark.parametrize("how", ["url", "connection", "toolset"])
async def test_a_remote_child_goes_on_across_a_crash_and_is_sent_one_message(db, gate, how):
    async def remote(turn):
        await turn.write("Half")
        await gate()
        return " and half."

    with ScriptedAgent(remote) as scripted:
        connection = anya2a.connect(scripted.url, headers={"X-Team": "a"})
        async with anya2a.Toolset(connection) as toolset:

            @anya2a.durable
            async def main(turn):
                if how == "toolset":
                    return (
                        await toolset.call(toolset.definitions()[0]["function"]["name"], {"query": "hi"})
                    ).reply.text
                return (await turn.call(scripted.url if how == "url" else connection, "hi")).text

            reply, _ = await across_a_crash(db, main, gate)
    assert (reply.text, len(scripted.received)) == ("Half and half.", 1)
    assert sql(db, "SELECT count(*) FROM tasks WHERE parent IS NOT NULL") == [(1,)]


async def test_a_remote_child_is_told_of_a_cancel_after_a_crash(db, gate):
    stopped = []

    async def remote(turn):
        try:
            await turn.write("Half")
            await gate()
        finally:
            stopped.append(1)

    with ScriptedAgent(remote) as scripted:
        async with process(db, calling(scripted.url)) as hub:
            task_id = await hub.start()
            await gate.until_reached()
            await asyncio.sleep(0.2)
            await hub.die()
        sql(db, f"INSERT INTO inbox (task_id, kind) VALUES ('{task_id}', 'cancel')")
        async with process(db, calling(scripted.url)) as hub:
            await all_are(hub, task_id, "canceled", 1)
            assert stopped == [1]


async def test_a_function_or_an_agent_of_the_config_can_be_a_child_without_being_served(db, tmp_path):
    @anya2a.durable
    async def helper(turn):
        return (await turn.ask("Name?")).text

    @anya2a.durable
    async def main(turn):
        name = await turn.call(helper, "hi", forward_questions=True)
        return (await turn.call("shout", name.text)).text

    (tmp_path / "loud_agent.py").write_text("def shout(turn): return turn.text.upper()")
    config = {"providers": [{"type": "python", "name": "shout", "target": "loud_agent.py:shout"}]}
    async with anya2a.connect(main, db=db, config=config) as agent:
        asked = await agent.ask("go")
    async with anya2a.connect(main, db=db, config=config) as agent:
        assert (await agent.ask("ann", task=asked.task_id)).text == "ANN"


async def test_retention_spares_a_live_tree_and_removes_an_ended_one_whole(either_db):
    @anya2a.durable
    async def main(turn):
        await turn.call("child", "hi")
        await turn.ask("Well?")

    async with process(either_db, main, child=lambda turn: "done") as hub:

        async def remove():
            for agent in ("child/default", "main/default"):
                project = hub.hub.agents.get(agent).project
                await hub.hub.log.retention.remove_ended(agent, hub.view.now() + 1000, project, None)
            return [sql(either_db, f"SELECT count(*) FROM {table}")[0][0] > 0 for table in ("tasks", "steps", "events")]

        asked = await hub.ask("go")
        await remove()
        assert await states(hub, asked.task_id) == ["completed"]
        await hub.ask("yes", task=asked.task_id)
        assert await remove() == [False] * 3
        assert sql(either_db, "SELECT sum(tasks) FROM counts") == [(0,)]
