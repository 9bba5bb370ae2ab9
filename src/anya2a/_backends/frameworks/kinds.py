"""Telling a framework's agent by its classes, with no framework imported."""

from typing import Literal, Protocol

Framework = Literal["langgraph", "openai-agents", "pydantic-ai"]

_BASES: dict[tuple[str, str], Framework] = {
    ("langgraph.pregel.main", "Pregel"): "langgraph",
    ("agents.agent", "AgentBase"): "openai-agents",
    ("pydantic_ai.agent.abstract", "AbstractAgent"): "pydantic-ai",
}


class FrameworkAgent(Protocol):
    """A compiled LangGraph graph, an OpenAI Agents `Agent` or a Pydantic AI `Agent`."""

    @property
    def name(self) -> str | None: ...


def framework_of(agent: object) -> Framework | None:
    return next(filter(None, (_BASES.get((each.__module__, each.__name__)) for each in type(agent).__mro__)), None)


def is_uncompiled(agent: object) -> bool:
    return (type(agent).__module__, type(agent).__name__) == ("langgraph.graph.state", "StateGraph")


def is_agent(agent: object) -> bool:
    """It is a function, or is meant to be made into one."""
    return callable(agent) or framework_of(agent) is not None or is_uncompiled(agent)
