"""An agent of OpenAI Agents. Each turn runs copies of it and of its handoffs, whose models and tools are steps."""

import copy
import json
from contextlib import suppress
from functools import partial
from typing import Any

from agents import (
    Agent,
    ApplyPatchTool,
    ComputerTool,
    CustomTool,
    FunctionTool,
    Handoff,
    LocalShellTool,
    Model,
    ModelBehaviorError,
    ModelProvider,
    ModelResponse,
    MultiProvider,
    RunConfig,
    RunContextWrapper,
    Runner,
    ShellTool,
    Tool,
    ToolApprovalItem,
    ToolOutputFileContent,
    ToolOutputImage,
    ToolOutputText,
    Usage,
)
from agents.tool import invoke_function_tool
from agents.tool_context import ToolContext
from openai.types.responses import Response
from pydantic_core import to_jsonable_python

from anya2a._backends.durable.attempts import STEP
from anya2a._backends.frameworks.calls import Calls, Write
from anya2a._backends.frameworks.memory import Memory
from anya2a._backends.frameworks.questions import REFUSED, allows, tool_use
from anya2a._backends.function.turn import Turn
from anya2a._model.errors import UsageError
from anya2a._tools.forms import CHILD

_COUNTS = {"input_tokens", "output_tokens", "total_tokens"}


async def answer(agent: Agent[Any], turn: Turn) -> None:
    memory, calls = Memory(turn, "openai-agents"), Calls(turn)
    copies = _Copies(calls)
    first, config = copies.agent(agent), RunConfig(model_provider=copies, group_id=turn.conversation)
    message: Any = {"role": "user", "content": turn.text}
    result = await Runner.run(first, [*await memory.read(), message], run_config=config)
    while result.interruptions:
        state = result.to_state()
        for item in result.interruptions:
            if not copies.has(item.agent):
                raise UsageError(f"{item.name} needs approval inside an agent that is used as a tool. Use a handoff.")
            if await allows(turn, tool_use(item.call_id or "", item.name or "", item.arguments)):
                state.approve(item)
            else:
                state.reject(item, rejection_message=REFUSED)
        result = await Runner.run(first, state, run_config=config)
    await calls.finish(result.final_output)
    new = [item.to_input_item() for item in result.new_items if not isinstance(item, ToolApprovalItem)]
    await memory.add(to_jsonable_python([message, *new]))


class _Copies(ModelProvider):
    """It is also the provider of the models that agents give by name."""

    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        self._provider = MultiProvider()
        #: By the id of each original, which is kept so that the id stays its own.
        self._agents: dict[int, tuple[Agent[Any], Agent[Any]]] = {}
        #: No guardrail has been seen that might reject what a model says.
        self._streams = True

    def has(self, agent: object) -> bool:
        return any(agent is own for _, own in self._agents.values())

    def agent(self, original: Agent[Any]) -> Agent[Any]:
        if id(original) not in self._agents:
            own: Any = copy.copy(original)
            self._agents[id(original)] = original, own
            self._streams &= not (original.output_guardrails or any(g.run_in_parallel for g in own.input_guardrails))
            own.model = self._model(own.model) if isinstance(own.model, Model) else own.model
            own.handoffs = [self._handoff(e) if isinstance(e, Handoff) else self.agent(e) for e in original.handoffs]
            own.get_all_tools = partial(self._tools, own)
        return self._agents[id(original)][1]

    def get_model(self, model_name: str | None) -> Model:
        model = self._provider.get_model(model_name)
        return model if STEP.get() else self._model(model)  # An agent that is used as a tool inherits this provider.

    def _handoff(self, original: Handoff[Any, Any]) -> Handoff[Any, Any]:
        async def invoke(context: RunContextWrapper[Any], arguments: str) -> Agent[Any]:
            return self.agent(await original.on_invoke_handoff(context, arguments))

        own = copy.copy(original)
        own.on_invoke_handoff = invoke
        return own

    def _model(self, original: Model) -> Model:
        """A copy keeps the class, from which the SDK takes default settings and advice on retries."""

        async def get_response(**request: Any) -> ModelResponse:
            schema = request["output_schema"]
            streams = self._streams and (schema is None or schema.is_plain_text())
            stored = await self._calls.model(partial(_respond, self._calls.turn, original, request, streams))
            response = Response.construct(**stored)
            counts = response.usage.model_dump(include=_COUNTS) if response.usage else {}
            return ModelResponse(response.output, Usage(requests=1, **counts), response.id)

        own: Any = copy.copy(original)
        own.get_response = get_response
        return own  # type: ignore[no-any-return]

    async def _tools(self, agent: Agent[Any], run_context: RunContextWrapper[Any]) -> list[Tool]:
        """Those of its MCP servers too."""
        tools = await type(agent).get_all_tools(agent, run_context)
        if local := next(filter(_acts_here, tools), None):
            raise UsageError(f"A replay would run the {type(local).__name__} again. Make it a function tool.")
        return [self._tool(each) if isinstance(each, FunctionTool) else each for each in tools]

    def _tool(self, original: FunctionTool) -> FunctionTool:
        async def invoke(context: ToolContext[Any], arguments: str) -> Any:
            async def run() -> Any:
                output = await invoke_function_tool(function_tool=original, context=context, arguments=arguments)
                return _storable(original, output)

            use = tool_use(context.tool_call_id, original.name, arguments)
            return await self._calls.tool(use, run, is_child=hasattr(original.on_invoke_tool, CHILD))

        own = copy.copy(original)
        own.on_invoke_tool = invoke
        own.timeout_seconds = None  # It applies inside the step, so that a timeout is stored like any result.
        if callable(original.needs_approval):
            own.needs_approval = partial(_needs_approval, original)
        return own


async def _respond(turn: Turn, model: Model, request: dict[str, Any], streams: bool, write: Write) -> Any:
    response, items = None, []
    async for event in model.stream_response(**request):
        if event.type == "response.output_text.delta" and streams:
            await write(event.delta)
        elif event.type == "response.output_item.done":
            items.append(event.item)
        elif event.type == "response.completed":
            response = event.response
    if response is None:
        raise ModelBehaviorError("The model's stream ended with no complete response.")
    if usage := response.usage:
        await turn.usage(input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)
    # The rest of a response repeats the request's instructions and tools.
    stored = response.model_dump(mode="json", include={"id", "usage"})
    output = [item.model_dump(mode="json", by_alias=True, exclude_unset=True) for item in response.output or items]
    return {**stored, "output": output}


async def _needs_approval(tool: FunctionTool, context: Any, arguments: dict[str, Any], call_id: str) -> bool:
    """The SDK trusts a policy only if validation leaves the arguments as they are, and cannot tell that of a copy."""
    prepare = getattr(tool.on_invoke_tool, "prepare_arguments", None)
    if prepare and (prepared := prepare(json.dumps(arguments), tool.name)) and not prepared.unchanged:
        return True
    assert callable(tool.needs_approval)
    needed: Any = tool.needs_approval(context, arguments, call_id)
    return bool(await needed if hasattr(needed, "__await__") else needed)


def _acts_here(tool: Tool) -> bool:
    """It is no function tool, and is not run by the model's host."""
    if isinstance(tool, ShellTool):
        return tool.executor is not None
    return isinstance(tool, ApplyPatchTool | ComputerTool | CustomTool | LocalShellTool)


def _storable(tool: FunctionTool, output: object) -> Any:
    """JSON from which the SDK makes the same message for the model as from the output itself."""
    items = output if isinstance(output, list | tuple) else [output]
    if any(isinstance(each, ToolOutputText | ToolOutputImage | ToolOutputFileContent) for each in items):
        return to_jsonable_python(output, exclude_none=True)
    if tool.output_json_schema:
        return to_jsonable_python(output)
    with suppress(TypeError, ValueError):
        if json.loads(json.dumps(output, allow_nan=False)) == output:
            return output
    return str(output)
