"""A filter that names something which does not exist is reported, once."""

import logging

import pytest

import anya2a
from tests.support.caller import Caller, fetch
from tests.support.configs import configure, remote
from tests.support.processes import Gateway, run_cli
from tests.support.standin import Skilled

FORECAST = "a2a__weather_bot__forecast"
SKILLS = "The skills are: 'forecast', 'debug'."


@pytest.fixture
def weather():
    with Skilled("Weather Bot", "forecast", "debug") as agent:
        yield agent


@pytest.mark.parametrize(
    ("filters", "said"),
    [
        ({"allow_skills": ["Forecast", "debug"]}, f"no skill matches 'Forecast'. {SKILLS}"),
        ({"block_skills": ["dbg", "admin"]}, f"no skill matches 'admin', 'dbg'. {SKILLS}"),
        ({"allowed_tools": ["forecast"]}, f"'forecast'. The tools are: '{FORECAST}', 'a2a__weather_bot__debug'."),
        ({"allow_skills": ["debug"], "allowed_tools": [FORECAST]}, "The tools are: 'a2a__weather_bot__debug'."),
        ({"allow_skills": ["debug"], "block_skills": ["ignored"]}, None),
        ({"block_skills": ["debug"], "allowed_tools": [FORECAST]}, None),
        ({"allowed_tools": []}, None),
    ],
)
async def test_a_toolset_warns_once(weather, caplog, filters, said):
    async with anya2a.Toolset(weather.url, **filters) as toolset:
        for _ in range(2):
            await toolset.call(FORECAST, {"query": "hi"})
    warnings = [each.getMessage() for each in caplog.records if each.levelno == logging.WARNING]
    assert [each.endswith(said) for each in warnings] == ([True] if said else [])


@pytest.mark.parametrize("command", [["agents"], ["card", "remote"], ["tools"], ["send", "remote", "hi"]])
def test_commands_report_the_configs_filter(weather, tmp_path, command):
    done = run_cli(configure(tmp_path, remote(weather, skills={"block": ["dbg"]})), *command)
    assert (done.returncode, done.stderr.count(f"no skill matches 'dbg'. {SKILLS}\n")) == (0, 1)


def test_a_gateway_reports_it_once_for_any_number_of_calls(weather, tmp_path):
    with Gateway(configure(tmp_path, remote(weather, skills={"allow": ["Forecast"]}))) as gateway:
        for _ in range(3):
            assert fetch(gateway.url).json["skills"] == []
            assert Caller(gateway.url, "1.0").send("hi").state == "completed"
        assert gateway.output.count("warning: The allowed skills of http://127.0.0.1:") == 1
