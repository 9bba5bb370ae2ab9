"""Skills as tools."""

import asyncio
import json
import re

import openai.types.chat
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

import anya2a
from anya2a._tools.names import Named, tool_names
from tests.support.hubs import SCRIPTED, until
from tests.support.processes import free_port, run_cli
from tests.support.standin import Skilled

FORECAST = "a2a__weather_bot__forecast"


@pytest.fixture
def weather():
    with Skilled("Weather Bot", "forecast", "alerts", "debug") as agent:
        yield agent


def names(toolset):
    return [tool["name"] for tool in toolset.definitions("anthropic")]


@pytest.mark.parametrize(
    ("agent", "skill", "name"),
    [
        ("Research Agent", "search_papers", "a2a__research_agent__search_papers"),
        ("Travel Agent (beta)", "--Book.Flight!", "a2a__travel_agent_beta__book_flight"),
        ("天气", "x", "a2a__[0-9a-f]{8}__x"),
    ],
)
def test_names_are_promptkits(agent, skill, name):
    assert re.fullmatch(name, tool_names([Named("key", agent, skill)])[0])


texts = st.text("aA _.天气翻译", max_size=4) | st.text("ab", min_size=60, max_size=90)


@given(
    st.lists(st.builds(Named, st.sampled_from("12"), texts, texts), unique=True, max_size=8), st.sampled_from([46, 64])
)
def test_names_are_legal_distinct_and_the_same_in_any_order(tools, limit):
    found = tool_names(tools, limit)
    assert all(re.fullmatch(rf"[a-z][a-z0-9_]{{0,{limit - 1}}}", name) for name in found)
    assert len(set(found)) == len(tools)
    assert tool_names(tools[::-1], limit) == found[::-1]


async def test_definitions_fit_each_sdks_own_types(weather):
    import anthropic.types  # These take seconds, which every worker would spend on collecting this file.
    import google.genai.types

    async with anya2a.Toolset(weather.url) as toolset:
        for format, kind in (
            ("openai", openai.types.chat.ChatCompletionToolParam),
            ("anthropic", anthropic.types.ToolParam),
        ):
            definitions = toolset.definitions(format)
            assert [TypeAdapter(kind).validate_python(each).keys() for each in definitions] == [
                each.keys() for each in definitions
            ]
        [gemini] = map(google.genai.types.Tool.model_validate, toolset.definitions("Gemini"))
        first = gemini.function_declarations[0]
        assert (first.name, first.description, first.parameters.required) == (
            FORECAST,
            "Does forecast. (Agent: Weather Bot)",
            ["query"],
        )
        with pytest.raises(anya2a.UsageError, match="openai, anthropic, gemini"):
            toolset.definitions("other")


async def test_a_call_carries_the_skill_files_and_data_and_brings_them_back():
    with Skilled("Eye", "see", modes=["text/plain", "image/png", "application/pdf"]) as agent:
        async with anya2a.Toolset(agent.url) as toolset:
            arguments = {"query": "look", "data": '{"n": 9007199254740993}', "image_data": "aGk=", "task_id": None}
            agent.shapes.read_part = lambda part: ("data", part)
            await toolset.call("a2a__eye__see", json.dumps({**arguments, "file_url": "https://f.test/r.pdf"}))
            sent = agent.seen[-1].json["params"]["message"]
            assert sent["metadata"] == {"skillId": "see"}
            assert sent["parts"] == [
                {"text": "look"},
                {"data": {"n": 9007199254740993}},
                {"raw": "aGk=", "mediaType": "image/png"},
                {"url": "https://f.test/r.pdf", "mediaType": "application/pdf"},
            ]
            del agent.shapes.read_part
            file = {"file_data": "aGk=", "file_name": "a.txt", "data": {"n": 1}}
            result = await toolset.call("a2a__eye__see", {"query": 'look at {"n":1}', **file})
    assert result.text.startswith(
        'look at {"n":1}\n{"n":1}\n[file: a.txt, text/plain, 2 bytes]\n\n[completed] task_id='
    )
    assert result.reply.artifacts[2].parts[0].content == b"hi"


async def test_a_question_and_a_failure_are_results_to_act_on(weather):
    async with anya2a.Toolset(weather.url, retry=anya2a.Retry(count=0)) as toolset:
        asked = await toolset.call(FORECAST, {"query": "ask"})
        assert (asked.is_error, "Let me see. \n\nThe agent asks: Which one?" in asked.text) == (False, True)
        answered = await toolset.call(
            FORECAST, {"query": "red", "task_id": re.search('task_id="(.+?)"', asked.text)[1]}
        )
        assert answered.text.startswith("You chose red.")
        late = await toolset.call(FORECAST, {"query": "blue", "task_id": answered.reply.task_id})
        assert f'leave out task_id and give context_id="{answered.reply.context_id}"' in late.text
        failed = await toolset.call(FORECAST, {"query": "fail"})
        assert (failed.is_error, failed.text[:20]) == (True, "[failed] quota spent")
        await asyncio.to_thread(weather.close)  # So that the client sees its idle connection close.
        assert await toolset.call(FORECAST, {"query": "hi"}) == anya2a.ToolResult(
            "The agent could not be reached.", True
        )


async def test_a_conversation_keeps_its_own_context(weather):
    async with anya2a.Toolset(weather.url) as toolset:
        calls = [await toolset.call(FORECAST, {"query": "hi"}, conversation=each) for each in ("a", "b", "a", None)]
    contexts = [result.reply.context_id for result in calls]
    assert (contexts[0] == contexts[2], len(set(contexts))) == (True, 3)


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        ({}, "query is missing"),
        ("{broken", "not valid JSON"),
        ("[1]", "JSON object"),
        ({"query": 5}, "must be a string"),
        ({"query": "hi", "city": "Oslo"}, "no argument 'city'"),
    ],
)
async def test_invalid_arguments_name_the_valid_ones(weather, arguments, why):
    async with anya2a.Toolset(weather.url) as toolset:
        result = await toolset.call(FORECAST, arguments)
    assert (result.is_error, weather.received) == (True, [])
    assert why in result.text
    assert "query (required), context_id, task_id" in result.text


@pytest.mark.parametrize(
    ("filters", "skills"),
    [
        ({"block_skills": ["debug"]}, ["forecast", "alerts"]),
        ({"allow_skills": ["debug"], "block_skills": ["debug"]}, ["debug"]),
        ({"allow_skills": ["Forecast"]}, []),
        ({"allowed_tools": [FORECAST]}, ["forecast"]),
        ({"allowed_tools": []}, []),
    ],
)
async def test_filters_hold_when_listing_and_when_calling(weather, filters, skills):
    async with anya2a.Toolset(weather.url, **filters) as toolset:
        assert names(toolset) == [f"a2a__weather_bot__{skill}" for skill in skills]
        blocked = await toolset.call(f"a2a__weather_bot__{'alerts' if 'debug' in skills else 'debug'}", {"query": "hi"})
        assert (blocked.is_error, weather.received) == (True, [])
        assert blocked.text.endswith(f"The tools are: {', '.join(names(toolset)) or 'none'}.")


async def test_urls_ids_and_connections_mix_and_one_that_is_down_stops_no_other(weather):
    config = {"providers": [{"type": "python", "name": "local", "target": SCRIPTED}]}
    with Skilled("Plain") as plain, Skilled("Plain") as twin:
        down = anya2a.connect(f"http://127.0.0.1:{free_port()}", retry=anya2a.Retry(count=0))
        async with anya2a.connect(weather.url, allow_skills=["forecast"]) as mine:
            async with anya2a.Toolset(mine, "local", down, plain.url, twin.url, config=config) as toolset:
                assert names(toolset)[:2] == [FORECAST, "a2a__scripted__scripted"]
                for name in names(toolset)[2:]:
                    assert re.fullmatch("a2a__plain__ask_[0-9a-f]{8}", name)
                    await toolset.call(name, {"query": "hi"})
                assert (len(plain.received), len(twin.received), len(toolset.errors)) == (1, 1, 1)
            assert (await mine.ask("still open")).text == "still open"
    with pytest.raises(anya2a.UsageError, match="The agents are: local"):
        async with anya2a.Toolset(weather.url, "typo", config=config):
            pass


async def test_cancelling_a_call_cancels_its_task(weather):
    async def working():
        return [task for task in weather.tasks.values() if task.artifacts and task.listeners]

    async with anya2a.Toolset(weather.url) as toolset:
        call = asyncio.create_task(toolset.call(FORECAST, {"query": "hold"}))
        [task] = await until(working)
        await toolset.call(FORECAST, {"query": "count 5 0.01"})  # By now the first call has read its task's id.
        call.cancel()
        await asyncio.wait([call])
    assert (call.cancelled(), task.status["state"]) == (True, "canceled")


@pytest.mark.parametrize(
    ("cancels", "state", "told"), [(True, "canceled", "Its task was canceled."), (False, "working", "It may still")]
)
async def test_the_deadline_cancels_the_task_and_names_it(weather, cancels, state, told):
    weather.cancels = cancels
    async with anya2a.Toolset(weather.url, deadline=1) as toolset:
        result = await toolset.call(FORECAST, {"query": "hold"})
    [task] = weather.tasks.values()
    assert (task.status["state"], result.is_error) == (state, True)
    assert result.text.startswith(f"The agent timed out. Outcome unknown: it may have acted. {told}")
    assert result.text.endswith(f'(task_id="{task.id}")')


async def test_a_call_that_fails_after_its_task_began_names_the_task(weather):
    async with anya2a.Toolset(weather.url, max_reply=3000) as toolset:
        result = await toolset.call(FORECAST, {"query": "count 500 0.001"})
    [task] = weather.tasks
    assert result.is_error and f'task_id="{task}"' in result.text


def test_the_tools_command(tmp_path, weather):
    provider = {"type": "a2a", "name": "w", "baseUrl": weather.url, "skills": {"allow": ["forecast"]}}
    (tmp_path / "agents.json").write_text(json.dumps({"providers": [provider]}))
    assert [tool["function"]["name"] for tool in json.loads(run_cli(tmp_path, "tools").stdout)] == [FORECAST]
    assert len(json.loads(run_cli(tmp_path, "tools", weather.url, "--format", "anthropic").stdout)) == 3
    assert run_cli(tmp_path, "tools", "--format", "other").returncode == 2
