"""The scripted agent on a2a-sdk 1.x. The argument is its one binding: JSONRPC, HTTP+JSON or GRPC."""

import os
import sys
from contextlib import asynccontextmanager

import script
from a2a.helpers import new_task_from_user_message, new_text_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCard, Part, TaskState
from serving import URL, serve
from starlette.applications import Starlette


class Scripted(AgentExecutor):
    async def execute(self, context, event_queue):
        first, *others = context.message.parts
        script.hear(first.text)
        if first.text == "greet":
            await event_queue.enqueue_event(new_text_message(script.GREETING))
            return
        is_answer = context.current_task is not None
        if not is_answer:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        updater = TaskUpdater(event_queue, context.task_id, context.context_id)

        async def write(text, append):
            await updater.add_artifact([Part(text=text)], "answer", append=append)

        async def mirror():
            await updater.add_artifact([mirrored(part) for part in others], "answer")

        async def status(state, note):
            message = updater.new_agent_message([Part(text=note)]) if note else None
            await updater.update_status(TaskState.Value("TASK_STATE_" + state.upper().replace("-", "_")), message)

        await script.perform(first.text, is_answer, write, mirror, status)

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


def mirrored(part):
    return Part(raw=part.raw[::-1], filename=part.filename, media_type=part.media_type) if part.raw else part


binding = sys.argv[1]
card = AgentCard(
    name="Scripted",
    description="Follows a script.",
    version="1",
    supported_interfaces=[{"url": URL, "protocol_binding": binding, "protocol_version": "1.0"}],
    capabilities={"streaming": True, "extended_agent_card": True},
    default_input_modes=["*/*"],
    default_output_modes=["*/*"],
    skills=[{"id": "script", "name": "Script", "description": "Follows a script.", "tags": ["test"]}],
)
extended = AgentCard()
extended.CopyFrom(card)
extended.skills.add(id="secret", name="Secret", description="Only in the extended card.", tags=["test"])
handler = DefaultRequestHandler(Scripted(), InMemoryTaskStore(), card, extended_agent_card=extended)


@asynccontextmanager
async def serving_grpc(app):
    """The card comes over HTTP, and names only the gRPC port or the proxy in front of it."""
    import grpc
    from a2a.server.request_handlers.grpc_handler import GrpcHandler
    from a2a.types.a2a_pb2_grpc import add_A2AServiceServicer_to_server

    server = grpc.aio.server()
    add_A2AServiceServicer_to_server(GrpcHandler(handler), server)
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    card.supported_interfaces[0].url = os.environ.get("PUBLIC_URL", address)
    await server.start()
    print(f"gRPC on {address}", flush=True)
    yield
    await server.stop(0)


if binding == "GRPC":
    serve(Starlette(routes=create_agent_card_routes(card), lifespan=serving_grpc))
else:
    routes = create_jsonrpc_routes(handler, "/") if binding == "JSONRPC" else create_rest_routes(handler)
    serve(Starlette(routes=[*create_agent_card_routes(card), *routes]))
