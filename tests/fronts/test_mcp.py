"""The MCP bridge, over stdio and HTTP."""

import asyncio
import base64
import json

import mcp_types as types
import pytest

from tests.support.bridges import WAYS, Pipes, mcp_client, text_from, value_in
from tests.support.configs import configure, remote
from tests.support.hubs import ECHO, SCRIPTED, until
from tests.support.processes import eventually
from tests.support.site import Site
from tests.support.standin import Skilled, StandIn, counted

every_way = pytest.mark.parametrize("way", WAYS, ids="-".join)
LOCAL = [{"type": "python", "name": "local", "target": SCRIPTED}, {"type": "python", "name": "echo", "target": ECHO}]


def state_at(agent):
    return [task.status["state"] for task in agent.tasks.values()]


async def test_mistakes_name_the_valid_choices_and_details_stay_off_the_wire(tmp_path):
    configure(tmp_path, *LOCAL, mcp={"maxMessage": 1000})
    async with mcp_client(tmp_path) as client:
        for tool, arguments, said in (
            (
                "send_message",
                {"agent_id": "local"},
                "message is missing. The arguments are: agent_id (required), message",
            ),
            ("send_message", {"agent_id": "../x", "message": "hi"}, "The agents are: local/default, echo/default."),
            ("send_message", {"agent_id": "default", "message": "hi"}, "could mean local/default or echo/default"),
            ("send_message", {"agent_id": "local", "message": "x" * 1000}, "limit of 1,000 bytes"),
            ("send_message", {"agent_id": "local", "message": "fail"}, "[failed] quota spent"),
            ("send_message", {"agent_id": "local", "message": "crash"}, "[failed] The agent failed with an error."),
            ("send_message", {"agent_id": "local", "message": "hi", "file_url": "/tmp/a.png"}, "not a path"),
            ("get_task", {"task_id": "nothing"}, "Task not found"),
            ("get_task", {"task_id": "x", "offset": -1}, "offset must be a whole number"),
            ("a2a__echo__echo", {"query": "hi"}, "The tools are: list_agents, get_agent_card"),
        ):
            result = await client.call_tool(tool, arguments)
            assert (result.is_error, said in result.content[0].text, "hunter2" in str(result)) == (True, True, False), (
                result
            )


async def test_skills_are_tools_and_can_be_searched_and_a_silent_agent_holds_nothing_up(tmp_path):
    async def silent(request):
        await asyncio.Future()

    with Skilled("A Weather Agent With A Rather Long Name", "forecast", "debug") as agent, Site(silent) as site:
        providers = [remote(agent, skills={"block": ["debug"]}), remote(site, name="silent"), LOCAL[1]]
        configure(tmp_path, *providers, mcp={"skills": True, "wait": 3})
        async with mcp_client(tmp_path) as client:
            forecast, echo = [tool.name for tool in (await client.list_tools()).tools][5:]
            assert (len(forecast) <= 46, "__forecast_" in forecast, echo) == (True, True, "a2a__echo__echo")
            assert (await text_from(client, forecast, query="rain")).startswith("rain\n\n[completed]")
            assert agent.seen[-1].json["params"]["message"]["metadata"] == {"skillId": "forecast"}
            found = json.loads(await text_from(client, "list_agents", skill="FORECAST"))
            assert [(each["id"], each.get("status")) for each in found] == [
                ("remote/default", None),
                ("silent/default", "unreachable"),
            ]
            card = await text_from(client, "get_agent_card", agent_id="remote")
            assert ([skill["id"] for skill in json.loads(card)["skills"]], agent.url in card) == (["forecast"], False)


@every_way
async def test_long_work_sends_progress_then_hands_back_what_get_task_completes(tmp_path, way):
    progress = []

    async def on_progress(done, total, message):
        progress.append(done)

    configure(tmp_path, *LOCAL, mcp={"wait": 1})
    async with mcp_client(tmp_path, way) as client:
        arguments = {"agent_id": "local", "message": f"hold {tmp_path / 'gate'}"}
        first = (await client.call_tool("send_message", arguments, progress_callback=on_progress)).content[0].text
        assert (first.startswith("first \n\n[working]"), progress[:1]) == (True, [1])
        (tmp_path / "gate").touch()
        rest = await text_from(client, "get_task", task_id=value_in(first, "task_id"), offset=value_in(first, "offset"))
        assert rest.startswith("second\n\n[completed]")
        other = value_in(await text_from(client, "send_message", agent_id="local", message="hold"), "task_id")
        assert (await text_from(client, "cancel_task", task_id=other)).startswith("[canceled]")


@every_way
async def test_cancelling_a_running_call_cancels_the_task(tmp_path, way):
    with StandIn("1.0") as agent:

        async def reached(state):
            return state_at(agent) == [state]

        configure(tmp_path, remote(agent))
        async with mcp_client(tmp_path, way) as client:
            call = asyncio.create_task(client.call_tool("send_message", {"agent_id": "remote", "message": "hold"}))
            await until(lambda: reached("working"))
            call.cancel()
            assert await until(lambda: reached("canceled"))


@every_way
async def test_a_question_is_elicited_where_the_client_can(tmp_path, way):
    asked, responses = (
        [],
        [types.ElicitResult(action="accept", content={"answer": "red"}), types.ElicitResult(action="decline")],
    )

    async def elicit(context, params):
        asked.append(params.message)
        return responses.pop(0)

    configure(tmp_path, *LOCAL)
    async with mcp_client(tmp_path, way, elicitation_callback=elicit) as client:
        assert (await text_from(client, "send_message", agent_id="local", message="ask")).startswith(
            "[The agent asked: Which one? The user answered: red]\nYou chose red."
        )
        declined = await text_from(client, "send_message", agent_id="local", message="ask")
        assert declined.startswith(
            'The agent asks: Which one?\n[input-required] To answer, call send_message with agent_id="local/default"'
        )
        answer = {"agent_id": "local", "message": "blue", "task_id": value_in(declined, "task_id")}
        done = await text_from(client, "send_message", **answer)
        history = await text_from(
            client, "send_message", agent_id="local", message="history", context_id=value_in(done, "context_id")
        )
        assert history.startswith("user: ask | agent: Which one? | user: blue | agent: You chose blue.")
    assert asked == ["local/default asks:\nWhich one?"] * 2


async def test_files_and_data_are_mcp_content_and_large_ones_are_linked(tmp_path):
    configure(tmp_path, *LOCAL, mcp={"pageSize": 200})
    async with mcp_client(tmp_path) as client:

        async def echoed(**arguments):
            return (await client.call_tool("send_message", {"agent_id": "echo", "message": "hi", **arguments})).content[
                1:
            ]

        [image], [audio], [pdf] = [
            await echoed(file_data=data, file_name=name)
            for data, name in (("iVBORw0KGgo=", "a.png"), ("aGk=", "a.mp3"), ("aGk=", "a.pdf"))
        ]
        assert [(each.type, each.data, each.mime_type) for each in (image, audio)] == [
            ("image", "iVBORw0KGgo=", "image/png"),
            ("audio", "aGk=", "audio/mpeg"),
        ]
        data, link = await echoed(data='{"n": 9007199254740993}', file_url="https://files.test/r.pdf")
        assert (pdf.resource.blob, data.resource.text, link.uri) == (
            "aGk=",
            '{"n":9007199254740993}',
            "https://files.test/r.pdf",
        )
        [large] = await echoed(file_data=base64.b64encode(b"x" * 500).decode(), file_name="a.txt")
        assert (large.type, (await client.read_resource(large.uri)).contents[0].text) == ("resource_link", "x" * 500)


def test_a_long_answer_is_paged_whole_and_only_protocol_reaches_stdout(tmp_path):
    with StandIn("0.3") as agent:
        configure(tmp_path, *LOCAL, remote(agent), mcp={"pageSize": 100})
        with Pipes(tmp_path) as bridge:
            asked = bridge.call("send_message", agent_id="remote", message="ask")
            first = {"agent_id": "remote", "message": counted(120).strip(), "task_id": value_in(asked, "task_id")}
            pages = [bridge.call("send_message", **first)]
            while "more characters" in pages[-1]:
                pages.append(
                    bridge.call("get_task", task_id=first["task_id"], offset=int(value_in(pages[-1], "offset")))
                )
            assert "".join(page.rpartition("\n\n[completed]")[0] for page in pages) == f"You chose {first['message']}."
            assert len(pages) == 4
            assert bridge.call("send_message", agent_id="local", message="progress x").startswith("done")
            bridge.process.stdin.close()
            assert (bridge.process.stdout.read(), bridge.process.wait(30)) == ("", 0)


def test_offsets_lose_and_repeat_nothing_within_a_turn_or_across_turns(tmp_path):
    def collected(bridge, result):
        text = ""
        while "For the rest" in result:
            text += result.rpartition("\n\n[")[0]
            result = bridge.call("get_task", task_id=value_in(result, "task_id"), offset=value_in(result, "offset"))
        return text + result

    configure(tmp_path, {"type": "python", "name": "a", "target": SCRIPTED.replace(":scripted", ":two_turns")})
    with Pipes(tmp_path, "--wait", "0.05") as bridge:
        first = collected(bridge, bridge.call("send_message", agent_id="a", message="go"))
        assert first.startswith("." * 300 + '\n{"turn":1}\n\nThe agent asks: More?')
        task = value_in(first, "task_id")
        waiting = bridge.call("send_message", agent_id="a", message=str(tmp_path / "gate"), task_id=task)
        (tmp_path / "gate").touch()
        assert collected(bridge, waiting).startswith("second\n\n[completed]")
        assert len(bridge.result(bridge.start("get_task", task_id=task))["content"]) == 1


def test_an_agent_that_stays_alive_for_its_answer(tmp_path):
    configure(tmp_path, *LOCAL)
    with Pipes(tmp_path) as bridge:
        task = value_in(bridge.call("send_message", agent_id="local", message="wait-for-answer"), "task_id")
        assert 'agent_id="local/default"' in bridge.call("send_message", agent_id="echo", message="yes", task_id=task)
        assert bridge.call("send_message", agent_id="local", message="yes", task_id=task).startswith("You said yes.\n")


@pytest.mark.parametrize("ending", ["kill", "terminate", "close"])
def test_a_task_outlives_its_bridge_and_a_late_cancel_notice(tmp_path, ending):
    with StandIn("1.0") as agent:
        configure(tmp_path, remote(agent))
        with Pipes(tmp_path, "--wait", "2") as one:
            request = one.start("send_message", agent_id="remote", message="hold")
            task = value_in(one.result(request)["content"][0]["text"], "task_id")
            one.notify("notifications/cancelled", {"requestId": request})
            one.start("get_task", task_id=task)
            one.call("list_agents")
            {"kill": one.process.kill, "terminate": one.process.terminate, "close": one.process.stdin.close}[ending]()
            one.process.wait(30)
        assert state_at(agent) == ["working"]
        agent.release()
        with Pipes(tmp_path) as two:
            assert two.call("get_task", task_id=task).startswith("first second\n\n[completed]")
        assert len(agent.received) == 1


def test_two_bridges_share_one_database(tmp_path):
    configure(tmp_path, *LOCAL)
    with Pipes(tmp_path, "--wait", "0.5") as one, Pipes(tmp_path) as two:
        held, doomed = (
            one.call("send_message", agent_id="local", message=f"hold {gate}") for gate in (tmp_path / "gate", "")
        )
        waiting = two.start("get_task", task_id=value_in(held, "task_id"))
        (tmp_path / "gate").touch()
        assert two.result(waiting)["content"][0]["text"].startswith("first second")
        assert two.call("cancel_task", task_id=value_in(doomed, "task_id")).startswith("[canceled]")
        assert eventually(lambda: "[canceled]" in one.call("get_task", task_id=value_in(doomed, "task_id")))
