"""A relay on the official SDK, doing the least that a relay can: it passes on each event under its own ids."""

import argparse
from functools import partial

from a2a.client import Client, ClientConfig, create_client
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler, LegacyRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import AgentCard, SendMessageRequest, Task
from a2a.utils.errors import UnsupportedOperationError
from google.protobuf.json_format import ParseDict
from starlette.applications import Starlette

from benchmarks.programs.script import card
from benchmarks.programs.serving import serve


class Forwarder(AgentExecutor):
    def __init__(self, client: Client) -> None:
        self._client = client

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        request = SendMessageRequest(message=context.message)
        request.message.ClearField("task_id")
        request.message.ClearField("context_id")
        async for response in self._client.send_message(request):
            event = getattr(response, response.WhichOneof("payload"))
            event.context_id = context.context_id
            if isinstance(event, Task):
                event.id = context.task_id
            else:
                event.task_id = context.task_id
            await event_queue.enqueue_event(event)

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        raise UnsupportedOperationError


async def make_app(url: str, *, upstream: str, tuned: bool, legacy: bool) -> Starlette:
    our_card = ParseDict(card(url), AgentCard())
    forwarder = Forwarder(await create_client(upstream, ClientConfig(streaming=not tuned)))
    store = InMemoryTaskStore(use_copying=not tuned)  # The default copies a task at each save and get.
    handler = (LegacyRequestHandler if legacy else DefaultRequestHandler)(forwarder, store, our_card)
    return Starlette(routes=[*create_jsonrpc_routes(handler, "/"), *create_agent_card_routes(our_card)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("upstream")
    parser.add_argument("--tuned", action="store_true", help="ask upstream for no stream, and copy no task")
    parser.add_argument("--legacy", action="store_true", help="use the SDK's older request handler")
    serve(partial(make_app, **vars(parser.parse_args())))
