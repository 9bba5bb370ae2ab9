"""A LangGraph checkpointer for one turn. Its thread is the records of the context's earlier turns, and then its own."""

import asyncio
import threading
from collections.abc import Collection, Iterable, Sequence
from typing import Any, Self

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
)

from anya2a._backends.frameworks.graph_values import Values
from anya2a._backends.frameworks.records import Records


class Checkpointer(BaseCheckpointSaver[int]):
    """A subgraph that a plain `def` calls uses the blocking methods, from other threads."""

    def __init__(self, records: Records) -> None:
        super().__init__()
        self._records, self._values, self._lock = records, Values(), threading.Lock()
        #: By namespace and id. The last of a namespace is its latest.
        self._checkpoints: dict[str, dict[str, dict[str, Any]]] = {}
        #: By namespace and checkpoint, and then in LangGraph's order: by the task's path, the task and the position.
        self._writes: dict[tuple[str, str], dict[tuple[str, int], tuple[str, str, int, str, str]]] = {}

    def load(self, records: Iterable[dict[str, Any]]) -> None:
        for record in records:
            self._values.pieces |= record.get("pieces", {})
            if "checkpoint" in record:
                self._checkpoints.setdefault(record["ns"], {})[record["id"]] = record
            elif "writes" in record:
                writes, task = self._writes.setdefault((record["ns"], record["id"]), {}), record["task"]
                for position, (channel, value) in enumerate(record["writes"]):
                    position = WRITES_IDX_MAP.get(channel, position)
                    if position < 0 or (task, position) not in writes:
                        writes[task, position] = record["path"], task, position, channel, value

    def with_allowlist(self, extra_allowlist: Collection[tuple[str, ...]]) -> Self:
        return self

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        namespace, wanted = _place(config)
        with self._lock:
            checkpoints = self._checkpoints.get(namespace, {})
            if (record := checkpoints.get(wanted or next(reversed(checkpoints), ""))) is None:
                return None
            writes, read = sorted(self._writes.get((namespace, record["id"]), {}).values()), self._values.read
            return CheckpointTuple(
                _at(config, record["id"]),
                read(record["checkpoint"]),
                read(record["metadata"]),
                _at(config, record["parent"]) if record["parent"] else None,
                [(task, channel, read(value)) for _, task, _, channel, value in writes],
            )

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        (namespace, parent), new = _place(config), dict[str, Any]()
        with self._lock:
            written = {"checkpoint": self._values.write(checkpoint, new), "metadata": self._values.write(metadata, new)}
            self._add({"ns": namespace, "id": checkpoint["id"], "parent": parent, **written, "pieces": new})
        return _at(config, checkpoint["id"])

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        (namespace, at), new = _place(config), dict[str, Any]()
        with self._lock:
            written = [[channel, self._values.write(value, new)] for channel, value in writes]
            self._add({"ns": namespace, "id": at, "task": task_id, "path": task_path, "writes": written, "pieces": new})

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self.get_tuple(config)

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        stored = self.put(config, checkpoint, metadata, new_versions)
        await self._commit()
        return stored

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        self.put_writes(config, writes, task_id, task_path)
        await self._commit()

    def _add(self, record: dict[str, Any]) -> None:
        self._records.add(record)
        self.load([record])

    async def _commit(self) -> None:
        if not self._records.is_closed:  # LangGraph stores the errors of the nodes that a stopped turn cancels.
            await asyncio.wrap_future(self._records.committed())


def _place(config: RunnableConfig) -> tuple[str, str | None]:
    return config["configurable"].get("checkpoint_ns", ""), config["configurable"].get("checkpoint_id")


def _at(config: RunnableConfig, checkpoint: str) -> RunnableConfig:
    thread, namespace = config["configurable"]["thread_id"], _place(config)[0]
    return {"configurable": {"thread_id": thread, "checkpoint_ns": namespace, "checkpoint_id": checkpoint}}
