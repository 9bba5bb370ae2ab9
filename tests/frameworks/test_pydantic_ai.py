"""What is particular to Pydantic AI."""

import dataclasses

from anya2a import testing
from anya2a._backends.durable import replay
from anya2a._backends.durable.branches import Activity
from anya2a._hub.check import fault_in
from anya2a._wiring.agents import function_source
from tests.support.durable import process
from tests.support.frameworks import pydantic_ai
from tests.support.model import call, results


def price() -> int:
    """Price."""
    return 5


async def test_structured_output_is_data():
    from pydantic_ai import Agent

    @dataclasses.dataclass
    class Price:
        cents: int

    async with testing.connect(Agent("test", output_type=Price, description="Knows prices.")) as agent:
        assert (await agent.card()).description == "Knows prices."
        assert [each.parts[0].data for each in (await agent.ask("How much?")).artifacts] == [{"cents": 0}]


async def test_an_answer_that_a_validator_rejects_is_never_said_and_approvals_still_work():
    from pydantic_ai import Agent, ModelResponse, ModelRetry, TextPart, Tool, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    parts = [ToolCallPart("price", {}), TextPart("Cheap."), TextPart("5 cents.")]
    agent = Agent(FunctionModel(lambda *_: ModelResponse([parts.pop(0)])), tools=[Tool(price, requires_approval=True)])

    @agent.output_validator
    def exact(text):
        if "5" not in text:
            raise ModelRetry("Be exact.")
        return text

    async with testing.connect(agent) as connection:
        reply = await connection.ask("yes", task=(await connection.ask("How much?")).task_id)
    assert [each.text for each in reply.artifacts] == ["5 cents."]


async def test_a_replay_gives_a_tools_retry_and_its_image_as_they_were(model):
    from pydantic_ai import BinaryContent, ModelRetry

    ran = []

    def photo(item: str) -> BinaryContent:
        """Photo."""
        ran.append(item)
        if item != "lamp":
            raise ModelRetry("Only lamps.")
        return BinaryContent(b"\x89PNG\xff", media_type="image/png")

    model.add(call("photo", item="desk"), call("photo", item="lamp"), call("price"), "Done.")
    async with testing.connect(pydantic_ai(model, photo, guarded=[price])) as agent:
        assert (await agent.ask("yes", task=(await agent.ask("Show")).task_id)).text == "Done."
    sent = str(model.requests[-1])
    assert ran == ["desk", "lamp"] and "Only lamps." in sent and "data:image/png;base64,iVBOR/8=" in sent


async def test_an_agent_with_its_own_event_handler_and_hook_says_only_its_output(model):
    from pydantic_ai import TextPart
    from pydantic_ai.capabilities import AbstractCapability

    events = []

    class Redact(AbstractCapability):
        async def after_model_request(self, ctx, *, request_context, response):
            return dataclasses.replace(response, parts=[TextPart("Redacted.")])

        async def wrap_run_event_stream(self, ctx, *, stream):
            async for event in stream:
                events.append(event)
                yield event

    model.add("A secret.")
    async with testing.connect(pydantic_ai(model, capabilities=[Redact()])) as agent:
        assert (await agent.ask("Tell")).text == "Redacted."
    assert events


async def test_an_operator_gives_the_result_of_a_tool_that_raised(model, db):
    def price() -> int:
        """Price."""
        raise ConnectionError

    model.add(call("price"), lambda messages: results(messages)[0])
    async with process(db, pydantic_ai(model, price)) as hub:
        failed = await hub.record((await hub.ask("How much?")).task_id)
        again, _ = await hub.view.retries().retry(failed, [], {"price": 7})
        assert (await hub.end_of(again.id)).text == "7"


async def test_check_names_a_tool_that_is_gone(model, db, monkeypatch):
    def pay() -> None:
        """Pay."""

    monkeypatch.setitem(replay._PATIENCE, Activity.UNSURE, 0.5)
    model.add(call("price"), call("pay"))
    async with process(db, pydantic_ai(model, price, guarded=[pay])) as hub:
        record = await hub.suspended((await hub.ask("Buy")).task_id)
        [changed] = function_source("main", pydantic_ai(model, guarded=[pay])).agents.values()
        assert "'price'" in await fault_in(hub.hub.scheduler, record, changed)
