"""A Pydantic AI agent that is served as it is.

    pip install 'anya2a[pydantic-ai]' 'pydantic-ai-slim[openai]'
    export MODEL=... OPENAI_API_KEY=...   # and OPENAI_BASE_URL, for another host
    anya2a serve pydantic_ai_agent.py:agent

Its tools also include the A2A agents whose URLs are in AGENTS, with spaces between them.
"""

import os

from pydantic_ai import Agent

import anya2a

urls = os.environ.get("AGENTS", "").split()
others = anya2a.Toolset(*urls).pydantic_ai_tools() if urls else []
agent = Agent(f"openai-chat:{os.environ['MODEL']}", tools=others)


@agent.tool_plain
def multiply(a: int, b: int) -> int:
    """Multiply two numbers."""
    return a * b


@agent.tool_plain(requires_approval=True)  # The caller is asked first.
def refund(order: str) -> str:
    """Refund an order."""
    return f"Order {order} is refunded."
