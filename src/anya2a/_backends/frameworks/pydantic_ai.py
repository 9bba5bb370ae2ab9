"""A Pydantic AI agent. A capability that is added for each run wraps its model and its tools."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_ai import DeferredToolRequests, DeferredToolResults, ModelRetry, RunContext, ToolDenied, ToolReturn
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.messages import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
)
from pydantic_ai.models import (
    CompletedStreamedResponse,
    Model,
    ModelRequestContext,
    ModelRequestParameters,
    StreamedResponse,
)
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from anya2a._backends.frameworks.calls import Calls, Write
from anya2a._backends.frameworks.memory import Memory
from anya2a._backends.frameworks.questions import REFUSED, allows, tool_use
from anya2a._backends.function.turn import Turn
from anya2a._model import exact
from anya2a._model.errors import UsageError
from anya2a._tools.forms import CHILD

_TOOL_RETURN: TypeAdapter[ToolReturn[Any]] = TypeAdapter(ToolReturn)


async def answer(agent: AbstractAgent[Any, Any], turn: Turn) -> None:
    memory, calls = Memory(turn, "pydantic-ai"), Calls(turn)
    history = _read(await memory.read())
    # A validator may reject an answer, so none is streamed. With one, Pydantic AI also refuses another output type,
    # and that is the only way to have a run end at an approval.
    validates = bool(getattr(agent, "_output_validators", None))
    options: dict[str, Any] = {
        "capabilities": [_Durability(calls, streams=not validates, asks_in_run=validates)],
        "conversation_id": turn.conversation,
        "output_type": None if validates else [agent.output_type, DeferredToolRequests],
        "infer_name": False,
    }
    result = await agent.run(turn.text, message_history=history, **options)
    new = result.new_messages()
    while isinstance(result.output, DeferredToolRequests):
        decided = await _decide(turn, result.output)
        result = await agent.run(message_history=result.all_messages(), deferred_tool_results=decided, **options)
        new += result.new_messages()
    await calls.finish(result.output)
    await memory.add(_written(new))


async def _decide(turn: Turn, requests: DeferredToolRequests) -> DeferredToolResults:
    if requests.calls:
        raise UsageError(f"The tool {requests.calls[0].tool_name} is deferred, and nothing here can give its result.")
    results = DeferredToolResults()
    for call in requests.approvals:
        allowed = await allows(turn, tool_use(call.tool_call_id, call.tool_name, call.args))
        results.approvals[call.tool_call_id] = allowed or ToolDenied(REFUSED)
    return results


@dataclass
class _Durability(AbstractCapability[Any]):
    calls: Calls
    streams: bool
    asks_in_run: bool

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _Tools(toolset, self.calls)

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        if isinstance(request_context.model, _Model):
            return request_context
        return replace(request_context, model=_Model(request_context.model, self.calls, self.streams, ctx))

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        return await _decide(self.calls.turn, requests) if self.asks_in_run else None


class _Model(WrapperModel):
    def __init__(self, wrapped: Model, calls: Calls, streams: bool, run: RunContext[Any]) -> None:
        super().__init__(wrapped)
        self._calls, self._streams, self._run = calls, streams, run

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        streams = self._streams and model_request_parameters.output_mode == "text"

        async def request(write: Write) -> Any:
            if streams:
                opening = self.wrapped.request_stream(messages, model_settings, model_request_parameters, self._run)
                async with opening as events:
                    async for event in events:
                        await write(_text_in(event))
                response = events.get()
            else:
                response = await self.wrapped.request(messages, model_settings, model_request_parameters)
            usage = response.usage
            await self._calls.turn.usage(input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)
            return _written([response])

        [response] = _read(await self._calls.model(request))
        assert isinstance(response, ModelResponse)
        return response

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncIterator[StreamedResponse]:
        """For an agent that handles events itself. It gets them once the response is whole."""
        response = await self.request(messages, model_settings, model_request_parameters)
        yield CompletedStreamedResponse(response, model_request_parameters=model_request_parameters, replay_events=True)


@dataclass
class _Tools(WrapperToolset[Any]):
    calls: Calls

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        async def run() -> Any:
            try:
                result = await self.wrapped.call_tool(name, tool_args, ctx, tool)
            except ValidationError as error:  # Pydantic AI takes it for a retry, and it cannot be stored as it is.
                raise ModelRetry(str(error)) from error
            return _TOOL_RETURN.dump_python(
                result if isinstance(result, ToolReturn) else ToolReturn(result), mode="json"
            )

        # As the model wrote them. Validation may add values that differ at each run.
        made = (call for each in reversed(ctx.messages) if isinstance(each, ModelResponse) for call in each.tool_calls)
        arguments = next((call.args for call in made if call.tool_call_id == ctx.tool_call_id), None)
        is_child = CHILD in (tool.tool_def.metadata or {})
        stored = await self.calls.tool(tool_use(ctx.tool_call_id or "", name, arguments), run, is_child=is_child)
        if not (isinstance(stored, dict) and stored.get("kind") == "tool-return"):  # The tool did not give it.
            return stored
        result = _TOOL_RETURN.validate_json(exact.dumps(stored))
        return result if result.content or result.metadata is not None or result.tools else result.return_value


def _text_in(event: object) -> str:
    match event:
        case PartStartEvent(part=TextPart(content=text)) | PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
            return text
    return ""


def _written(messages: list[ModelMessage]) -> list[Any]:
    return list(ModelMessagesTypeAdapter.dump_python(messages, mode="json"))


def _read(stored: list[Any]) -> list[ModelMessage]:
    return ModelMessagesTypeAdapter.validate_json(exact.dumps(stored))
