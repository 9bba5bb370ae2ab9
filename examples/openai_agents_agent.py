"""An agent of OpenAI Agents that is served as it is.

    pip install 'anya2a[openai-agents]'
    export MODEL=... OPENAI_API_KEY=...   # and OPENAI_BASE_URL, for another host
    anya2a serve openai_agents_agent.py:agent

Its tools also include the A2A agents whose URLs are in AGENTS, with spaces between them.
"""

import os

from agents import Agent, function_tool, set_default_openai_api

import anya2a

urls = os.environ.get("AGENTS", "").split()
others = anya2a.Toolset(*urls).openai_agents_tools() if urls else []
set_default_openai_api("chat_completions")  # More hosts have it than the Responses API.


@function_tool
def multiply(a: int, b: int) -> int:
    """Multiply two numbers."""
    return a * b


@function_tool(needs_approval=True)  # The caller is asked first.
def refund(order: str) -> str:
    """Refund an order."""
    return f"Order {order} is refunded."


agent = Agent(name="Shop", model=os.environ["MODEL"], tools=[multiply, refund, *others])
