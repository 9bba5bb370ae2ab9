"""A compiled LangGraph graph.

Each run of the graph, up to its end or to a question, is one step. Its checkpoints are that step's records, so its next
attempt goes on from the last of them. The answer is the AI messages that a run adds to the state. Tokens are streamed
as they come, and are corrected if the state turns out to differ.
"""

from contextlib import aclosing, suppress
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from langgraph.types import Command, StateSnapshot

from anya2a._backends.durable.attempts import STEP
from anya2a._backends.durable.marks import step
from anya2a._backends.frameworks.checkpointer import Checkpointer
from anya2a._backends.frameworks.graph_calls import GraphCalls
from anya2a._backends.frameworks.graph_content import GAP, Graph, MessageStream, input_for, resume_value, said_in
from anya2a._backends.frameworks.memory import Memory
from anya2a._backends.frameworks.questions import allows, allows_again, tool_use
from anya2a._backends.frameworks.records import Records
from anya2a._backends.frameworks.text import StepText, as_content
from anya2a._backends.function.turn import Turn
from anya2a._model.approval import ToolUse
from anya2a._model.content import Value
from anya2a._model.errors import Mismatch
from anya2a._model.task import State


class _Stop(Value, frozen=True):
    """Where a run of the graph stopped."""

    #: The task that ran it, the text that it gave, and the ids of the messages that the text is from.
    task: str
    text: str = ""
    messages: list[str] = []
    #: The nodes that are to run next. With none, the graph has ended.
    next: list[str] = []
    #: Each with its id, its value and the schema of its answer.
    interrupts: list[tuple[str, Any, dict[str, Any] | None]] = []
    cut_off: list[ToolUse] = []
    #: What a graph without messages ended with, unless that is text.
    data: Any = None


async def answer(graph: Graph, turn: Turn) -> None:
    try:
        given = input_for(graph, turn.message)
    except ValueError as error:
        return await turn.status(State.REJECTED, str(error))
    memory, records = Memory(turn, "langgraph"), Records(turn.replay)
    runs = _Runs(graph, turn, records, given)
    await runs.load(await memory.read())
    answers: dict[str, Any] = {}
    while (stop := await runs.next(answers)).next:
        if refusal := await _refusal(turn, stop):
            return await turn.status(State.FAILED, refusal)
        unused = answers if stop.cut_off else {}
        answers = {}
        for key, value, schema in stop.interrupts:
            answers[key] = unused[key] if key in unused else await resume_value(turn, value, schema)
    if stop.data is not None:
        await turn.write(stop.data)
    return await memory.add([record for record in records.all if "pieces" in record])


async def _refusal(turn: Turn, stop: _Stop) -> str | None:
    """Ask whether the graph may go on. It has no way to go on without the node."""
    for use in stop.cut_off:
        if not await allows_again(turn, use):
            return f"Outcome unknown: the tool {use.tool} was cut off, and may have acted. It was not run again."
    nodes = ", ".join(stop.next)
    if not (stop.cut_off or stop.interrupts or await allows(turn, tool_use("", nodes, None))):
        return f"The graph was stopped before {nodes}."
    return None


class _Runs:
    """Those of one turn."""

    def __init__(self, graph: Graph, turn: Turn, records: Records, given: Any) -> None:
        self._turn, self._records, self._given = turn, records, given
        self._checkpointer = Checkpointer(records)
        self._graph = graph.copy({"checkpointer": self._checkpointer})
        self._config: RunnableConfig = {"configurable": {"thread_id": turn.conversation}}
        self._has_messages = not isinstance(graph.output_channels, str) and "messages" in graph.channels
        #: The messages that earlier turns and runs gave.
        self._said: set[str] = set()
        self._number = 0

    async def load(self, earlier: list[dict[str, Any]]) -> None:
        self._checkpointer.load(earlier)
        self._said = set(self._new_in(await self._graph.aget_state(self._config)))
        self._checkpointer.load(self._records.all)
        if self._turn.replay.is_behind:
            await self._check_nodes()

    async def next(self, answers: dict[str, Any]) -> _Stop:
        self._number += 1
        stop: _Stop = await self._turn.step(step(self._run, name="graph", key=self._number), answers)
        self._said.update(stop.messages)
        if stop.task != self._turn.task_id:  # A retry has the step, and not what that wrote.
            await self._turn.write(stop.text, last=True)
        return stop

    async def _check_nodes(self) -> None:
        """LangGraph takes a thread whose next node is gone for one that has ended."""
        latest = await self._checkpointer.aget_tuple(self._config)
        for channel in latest.checkpoint["channel_values"] if latest else ():
            node = channel.removeprefix("branch:to:")
            if node != channel and node not in self._graph.nodes:
                await self._turn.replay.halt(Mismatch(f"The graph stopped at the node {node!r}, which is gone."))

    async def _run(self, answers: dict[str, Any]) -> _Stop:
        attempts, text = STEP.get(), StepText()
        assert attempts
        attempts.place = _current_node
        calls = GraphCalls(self._records, self._number, self._turn.task_id)
        is_repeat = any(record.get("run") == self._number for record in self._records.all)
        state = await self._graph.aget_state(self._config)
        await text.correct(GAP.join(filter(None, self._new_in(state).values())))
        try:
            if not (is_repeat and state.next and (calls.cut_off() or self._has_breakpoints())):
                self._records.add({"run": self._number})
                await self._stream(self._input(state, answers), calls, text)
                state = await self._graph.aget_state(self._config)
        finally:
            await self._turn.usage(**calls.usage())
        return await self._stop(state, text, calls.cut_off() if is_repeat else [])

    def _input(self, state: StateSnapshot, answers: dict[str, Any]) -> Any:
        if not any("checkpoint" in record for record in self._records.all):
            return self._given
        # An answer that an earlier attempt used would be taken for that of its node's next interrupt.
        wanted = {each.id: answers[each.id] for each in state.interrupts if each.id in answers}
        return Command(resume=wanted) if wanted else None

    async def _stream(self, given: Any, calls: GraphCalls, text: StepText) -> None:
        streams = self._has_messages or isinstance(self._graph.output_channels, str)
        config: RunnableConfig = {**self._config, "callbacks": [calls]}
        stream = MessageStream(text)
        events: Any = self._graph.astream(given, config, stream_mode="messages", subgraphs=True, durability="sync")
        async with aclosing(events):
            async for _, (message, _) in events:
                if streams and isinstance(message, AIMessage):
                    await stream.add(message)

    async def _stop(self, state: StateSnapshot, text: StepText, cut_off: list[ToolUse]) -> _Stop:
        new, output = self._new_in(state), None
        nodes = list(state.next or [task.name for task in state.tasks if task.interrupts])
        said = GAP.join(filter(None, new.values()))
        if not (nodes or said):
            output = self._output(state)
        await text.correct(output if isinstance(output, str) else said)
        interrupts = [(each.id, as_content(each.value), _schema(each.response_schema)) for each in state.interrupts]
        data = None if isinstance(output, str) else output
        return _Stop(self._turn.task_id, text.said, list(new), nodes, interrupts, cut_off if nodes else [], data)

    def _output(self, state: StateSnapshot) -> Any:
        channels = self._graph.output_channels
        if isinstance(channels, str):
            return as_content(state.values.text if isinstance(state.values, AIMessage) else state.values)
        fields = {name: state.values[name] for name in channels if name in state.values and name != "messages"}
        return as_content(fields or None)

    def _new_in(self, state: StateSnapshot) -> dict[str, str]:
        said = said_in(state.values) if self._has_messages else {}
        return {key: text for key, text in said.items() if key not in self._said}

    def _has_breakpoints(self) -> bool:
        """To go on from a checkpoint passes the breakpoint that is there, whether or not the caller was asked."""
        graphs: list[Any] = [self._graph, *(each for _, each in self._graph.get_subgraphs(recurse=True))]
        return any(getattr(each, f"interrupt_{when}_nodes", ()) for each in graphs for when in ("before", "after"))


def _schema(schema: object) -> dict[str, Any] | None:
    return schema if isinstance(schema, dict) else None


def _current_node() -> str:
    with suppress(RuntimeError):
        return str(get_config()["metadata"].get("langgraph_checkpoint_ns", ""))
    return ""
