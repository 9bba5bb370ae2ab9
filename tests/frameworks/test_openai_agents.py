"""What is particular to OpenAI Agents."""

import dataclasses

import pytest

import anya2a
from anya2a import testing
from anya2a._hub.check import fault_in
from anya2a._wiring.agents import function_source
from tests.interop.mock_model import MockModel
from tests.support.durable import process
from tests.support.frameworks import openai_agents
from tests.support.model import call, results
from tests.support.site import Site, frame, stream_of


@dataclasses.dataclass
class Price:
    cents: int


def price() -> Price:
    """Price."""
    return Price(5)


@pytest.mark.parametrize("wrapped", [False, True])
async def test_a_handoffs_calls_are_steps_too_and_the_originals_are_unchanged(model, wrapped):
    from agents import handoff

    seller = openai_agents(model, guarded=[price], name="seller")
    front = openai_agents(model, handoffs=[handoff(seller) if wrapped else seller])
    seller.handoffs.append(front)
    before = (front.model, list(front.handoffs), list(seller.tools))
    model.add(call("transfer_to_seller"), call("price"), lambda messages: results(messages)[0])
    async with testing.connect(front) as agent:
        assert (await agent.card()).name == "Shop-assistant"
        assert (await agent.ask("yes", task=(await agent.ask("How much?")).task_id)).text == "Price(cents=5)"
    assert (len(model.requests), (front.model, front.handoffs, seller.tools)) == (3, before)


async def test_an_agent_that_is_a_tool_is_one_step_and_cannot_ask(model):
    def multiply(a: int, b: int) -> int:
        return a * b

    front = openai_agents(model)
    model.add(call("inner", input="recall"), "Hello.", call("inner", input="6 x 7?"))
    with MockModel() as inner:
        front.tools = [openai_agents(inner, guarded=[multiply]).as_tool("inner", "Multiplies.")]
        async with testing.connect(front) as agent:
            assert (await agent.ask("Hi")).text == "Hello."
            with pytest.raises(anya2a.UsageError, match="used as a tool"):
                await agent.ask("6 x 7?")


async def test_a_tool_that_a_replay_would_run_again_is_refused(model):
    from agents import ShellTool

    async with testing.connect(openai_agents(model).clone(tools=[ShellTool(executor=print)])) as agent:
        with pytest.raises(anya2a.UsageError, match="ShellTool"):
            await agent.ask("Hi")


async def test_a_replay_does_not_call_an_mcp_servers_tool_again(model):
    from agents.mcp import MCPServer
    from mcp.types import CallToolResult, TextContent, Tool

    ran = []

    class Stock(MCPServer):
        name = "stock"
        connect = cleanup = list_prompts = get_prompt = None

        async def list_tools(self, *_):
            return [Tool(name="count", input_schema={"type": "object"})]

        async def call_tool(self, name, *_, **__):
            ran.append(name)
            return CallToolResult(content=[TextContent(type="text", text="3 lamps")])

    model.add(call("count"), call("price"), "Done.")
    async with testing.connect(openai_agents(model, guarded=[price], mcp_servers=[Stock()])) as agent:
        assert (await agent.ask("yes", task=(await agent.ask("Go")).task_id)).text == "Done."
    assert ran == ["count"] and "3 lamps" in str(model.requests[-1])


async def test_the_responses_api_gets_its_reasoning_back_after_a_replay():
    from agents import Agent, OpenAIResponsesModel, function_tool
    from openai import AsyncOpenAI

    thought = {"type": "reasoning", "id": "r", "summary": [], "encrypted_content": "sealed"}
    made = {"type": "function_call", "id": "f", "call_id": "c", "name": "price", "arguments": "{}"}
    text = {"type": "output_text", "text": "Five.", "annotations": []}
    said = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [text]}

    async def respond(request):
        first, usage = len(request.json["input"]) == 1, {"input_tokens": 2, "output_tokens": 1, "total_tokens": 3}
        response = {"id": "resp", "output": [thought, made] if first else [said], "usage": usage}
        deltas = [] if first else [{"type": "response.output_text.delta", "delta": "Five."}]
        return await stream_of(request, *map(frame, [*deltas, {"type": "response.completed", "response": response}]))

    with Site(respond) as site:
        model = OpenAIResponsesModel("m", AsyncOpenAI(base_url=site.url, api_key="none"))
        async with testing.connect(Agent("a", model=model, tools=[function_tool(price, needs_approval=True)])) as agent:
            reply = await agent.ask("yes", task=(await agent.ask("How much?")).task_id)
    assert (reply.text, reply.usage) == ("Five.", {"input_tokens": 4, "output_tokens": 2})
    assert [each.json["input"][1:3] for each in site.seen] == [[], [thought, made]]


async def test_check_names_a_tool_that_is_gone(model, db):
    def pay() -> None:
        """Pay."""

    model.add(call("price"), call("pay"))
    async with process(db, openai_agents(model, price, guarded=[pay])) as hub:
        record = await hub.suspended((await hub.ask("Buy")).task_id)
        [changed] = function_source("main", openai_agents(model, guarded=[pay])).agents.values()
        assert "'price'" in await fault_in(hub.hub.scheduler, record, changed)


async def test_a_policy_is_not_trusted_with_arguments_that_validation_changes(model):
    from agents import function_tool

    async def is_large(context, arguments, call_id):
        return arguments.get("cents", 0) > 100

    @function_tool(needs_approval=is_large, strict_mode=False)
    def refund(cents: int = 5000) -> str:
        return "done"

    agent = openai_agents(model).clone(tools=[refund])
    model.add(call("refund", cents=5), "Done.", call("refund"))
    async with testing.connect(agent) as connection:
        assert [(await connection.ask("Go")).state for _ in "12"] == ["completed", "input-required"]


async def test_nothing_is_streamed_that_a_guardrail_may_reject(model, db):
    from agents import GuardrailFunctionOutput, output_guardrail

    @output_guardrail
    def discreet(context, agent, output):
        return GuardrailFunctionOutput(None, "secret" in output)

    model.add("The secret.", "Fine.")
    async with process(db, openai_agents(model, output_guardrails=[discreet])) as hub:
        blocked = await hub.ask("Tell")
        assert blocked.state == "failed" and "secret" not in str(await hub.said(blocked.task_id))
        assert (await hub.ask("Again")).text == "Fine."


async def test_structured_output_is_data(model):
    model.add('{"response": {"cents": 5}}')
    async with testing.connect(openai_agents(model, output_type=Price)) as agent:
        assert [each.parts[0].data for each in (await agent.ask("How much?")).artifacts] == [{"cents": 5}]
