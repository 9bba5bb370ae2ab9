"""From a framework's agent to a durable function. Its adapter, and so the framework, is imported only then."""

from collections.abc import Awaitable, Callable
from typing import Any

from anya2a._backends.durable.marks import durable
from anya2a._backends.frameworks.kinds import Framework, framework_of, is_uncompiled
from anya2a._backends.function.turn import Turn
from anya2a._model.errors import UsageError
from anya2a._model.task import State


def as_function(given: Any) -> Any:
    """What is no framework's agent is given back."""
    if is_uncompiled(given):
        raise UsageError("This LangGraph graph is not compiled. Serve what its compile() returns.")
    if (framework := framework_of(given)) is None:
        return given
    try:
        answer, description = _adapter(framework, given)
    except ImportError as error:
        raise UsageError(f"This agent needs other packages ({error}): pip install 'anya2a[{framework}]'") from error

    async def agent(turn: Turn) -> None:
        if turn.text:
            await answer(given, turn)
        else:
            await turn.status(State.REJECTED, "This agent reads only text and data.")

    agent.__doc__ = description
    return durable(agent)


def _adapter(framework: Framework, agent: Any) -> tuple[Callable[[Any, Turn], Awaitable[None]], str]:
    """What answers a turn, and the card's description."""
    if framework == "langgraph":
        from anya2a._backends.frameworks import langgraph

        return langgraph.answer, "A LangGraph graph."
    if framework == "openai-agents":
        from anya2a._backends.frameworks import openai_agents

        return openai_agents.answer, agent.handoff_description or "An agent made with OpenAI Agents."
    from anya2a._backends.frameworks import pydantic_ai

    return pydantic_ai.answer, agent.description or "An agent made with Pydantic AI."
