"""A Microsoft Agent Framework agent. It streams only with the argument `stream`."""

import os
import sys

from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import AgentCapabilities, AgentCard, AgentInterface
from agent_framework import Agent
from agent_framework_a2a import A2AExecutor
from agent_framework_openai import OpenAIChatCompletionClient
from serving import URL, serve
from starlette.applications import Starlette


def multiply(a: int, b: int) -> int:
    """Multiplies two numbers."""
    return a * b


model = OpenAIChatCompletionClient(model="mock", base_url=os.environ["MODEL_URL"], api_key="dummy")
executor = A2AExecutor(Agent(client=model, name="Sums", tools=[multiply]), stream="stream" in sys.argv)
card = AgentCard(
    name="Sums",
    description="Does sums.",
    version="1",
    capabilities=AgentCapabilities(streaming=True),
    supported_interfaces=[AgentInterface(url=URL, protocol_binding="JSONRPC", protocol_version="1.0")],
)
handler = DefaultRequestHandler(agent_executor=executor, task_store=InMemoryTaskStore(), agent_card=card)
serve(Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")]))
