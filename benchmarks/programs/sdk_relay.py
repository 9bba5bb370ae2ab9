"""A relay on the official SDK, doing the least that a relay can: it passes on each event under its own ids."""

import argparse
from functools import partial
from typing import Any

import httpx
from a2a.client import Client, ClientConfig, create_client
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler, LegacyRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskStore
from a2a.types import AgentCard, SendMessageRequest, Task
from a2a.utils.errors import UnsupportedOperationError
from google.protobuf.json_format import ParseDict
from starlette.applications import Starlette

from benchmarks.programs.script import card
from benchmarks.programs.serving import serve


class Forwarder(AgentExecutor):
    def __init__(self, clients: dict[str, Client]) -> None:
        self._clients = clients

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        request = SendMessageRequest(message=context.message)
        request.message.ClearField("task_id")
        request.message.ClearField("context_id")
        async for response in self._clients[context.call_context.state["method"]].send_message(request):
            event = getattr(response, response.WhichOneof("payload"))
            event.context_id = context.context_id
            if isinstance(event, Task):
                event.id = context.task_id
            else:
                event.task_id = context.task_id
            await event_queue.enqueue_event(event)

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        raise UnsupportedOperationError


async def sqlite_store() -> TaskStore:
    """With the journal settings of anya2a's log."""
    from a2a.server.tasks import DatabaseTaskStore
    from sqlalchemy import event
    from sqlalchemy.ext.asyncio import create_async_engine

    # One connection, so that writers queue in the pool and not in SQLite's sleeps.
    engine = create_async_engine("sqlite+aiosqlite:///tasks.db", pool_size=1, max_overflow=0, pool_timeout=None)

    @event.listens_for(engine.sync_engine, "connect")
    def configure(connection: Any, _: object) -> None:
        for pragma in ("journal_mode = WAL", "synchronous = NORMAL"):
            connection.cursor().execute(f"PRAGMA {pragma}")

    store = DatabaseTaskStore(engine)
    await store.initialize()
    return store


async def make_app(url: str, *, upstream: str, tuned: bool, legacy: bool, sqlite: bool) -> Starlette:
    our_card = ParseDict(card(url), AgentCard())
    # The defaults would allow 100 streams, and 5 seconds of silence on each.
    http = httpx.AsyncClient(timeout=None, limits=httpx.Limits(max_connections=None, max_keepalive_connections=20))
    streams = await create_client(upstream, ClientConfig(httpx_client=http))
    sends = await create_client(upstream, ClientConfig(httpx_client=http, streaming=False)) if tuned else streams
    forwarder = Forwarder({"SendMessage": sends, "SendStreamingMessage": streams})
    # By default the store in memory copies a task at each save and get.
    store = await sqlite_store() if sqlite else InMemoryTaskStore(use_copying=not tuned)
    handler = (LegacyRequestHandler if legacy else DefaultRequestHandler)(forwarder, store, our_card)
    return Starlette(routes=[*create_jsonrpc_routes(handler, "/"), *create_agent_card_routes(our_card)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("upstream")
    parser.add_argument("--tuned", action="store_true", help="relay a blocking send as one, and copy no task")
    parser.add_argument("--legacy", action="store_true", help="use the SDK's older request handler")
    parser.add_argument("--sqlite", action="store_true", help="keep tasks in the SDK's database store")
    parser.add_argument("--port", type=int, default=0)
    options = vars(parser.parse_args())
    port = options.pop("port")
    serve(partial(make_app, **options), port)
