"""Real hubs of both generations, real satellites, and real agents."""

import asyncio
import json
import subprocess
import threading

import pytest

from anya2a._fronts.voice.voice import APOLOGIES, EMPTY, FAILED
from anya2a._model.errors import AgentError, Timeout, Unreachable, UsageError
from anya2a.testing import ScriptedAgent
from tests.support.hivemind import Hive, enrol
from tests.support.peers import PeerAgent, installed
from tests.support.processes import run_cli, scratch_env
from tests.support.standin import StandIn

pytestmark = pytest.mark.heavy

FORMER = "hivemind-a2a-agent-plugin"


@pytest.fixture(scope="module", params=[4, 5], ids="hub-{}".format)
def generation(request):
    return request.param


@pytest.fixture(scope="module")
def enrolled(generation, tmp_path_factory):
    return enrol(generation, tmp_path_factory.mktemp("enrolled"))


@pytest.fixture
def hub(generation, enrolled, tmp_path):
    def start(module="anya2a", block="anya2a", ovos=None, **keys):
        return Hive(generation, enrolled, tmp_path, {"module": module, block: keys}, ovos)

    return start


@pytest.fixture(scope="module")
def sdk_agent(tmp_path_factory):
    with PeerAgent("py-1.0", tmp_path_factory.mktemp("sdk")) as agent:
        yield agent


@pytest.fixture(scope="module")
def old_agent(tmp_path_factory):
    with PeerAgent("a2a-min", tmp_path_factory.mktemp("old")) as agent:
        yield agent


def answers_a_question(satellite):
    assert satellite.ask("ask") == ["Which city?"]
    assert satellite.last["expect_response"] is True
    assert satellite.ask("**Porto**", lang="pt-PT") == ["Sunny in Porto."]
    assert satellite.last == {"utterance": "Sunny in Porto.", "lang": "pt-PT", "expect_response": False}


@pytest.mark.parametrize("streaming", [False, True], ids=["blocking", "streaming"])
def test_an_official_sdk_agent_answers_two_satellites_at_once(hub, sdk_agent, streaming, tmp_path):
    with hub(agent_url=sdk_agent.url, streaming=streaming) as hive:
        kitchen, hall = hive.satellite("kitchen", "one"), hive.satellite("hall", "two")
        slow = sdk_agent.count(3, stops=[2])
        kitchen.say(slow.text)
        answers_a_question(hall)
        slow.go_on_from(2)
        assert kitchen.rest() == ["1 2 3"]
        assert kitchen.ask("greet") == ["Hello."]
        assert kitchen.ask("fail") == [FAILED]
        assert hive.output.count("It broke.") == 1
        assert hive.stop() == 0
        assert "Traceback" not in hive.output
    assert run_cli(tmp_path, "tasks", "list").stdout.count("completed") == 3


@pytest.mark.parametrize(
    ("streaming", "module"), [(False, FORMER), (True, "anya2a")], ids=["blocking-unchanged", "streaming-renamed"]
)
def test_a_0_1_agent_answers_under_the_former_plugins_settings(hub, old_agent, streaming, module):
    with hub(module, FORMER, agent_url=old_agent.url, auth_header="Bearer x", timeout=60, streaming=streaming) as hive:
        kitchen = hive.satellite("kitchen", f"session-{hive.port}")
        assert kitchen.ask("# one\n- two") == ["ONE", "TWO"]
        answers_a_question(kitchen)


def test_the_former_name_gives_way_to_a_package_that_has_it(generation, tmp_path):
    (info := tmp_path / "former-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: former\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[hivemind.agent.protocol]\n{FORMER} = fractions:Fraction\n")
    code = f"from hivemind_plugin_manager import AgentProtocolFactory as f; print(f.get_class({FORMER!r}).__name__)"
    python = installed(f"hivemind-{generation}") / "bin" / "python"
    found = subprocess.run(
        [python, "-c", code], env=scratch_env(tmp_path, PYTHONPATH=str(tmp_path)), stdout=subprocess.PIPE
    )
    assert found.stdout.split()[-1] == b"Fraction"


def test_the_first_sentence_is_spoken_early_and_default_sessions_stay_apart(hub, generation):
    go_on = threading.Event()

    async def agent(turn):
        await turn.write(f"You said {turn.text}. And ")
        while turn.text == "wait" and not go_on.is_set():
            await asyncio.sleep(0.01)
        await turn.write("that is all.")

    with ScriptedAgent(agent, dialect="0.1") as scripted, hub(agent_url=scripted.url, streaming=True) as hive:
        # The first two share a key as well, so hub 4 knows them by the same name.
        first, twin = hive.satellite("admin", "default"), hive.satellite("admin", "default")
        other = hive.satellite("hall", "default" if generation == 5 else "hall")
        first.say("wait")
        assert first.sentence() == "You said wait."
        assert twin.ask("twin") == ["You said twin.", "And that is all."]
        assert other.ask("other") == ["You said other.", "And that is all."]
        go_on.set()
        assert first.rest() == ["And that is all."]
        assert twin.ask("twin again") == ["You said twin again.", "And that is all."]
        first.leave()
        assert hive.satellite("admin", "default").ask("back") == ["You said back.", "And that is all."]
    contexts = {message.text: message.context_id for message in scripted.received}
    assert len({contexts["wait"], contexts["twin"], contexts["other"]}) == 3
    assert (contexts["twin again"], contexts["back"]) == (contexts["twin"], contexts["wait"])


def test_each_error_is_one_sentence_with_settings_from_ovos(hub, generation):
    with StandIn("0.1") as agent:
        ovos = {"agent_url": agent.url, "auth_header": "Bearer from-ovos", "timeout": 600}
        with hub(ovos=ovos, timeout=4) as hive:
            kitchen = hive.satellite("kitchen", "our-session")
            assert kitchen.ask("Good day.", lang="en-GB") == ["Good day."]
            [sent] = agent.calls("tasks/send")
            assert sent.headers["Authorization"] == "Bearer from-ovos"
            assert sent.json["params"]["message"]["metadata"]["lang"] == "en-GB"
            # Hub 5 itself puts the satellite's namespace before it.
            assert sent.json["params"]["sessionId"].split(":")[generation - 4 :] == ["our-session"]
            assert kitchen.ask("count 0") == [EMPTY]
            assert kitchen.ask("refuse -32603") == [APOLOGIES[AgentError]]
            assert hive.logs("not like that")
            assert kitchen.ask("hold") == [APOLOGIES[Timeout]]
            assert "from-ovos" not in hive.output


def test_an_agent_that_is_down(hub):
    with StandIn("1.0") as agent:
        pass
    with hub(agent_url=agent.url) as hive:
        assert hive.satellite("kitchen", "one").ask("hello") == [APOLOGIES[Unreachable]]
        assert hive.logs(f"127.0.0.1:{agent.port}")


def test_a_missing_url_is_warned_of_at_the_start(hub):
    with hub() as hive:
        assert hive.logs("agent_url is missing")
        assert hive.satellite("kitchen", "one").ask("hello") == [APOLOGIES[UsageError]]


def test_an_agent_from_the_config_by_every_way_in(hub, generation, tmp_path):
    (tmp_path / "counter.py").write_text(
        "async def agent(turn):\n"
        "    if turn.text == 'long':\n"
        "        return ''.join(f'This is number {number}. ' for number in range(300))\n"
        "    return f'That makes *{len(await turn.history()) // 2 + 1}*. Go on.'\n"
    )
    providers = [{"type": "python", "name": "counter", "target": "counter:agent"}]
    (tmp_path / "agents.json").write_text(json.dumps({"providers": providers}))
    with hub(agent="counter") as hive:
        kitchen = hive.satellite("kitchen", "one")
        assert kitchen.ask("count") == ["That makes 1.", "Go on."]
        if generation == 5:
            assert kitchen.ask("count", topic="ovos.utterance.handle") == ["That makes 2.", "Go on."]
            assert kitchen.ask("count", query=True) == ["That makes 3.", "Go on."]
        leaving = hive.satellite("hall", "two")
        leaving.say("long")
        leaving.leave()
        assert kitchen.ask("long") == [f"This is number {number}." for number in range(300)]
