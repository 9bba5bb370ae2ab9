"""Starting the durable workflow engines. Each keeps its steps in a SQLite file, and flushes its commits."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from aiohttp import ClientSession

from benchmarks import calls, load
from benchmarks.contenders import Server, gateway, program
from benchmarks.processes import OUR_PYTHON, PATIENCE, TEMPORAL_PROGRAM, WORKFLOW_PYTHON, Child, free_port, running
from benchmarks.programs.orders import DONE
from benchmarks.programs.script import WrongReply
from benchmarks.results import OURS

CONNECTED, OURS_THREADS = f"{OURS}, connect", f"{OURS}, threads"
DBOS, DBOS_THREADS = "DBOS", "DBOS, threads"
LANGGRAPH, LANGGRAPH_THREADS = "LangGraph", "LangGraph, threads"
TEMPORAL, BARE = "Temporal", "a bare commit"


class Engine(NamedTuple):
    #: All the processes whose CPU counts.
    children: list[Child]
    #: Runs so many workflows at once, of so many steps each, and checks their results.
    run: Callable[[int, int], object]


def serving(function: str, home: str | None = None) -> AbstractContextManager[Server]:
    """`anya2a serve`, with one function of `programs.anya2a_workflows`. Tasks belong to its `home`."""
    target = f"benchmarks.programs.anya2a_workflows:{function}"
    return gateway(None, home=home, providers=[{"type": "python", "name": "bench", "target": target}])


async def say(session: ClientSession, url: str, text: str, task_id: str | None = None) -> calls.Json:
    """Send a message, or answer a task's question. Returns the task once it has ended or asked."""
    params = calls.saying(text)
    params["message"] |= {"taskId": task_id} if task_id else {}
    return (await calls.rpc(session, url, "SendMessage", params))["task"]


def expect(task: calls.Json, text: str) -> None:
    if task["status"]["state"] != calls.COMPLETED or list(map(calls.text_of, task.get("artifacts", ()))) != [text]:
        raise WrongReply(f"{text!r} was expected of {task}")


def await_suspension(home: str) -> None:
    """Until no task has a process. Callers cannot see that, so it is read from the log."""
    give_up = time.monotonic() + PATIENCE
    with closing(sqlite3.connect(f"{Path(home, 'log.db').as_uri()}?mode=ro", uri=True)) as log:
        while log.execute("SELECT 1 FROM tasks WHERE holder IS NOT NULL LIMIT 1").fetchall():
            if time.monotonic() > give_up:
                raise WrongReply("a task that only waits was not suspended")
            time.sleep(0.2)


@contextmanager
def _served(function: str) -> Iterator[Engine]:
    def run(workflows: int, steps: int) -> None:
        async def workflow(session: ClientSession, url: str) -> None:
            expect(await say(session, url, str(steps)), str(steps))

        load.repeat(workflow, server.url, workflows, connections=workflows)

    with serving(function) as server:
        yield Engine([server.child], run)


@contextmanager
def embedded(python: str, name: str, *options: str) -> Iterator[Engine]:
    """A program that takes its orders as `programs.workflows` describes."""

    def run(workflows: int, steps: int) -> None:
        child.tell(f"{workflows} {steps}")
        if (outcome := child.hear()) != DONE:
            raise WrongReply(outcome)

    with running(*program(python, name, *options)) as child:
        yield Engine([child], run)


@contextmanager
def _temporal() -> Iterator[Engine]:
    port = free_port()
    options = f"server start-dev --headless --ip 127.0.0.1 --port {port} --db-filename temporal.db --log-level never"
    pragmas = "--sqlite-pragma journal_mode=WAL --sqlite-pragma synchronous=FULL"
    env = {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}
    with running(TEMPORAL_PROGRAM, *options.split(), *pragmas.split(), env=env, heard=False) as server:
        server.await_port(port)
        with embedded(WORKFLOW_PYTHON, "temporal_workflows", f"127.0.0.1:{port}") as worker:
            yield Engine([server, *worker.children], worker.run)


_ENGINES: dict[str, Callable[[], AbstractContextManager[Engine]]] = {
    OURS: partial(_served, "steps"),
    OURS_THREADS: partial(_served, "steps_in_thread"),
    CONNECTED: partial(embedded, OUR_PYTHON, "anya2a_workflows"),
    DBOS: partial(embedded, WORKFLOW_PYTHON, "dbos_workflows"),
    DBOS_THREADS: partial(embedded, WORKFLOW_PYTHON, "dbos_workflows", "--threads"),
    LANGGRAPH: partial(embedded, WORKFLOW_PYTHON, "langgraph_workflows"),
    LANGGRAPH_THREADS: partial(embedded, WORKFLOW_PYTHON, "langgraph_workflows", "--threads"),
    TEMPORAL: _temporal,
    BARE: partial(embedded, OUR_PYTHON, "bare_commits"),
}


def engines() -> tuple[dict[str, Callable[[], AbstractContextManager[Engine]]], dict[str, str]]:
    """How to start each engine, and why any cannot be started."""
    absent = {} if Path(TEMPORAL_PROGRAM).exists() else {TEMPORAL: "its server is installed only with micromamba"}
    return {name: start for name, start in _ENGINES.items() if name not in absent}, absent
