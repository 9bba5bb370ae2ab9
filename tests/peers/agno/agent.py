"""An Agno agent, at /a2a/agents/sums."""

import os

from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.models.openai import OpenAIChat
from agno.os import AgentOS
from serving import serve


def multiply(a: int, b: int) -> int:
    """Multiplies two numbers."""
    return a * b


model = OpenAIChat(id="mock", base_url=os.environ["MODEL_URL"], api_key="dummy")
agent = Agent(
    id="sums", name="Sums", model=model, tools=[multiply], db=InMemoryDb(), add_history_to_context=True, telemetry=False
)
serve(AgentOS(agents=[agent], a2a_interface=True, telemetry=False).get_app())
