"""A Strands agent. With the argument `artifacts` it streams as the specification says, which is not its default."""

import os
import sys

from serving import URL, serve
from strands import Agent, tool
from strands.models.openai import OpenAIModel
from strands.multiagent.a2a import A2AServer


@tool
def multiply(a: int, b: int) -> int:
    """Multiplies two numbers."""
    return a * b


def agent(context_id):
    model = OpenAIModel(client_args={"base_url": os.environ["MODEL_URL"], "api_key": "dummy"}, model_id="mock")
    return Agent(model, tools=[multiply], name="Sums", description="Does sums.", callback_handler=None)


server = A2AServer(agent_factory=agent, http_url=URL, enable_a2a_compliant_streaming="artifacts" in sys.argv)
serve(server.to_starlette_app())
