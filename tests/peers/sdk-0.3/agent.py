"""The scripted agent on a2a-sdk 0.3, and on 0.2. The argument is its one binding: JSONRPC or HTTP+JSON.

Models are built from their wire names, which both versions take.
"""

import base64
import sys
import uuid

import script
from a2a.server import apps
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import AgentCard, Message, Task, TaskArtifactUpdateEvent, TaskStatusUpdateEvent
from serving import URL, serve


class Scripted(AgentExecutor):
    async def execute(self, context, event_queue):
        first, *others = [part.root for part in context.message.parts]
        script.hear(first.text)
        if first.text == "greet":
            await event_queue.enqueue_event(saying(script.GREETING))
            return
        is_answer = context.current_task is not None
        ids = {"taskId": context.task_id, "contextId": context.context_id}
        if not is_answer:
            opening = {"status": {"state": "submitted"}, "history": [context.message]}
            await event_queue.enqueue_event(Task(id=context.task_id, contextId=context.context_id, **opening))

        async def add(parts, append):
            artifact = {"artifactId": "answer", "parts": parts}
            await event_queue.enqueue_event(TaskArtifactUpdateEvent(**ids, artifact=artifact, append=append))

        await script.perform(
            first.text,
            is_answer,
            lambda text, append: add([{"kind": "text", "text": text}], append),
            lambda: add([mirrored(part) for part in others], False),
            lambda state, note: report(context, event_queue, state, note),
        )

    async def cancel(self, context, event_queue):
        await report(context, event_queue, "canceled", None)


async def report(context, event_queue, state, note):
    status = {"state": state, "message": note and saying(note)}
    await event_queue.enqueue_event(
        TaskStatusUpdateEvent(
            taskId=context.task_id, contextId=context.context_id, status=status, final=state != "working"
        )
    )


def saying(text):
    return Message(messageId=str(uuid.uuid4()), role="agent", parts=[{"kind": "text", "text": text}])


def mirrored(part):
    if part.kind != "file":
        return part
    content = base64.b64encode(base64.b64decode(part.file.bytes)[::-1]).decode()
    return {"kind": "file", "file": part.file.model_copy(update={"bytes": content})}


binding = sys.argv[1]
card = AgentCard(
    name="Scripted",
    description="Follows a script.",
    version="1",
    url=URL,
    preferredTransport=binding,
    capabilities={"streaming": True},
    defaultInputModes=["*/*"],
    defaultOutputModes=["*/*"],
    skills=[],
    supportsAuthenticatedExtendedCard=True,
)
secret = {"id": "secret", "name": "Secret", "description": "Only in the extended card.", "tags": ["test"]}
extended = AgentCard(**card.model_dump(by_alias=True) | {"skills": [secret]})
application = apps.A2AStarletteApplication if binding == "JSONRPC" else apps.A2ARESTFastAPIApplication
serve(application(card, DefaultRequestHandler(Scripted(), InMemoryTaskStore()), extended).build())
