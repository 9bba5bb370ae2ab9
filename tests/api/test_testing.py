"""`anya2a.testing`, as users' tests would use it."""

import pytest

import anya2a
from anya2a.testing import ScriptedAgent, fail, question
from tests.support.caller import fetch
from tests.support.shapes import DIALECTS

PRODUCTION = "https://agent.invalid"


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("streaming", [True, False])
def test_a_script_plays_in_any_dialect(dialect, streaming):
    steps = (question("Which?"), ("It is ", "red."), {"n": 1}, lambda turn: turn.text.upper(), fail("spent"))
    with (
        ScriptedAgent(*steps, dialect=dialect, streaming=streaming) as scripted,
        anya2a.connect_sync(scripted.url) as agent,
    ):
        asked = agent.ask("go")
        replies = [agent.ask("red", task=asked.task_id), *(agent.ask("more") for _ in range(4))]
        [interface] = agent.card().interfaces
        assert agent.capabilities().streaming is streaming
    assert (asked.question, [reply.text for reply in replies]) == (
        "Which?",
        ["It is red.", '{"n":1}', "MORE", "spent", "spent"],
    )
    assert [message.text for message in scripted.received] == ["go", "red", *["more"] * 4]
    assert (interface.version or "0.1", interface.binding == "HTTP+JSON") == (dialect[:3], "rest" in dialect)


def test_it_speaks_no_other_dialect():
    with ScriptedAgent(dialect="0.1") as scripted:
        request = {"jsonrpc": "2.0", "id": 1, "method": "message/send", "params": {}}
        assert fetch(scripted.url, "POST", request).json["error"]["code"] == -32601
        assert fetch(f"{scripted.url}.well-known/agent-card.json").status == 404


@pytest.mark.parametrize("target", [PRODUCTION, "weather"])
@pytest.mark.process
async def test_it_can_stand_in_for_an_agent_that_the_code_names(tmp_path, target):
    async def code_under_test():
        async with anya2a.connect(target, auth=anya2a.auth.bearer(command=["false"]), dialect="0.3") as agent:
            return (await agent.ask("echo this")).text

    async with ScriptedAgent(instead_of=f"{target}/"):
        assert await code_under_test() == "echo this"
    assert not list(tmp_path.rglob("*.db"))
    with pytest.raises(anya2a.Error):
        await code_under_test()


def test_an_inner_stand_in_gives_way_to_the_outer_one_again():
    def answer():
        with anya2a.connect_sync("weather") as agent:
            return agent.ask("go").text

    with ScriptedAgent("outer", instead_of="weather"):
        with ScriptedAgent("inner", instead_of="weather"):
            assert answer() == "inner"
        assert answer() == "outer"


def test_a_log_outlives_the_stand_in():
    with ScriptedAgent("kept", instead_of=PRODUCTION), anya2a.connect_sync(PRODUCTION, db="runs.db") as agent:
        task_id = agent.ask("go").task_id
    with ScriptedAgent(instead_of=PRODUCTION), anya2a.connect_sync(PRODUCTION, db="runs.db") as agent:
        assert agent.get(task_id).text == "kept"
