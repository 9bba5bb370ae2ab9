"""A LangGraph graph of one node that loops. Each checkpoint is in SQLite before the next step begins."""

import asyncio
import sys
import uuid
from collections.abc import Callable
from typing import Any, TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph

from benchmarks.programs.workflows import obey, obey_in_threads


class State(TypedDict):
    count: int
    length: int


def add_one_in_thread(state: State) -> dict[str, int]:
    return {"count": state["count"] + 1}


def next_in_thread(state: State) -> str:
    return "step" if state["count"] < state["length"] else END


async def add_one(state: State) -> dict[str, int]:
    return add_one_in_thread(state)


async def next_node(state: State) -> str:
    return next_in_thread(state)


def looping(node: Callable[[State], Any], edge: Callable[[State], Any]) -> StateGraph:
    return StateGraph(State).add_node("step", node).add_edge(START, "step").add_conditional_edges("step", edge)


def arguments(length: int) -> dict[str, Any]:
    config = {"configurable": {"thread_id": str(uuid.uuid4())}, "recursion_limit": length + 1}
    return {"input": {"count": 0, "length": length}, "config": config, "durability": "sync"}


async def main() -> None:
    async with AsyncSqliteSaver.from_conn_string("graph.db") as saver:
        graph = looping(add_one, next_node).compile(saver)

        async def run(length: int) -> int:
            return (await graph.ainvoke(**arguments(length)))["count"]

        await obey(run)


def main_in_threads() -> None:
    with SqliteSaver.from_conn_string("graph.db") as saver:
        graph = looping(add_one_in_thread, next_in_thread).compile(saver)
        obey_in_threads(lambda length: graph.invoke(**arguments(length))["count"])


if __name__ == "__main__":
    main_in_threads() if "--threads" in sys.argv else asyncio.run(main())
