"""A LangGraph graph that is served as it is.

    pip install 'anya2a[langgraph]' langchain langchain-openai
    export MODEL=... OPENAI_API_KEY=...   # and OPENAI_BASE_URL, for another host
    anya2a serve langgraph_agent.py:graph

Its tools also include the A2A agents whose URLs are in AGENTS, with spaces between them.
"""

import os

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_openai import ChatOpenAI

import anya2a

urls = os.environ.get("AGENTS", "").split()
others = anya2a.Toolset(*urls).langchain_tools() if urls else []


def multiply(a: int, b: int) -> int:
    """Multiply two numbers."""
    return a * b


def refund(order: str) -> str:
    """Refund an order."""
    return f"Order {order} is refunded."


graph = create_agent(
    ChatOpenAI(model=os.environ["MODEL"]),
    tools=[multiply, refund, *others],
    middleware=[HumanInTheLoopMiddleware({"refund": True})],  # The caller is asked first.
)
