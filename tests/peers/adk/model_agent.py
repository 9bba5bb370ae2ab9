"""An ADK agent whose model thinks aloud. Its tokens are streamed only with the argument `stream`."""

import json
import os
import sys

import httpx
from google.adk.a2a.converters.request_converter import convert_a2a_request_to_agent_run_request
from google.adk.a2a.executor.a2a_agent_executor import A2aAgentExecutor
from google.adk.a2a.executor.config import A2aAgentExecutorConfig
from google.adk.a2a.utils.agent_to_a2a import to_a2a
from google.adk.agents import LlmAgent
from google.adk.agents.run_config import StreamingMode
from google.adk.models import BaseLlm, LlmResponse
from google.genai.types import Content, FunctionCall, Part
from serving import PORT, serve


def multiply(a: int, b: int) -> int:
    """Multiplies two numbers."""
    return a * b


def response(*parts, partial=None):
    return LlmResponse(content=Content(role="model", parts=list(parts)), partial=partial)


class Model(BaseLlm):
    """The tests' mock model, which answers as Gemini does: in partial responses, and then whole."""

    async def generate_content_async(self, llm_request, stream=False):
        messages = [
            {"role": "tool" if part.function_response else content.role, "content": part.text}
            for content in llm_request.contents
            for part in content.parts
        ]
        thought, text, calls = Part(text="I should think. ", thought=True), "", []
        if stream:
            yield response(thought, partial=True)
        url, body = f"{os.environ['MODEL_URL']}/chat/completions", {"messages": messages, "stream": True}
        async with httpx.AsyncClient(timeout=None) as http, http.stream("POST", url, json=body) as reply:
            async for line in reply.aiter_lines():
                delta = json.loads(line[5:])["choices"][0]["delta"] if line.startswith("data: {") else {}
                for call in (each["function"] for each in delta.get("tool_calls", ())):
                    calls.append(FunctionCall(name=call["name"], args=json.loads(call["arguments"])))
                text += delta.get("content", "")
                if stream and delta.get("content"):
                    yield response(Part(text=delta["content"]), partial=True)
        yield response(thought, Part(text=text), *(Part(function_call=call) for call in calls))


def streamed(request, part_converter):
    run = convert_a2a_request_to_agent_run_request(request, part_converter)
    run.run_config.streaming_mode = StreamingMode.SSE
    return run


def executor(runner):
    return A2aAgentExecutor(runner=runner, config=A2aAgentExecutorConfig(request_converter=streamed))


agent = LlmAgent(name="Sums", description="Does sums.", model=Model(model="mock"), tools=[multiply])
serve(to_a2a(agent, host="127.0.0.1", port=PORT, agent_executor_factory=executor if "stream" in sys.argv else None))
