"""Agents' tools in each framework's own form. A framework is imported when its form is asked for."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from anya2a._model.errors import UsageError

#: Marks a tool that does nothing but call an agent. In a turn that is a child task, so it is safe to run again.
CHILD = "anya2a_child"

#: Takes the arguments, and gives the text for the model.
Call = Callable[[Any], Awaitable[str]]


def for_langchain(call: Call, name: str, description: str, parameters: dict[str, Any]) -> Any:
    with _extra("langgraph"):
        from langchain_core.tools import StructuredTool

    async def run(**arguments: Any) -> str:
        return await call(arguments)

    return StructuredTool(
        name=name, description=description, args_schema=parameters, coroutine=run, metadata={CHILD: True}
    )


def for_openai_agents(call: Call, name: str, description: str, parameters: dict[str, Any]) -> Any:
    with _extra("openai-agents"):
        from agents import FunctionTool

    async def run(_: object, arguments: str) -> str:
        return await call(arguments)

    setattr(run, CHILD, True)
    return FunctionTool(name, description, parameters, run, strict_json_schema=False)


def for_pydantic_ai(call: Call, name: str, description: str, parameters: dict[str, Any]) -> Any:
    with _extra("pydantic-ai"):
        from pydantic_ai import Tool

    async def run(**arguments: Any) -> str:
        return await call(arguments)

    tool: Tool[Any] = Tool.from_schema(run, name, description, parameters)
    tool.metadata = {CHILD: True}
    return tool


@contextmanager
def _extra(name: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise UsageError(f"These tools need an extra: pip install 'anya2a[{name}]'") from error
