"""A Pydantic AI agent on fasta2a."""

import os

from fasta2a.pydantic_ai import agent_to_a2a
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from serving import URL, serve


def multiply(a: int, b: int) -> int:
    """Multiplies two numbers."""
    return a * b


model = OpenAIChatModel("mock", provider=OpenAIProvider(base_url=os.environ["MODEL_URL"], api_key="dummy"))
serve(agent_to_a2a(Agent(model, name="Sums", tools=[multiply]), url=URL))
