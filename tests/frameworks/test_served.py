"""The examples, under a real `anya2a serve` that is killed."""

import subprocess
import sys

import pytest

import anya2a
from anya2a.testing import ScriptedAgent
from tests.interop.mock_model import MockModel
from tests.support.frameworks import QUIET
from tests.support.processes import ROOT, Gateway, run_cli, scratch_env

EXAMPLES = {
    "lang": "langgraph_agent.py:graph",
    "oai": "openai_agents_agent.py:agent",
    "pyd": "pydantic_ai_agent.py:agent",
}


def settings(model, **more):
    keys = {"MODEL": "m", "OPENAI_API_KEY": "none", "OPENAI_BASE_URL": model.base_url}
    return {**QUIET, **keys, "PYTHONDONTWRITEBYTECODE": "1", **more}


@pytest.mark.process
async def test_each_example_carries_on_after_sigkill(tmp_path):
    served = [f"{name}={ROOT / 'examples' / target}" for name, target in EXAMPLES.items()]
    with (
        MockModel() as model,
        ScriptedAgent("In stock.") as other,
        Gateway(tmp_path, *served, env=settings(model, AGENTS=other.url)) as gateway,
    ):
        model.hold()
        tasks = {}
        for name in EXAMPLES:
            async with anya2a.connect(gateway.base(name)) as agent:
                stream = agent.stream("6 x 7?")
                async for event in stream:
                    if "42" in event.text:
                        break
                await stream.aclose()
                tasks[name] = stream.reply.task_id
        gateway.kill()
        model.release()
        gateway.start()
        for name, task_id in tasks.items():
            async with anya2a.connect(gateway.base(name)) as agent:
                stream = agent.watch(task_id)
                async for _ in stream:
                    pass
                assert stream.reply.text == "Let me check.\n\nSix times seven is 42.", (name, gateway.output)
                assert (await agent.ask("recall", context=stream.reply.context_id)).text == "You said: 6 x 7?"
        assert "Traceback" not in gateway.output
    first_calls = [each.json for each in model.seen if len(each.json["messages"]) == 1]
    assert [len(each["tools"]) for each in first_calls] == [3, 3, 3]
    assert len(model.seen) == 3 * 4


@pytest.mark.process
def test_send_runs_a_frameworks_agent_with_no_gateway(tmp_path):
    with MockModel() as model:
        done = run_cli(tmp_path, "send", ROOT / "examples" / EXAMPLES["pyd"], "6 x 7?", env=settings(model))
    assert done.stdout == "Let me check.\n\nSix times seven is 42.\n", done.stderr


def test_a_function_agent_loads_no_framework(tmp_path):
    code = """
import sys, anya2a, anya2a.testing
anya2a.Toolset
with anya2a.testing.connect_sync(lambda turn: "Hi") as agent:
    agent.ask("Hi")
print({"langgraph", "langchain_core", "agents", "pydantic_ai"} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", code], env=scratch_env(tmp_path), capture_output=True, text=True)
    assert done.stdout == "set()\n", done.stderr


def test_a_toolset_that_is_not_open_refuses_an_id():
    with pytest.raises(anya2a.UsageError, match="no ids"):
        anya2a.Toolset("stock").pydantic_ai_tools()
