"""A remote A2A 1.0 agent that records each message that it acts on. Its tasks go on while its port is closed.

A message is `NAME count N`, `NAME ask`, or the answer to that question.
"""

import asyncio
import uuid
from collections import Counter
from contextlib import suppress

import msgspec
from aiohttp import web

from tests.faults.listener import Listener, frame, json_reply
from tests.support.unreliable import KEY_EXTENSION

_ENDED = ("COMPLETED", "CANCELED")
_SETTLED = (*_ENDED, "INPUT_REQUIRED")


class Task:
    __slots__ = ("context", "id", "parts", "readers", "state", "work")

    def __init__(self, context):
        self.id = str(uuid.uuid4())
        self.context, self.state, self.parts, self.readers = context or self.id, "WORKING", [], []

    def whole(self):
        artifacts = [{"artifactId": "a", "parts": [{"text": each} for each in self.parts]}] if self.parts else []
        return {"id": self.id, "contextId": self.context, "status": self._status(), "artifacts": artifacts}

    def write(self, text):
        self.parts.append(text)
        artifact = {"artifactId": "a", "parts": [{"text": text}]}
        self._tell("artifactUpdate", artifact=artifact, append=len(self.parts) > 1)

    def set(self, state):
        self.state = state
        self._tell("statusUpdate", status=self._status())

    def _status(self):
        status = {"state": f"TASK_STATE_{self.state}"}
        if self.state == "INPUT_REQUIRED":
            status["message"] = {"messageId": self.id, "role": "ROLE_AGENT", "parts": [{"text": "Which one?"}]}
        return status

    def _tell(self, kind, **fields):
        for reader in self.readers:
            reader.put_nowait(({kind: {"taskId": self.id, "contextId": self.context, **fields}}, self.state))


class Agent(Listener):
    def __init__(self, honours_keys):
        super().__init__()
        self._honours_keys, self._tasks, self._sent = honours_keys, {}, {}
        #: How often it acted on each message.
        self.acted = Counter()
        #: Messages that came again under their key.
        self.repeats = 0

    async def handle(self, request):
        if request.method == "GET":
            return json_reply(self._card())
        call = msgspec.json.decode(await request.read())
        method, params, envelope = call["method"], call["params"], {"jsonrpc": "2.0", "id": call["id"]}
        try:
            if method == "SendStreamingMessage":
                task = self._take(params["message"], request.headers.get("Idempotency-Key"))
            else:
                task = self._find(params["id"], method)
        except LookupError as refusal:
            return json_reply({**envelope, "error": {"code": refusal.args[0], "message": refusal.args[1]}})
        if method == "CancelTask":
            task.work.cancel()
            task.set("CANCELED")
        if method in ("GetTask", "CancelTask"):
            return json_reply({**envelope, "result": task.whole()})
        return await self._stream(request, envelope, task)

    def _card(self):
        interface = {"url": self.url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
        capabilities = {"streaming": True, "extensions": [{"uri": KEY_EXTENSION}] if self._honours_keys else []}
        about = {"name": "Counter", "description": "Counts, or asks.", "version": "1", "skills": []}
        return {**about, "supportedInterfaces": [interface], "capabilities": capabilities}

    def _find(self, task_id, method):
        if (task := self._tasks.get(task_id)) is None:
            raise LookupError(-32001, "Task not found")
        if task.state in _ENDED and method != "GetTask":
            raise LookupError(-32002 if method == "CancelTask" else -32004, "The task has ended")
        return task

    def _take(self, message, key):
        text, task_id, context = message["parts"][0]["text"], message.get("taskId"), message.get("contextId")
        content = (text, task_id or context)  # As for a gateway, a repeat must be in the same context.
        if key in self._sent:
            first, task = self._sent[key]
            if content != first:
                raise LookupError(-32602, "This key was used for another message")
            self.repeats += 1
            return task
        task = self._find(task_id, "answer") if task_id else Task(context)
        task.state, self._tasks[task.id] = "WORKING", task
        if self._honours_keys and key:
            self._sent[key] = (content, task)
        self.acted[text] += 1
        task.work = asyncio.create_task(self._work(task, text))
        return task

    async def _work(self, task, text):
        match text.split()[1:]:
            case ["ask"]:
                task.write("Let me see. ")
                return task.set("INPUT_REQUIRED")
            case ["count", count]:
                for number in range(int(count)):
                    if number:
                        await asyncio.sleep(0.05)
                    task.write(f"{number} ")
            case _:
                task.write(f"You chose {text}.")
        return task.set("COMPLETED")

    async def _stream(self, request, envelope, task):
        stream, reader = web.StreamResponse(headers={"Content-Type": "text/event-stream"}), asyncio.Queue()
        reader.put_nowait(({"task": task.whole()}, task.state))
        task.readers.append(reader)
        try:
            with suppress(ConnectionError):
                await stream.prepare(request)
                state = None
                while state not in _SETTLED:
                    event, state = await reader.get()
                    await stream.write(frame({**envelope, "result": event}))
        finally:
            task.readers.remove(reader)
        return stream
