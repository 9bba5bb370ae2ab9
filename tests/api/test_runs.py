"""Runs that outlive the program: `connect(..., db=...)`."""

import subprocess
import sys

import pytest

import anya2a
from anya2a import Capabilities
from tests.support.hubs import ECHO
from tests.support.processes import ROOT, scratch_env
from tests.support.scripts import Script, chunk, message, status, task
from tests.support.standin import StandIn


@pytest.mark.parametrize("logged", [True, False])
async def test_a_run_is_a_short_series_of_events_and_each_turn_closes_with_its_usage(tmp_path, logged):
    data = {**chunk(""), "artifact": {"artifactId": "d", "parts": [{"kind": "data", "data": {"n": 1}}]}}
    asking = {**status("input-required", "Which?"), "metadata": {"usage": {"inputTokens": 3, "model": "m"}}}
    turns = [
        [task("submitted"), status("working", "thinking"), chunk("Hm. "), data, asking],
        [chunk("Done."), status("completed")],
    ]
    with Script(stream=turns, send=[message("hi")]) as script:
        async with anya2a.connect(script.url, db=tmp_path / "runs.db" if logged else None) as agent:
            first = [event async for event in agent.stream("go")]
            second = [event async for event in agent.stream("that", task=first[0].task_id)]
    assert [(event.kind, event.text or event.note or event.usage or None) for event in first + second] == [
        ("status", None),
        ("status", "thinking"),
        ("text", "Hm. "),
        ("artifact", None),
        ("question", "Which?"),
        ("usage", {"inputTokens": 3}),
        ("status", None),
        ("text", "Done."),
        ("status", None),
        ("usage", None),
    ]


def test_another_process_answers_a_question_given_only_the_task_id(tmp_path):
    code = "import anya2a, sys; print(anya2a.connect_sync(sys.argv[1], db='runs.db').ask('ask').task_id)"
    with StandIn("0.3") as standin:
        command = [sys.executable, "-W", "error", "-c", code, standin.url]
        asked = subprocess.run(command, cwd=tmp_path, env=scratch_env(tmp_path), capture_output=True, text=True)
        assert asked.stderr == ""
        with anya2a.connect_sync(standin.url, db=tmp_path / "runs.db") as agent:
            assert agent.ask("red", task=asked.stdout.strip()).text == "You chose red."


@pytest.mark.parametrize("cancels", [True, False])
async def test_canceling_a_waiting_task_says_whether_the_agent_agreed(tmp_path, cancels):
    with StandIn("1.0", cancels=cancels) as standin:
        async with anya2a.connect(standin.url, db=tmp_path / "runs.db") as agent:
            reply = await agent.cancel((await agent.ask("ask")).task_id)
    assert (reply.state, "did not confirm" in reply.reason) == ("canceled", not cancels)


async def test_a_task_waits_for_an_agent_that_lacks_its_variable(tmp_path, monkeypatch):
    settings = {
        "config": {"providers": [{"type": "a2a", "name": "a", "baseUrl": "${URL}"}]},
        "db": tmp_path / "runs.db",
    }
    with StandIn("1.0") as standin:
        monkeypatch.setenv("URL", standin.url)
        async with anya2a.connect("a", **settings) as agent:
            task_id = await anext(event.task_id async for event in agent.stream("hold") if event.text)
        monkeypatch.delenv("URL")
        providers = [*settings["config"]["providers"], {"type": "python", "name": "b", "target": ECHO}]
        gateway = anya2a.create_app(config={"providers": providers}, db=settings["db"])
        async with gateway:
            assert await (hub := await gateway.lazy.open()).scheduler.advance(await hub.log.task(task_id)) is None
        monkeypatch.setenv("URL", standin.url)
        standin.release()
        async with anya2a.connect("a", **settings) as agent:
            assert "".join([event.text async for event in agent.watch(task_id)]) == "first second"


@pytest.mark.parametrize(("streaming", "logged"), [(True, True), (False, True), (True, False)])
async def test_an_opaque_remote_claims_only_what_it_can_back(tmp_path, streaming, logged):
    with StandIn("1.0", streaming=streaming) as standin:
        async with anya2a.connect(standin.url, db=tmp_path / "runs.db" if logged else None) as agent:
            assert await agent.capabilities() == Capabilities(streaming, True, logged, "advisory", False, False, False)


@pytest.mark.parametrize(
    ("provider", "expected"),
    [
        ({"type": "python", "target": ECHO}, Capabilities(True, True, False, "firm")),
        (
            {"type": "python", "target": f"{ROOT}/tests/agents/samples.py:plain"},
            Capabilities(True, True, False, "advisory"),
        ),
        ({"type": "command", "command": ["cat"]}, Capabilities(True, False, False, "firm")),
    ],
)
def test_local_agents_capabilities(provider, expected):
    with anya2a.connect_sync(provider) as agent:
        assert agent.capabilities() == expected
