"""A strict agent that speaks exactly one dialect. The first word of a message picks what it does."""

import asyncio
import re
import uuid
from datetime import UTC, datetime

from aiohttp import web

from tests.support.shapes import SETTLED, Shapes, only, text_of
from tests.support.site import Site, frame, open_stream

TERMINAL = SETTLED[:4]


def counted(count):
    return "".join(f"{number} " for number in range(count))


class Task:
    def __init__(self, shapes, id, context):
        self.shapes, self.id, self.context = shapes, id, context
        self.artifacts, self.listeners, self.work = {}, [], None
        self.set("submitted")

    def set(self, state, say=""):
        self.status = {"state": state, "say": say, "id": str(uuid.uuid4()), "at": datetime.now(UTC).isoformat()}
        self._tell(self.shapes.status_event(self), state in SETTLED)

    def add(self, number, part):
        event = self.shapes.artifact_event(self, number, [part], number in self.artifacts)
        self.artifacts.setdefault(number, []).append(part)
        self._tell(event, False)

    def _tell(self, event, last):
        for queue in self.listeners:
            queue.put_nowait((event, last))


class StandIn(Site):
    def __init__(self, dialect, streaming=True, cancels=True):
        self.shapes, self.streaming, self.cancels = Shapes(dialect), streaming, cancels
        self.tasks = {}
        #: Each message's parts, with the task and context ids that came with it.
        self.received = []
        self._gate = asyncio.Event()
        super().__init__()

    def release(self):
        """Let the tasks that were sent `hold` finish."""
        self.loop.call_soon_threadsafe(self._gate.set)

    def card(self):
        shapes, binding = self.shapes, "HTTP+JSON" if self.shapes.rest else "JSONRPC"
        card = {"name": "Stand-in", "description": "Scripted.", "version": "1", "skills": []}
        card["capabilities"] = {"streaming": self.streaming}
        if shapes.v10:
            interface = {"url": f"{self.url}a2a", "protocolBinding": binding, "protocolVersion": "1.0"}
            return {**card, "supportedInterfaces": [interface]}
        stated = {"protocolVersion": "0.3.0", "preferredTransport": binding} if shapes.dialect[:3] == "0.3" else {}
        return {**card, "url": f"{self.url}a2a", **stated}

    async def handle(self, request):
        old = self.shapes.dialect in ("0.1", "0.2")
        if request.path == f"/.well-known/{'agent' if old else 'agent-card'}.json":
            return self.card()
        if not request.path.startswith("/a2a"):
            return 404
        op, params = self._route(request)
        if op is None:
            known = self.shapes.dialect == "0.2" and request.rpc.startswith("tasks/pushNotificationConfig/")
            return self._error(request, -32003 if known else -32601, "no such thing")
        assert request.headers.get("A2A-Version") == ("1.0" if self.shapes.v10 else None)
        assert self.streaming or op not in ("stream", "subscribe")
        if op in ("send", "stream"):
            return await self._send(request, params, op == "stream")
        task = self.tasks.get(params["id"])
        if task is None:
            return self._error(request, -32001, "Task not found")
        over = task.status["state"] in TERMINAL
        if op == "subscribe":
            return self._error(request, -32004, "It is over") if over else await self._stream(request, task)
        if op == "cancel":
            if over or not self.cancels:
                return self._error(request, -32002, "It cannot be canceled")
            task.work.cancel()
            task.set("canceled")
        return self._envelope(request, self.shapes.task(task))

    def _route(self, request):
        if not self.shapes.rest:
            return next((op for op, name in self.shapes.methods.items() if name == request.rpc), None), request.json[
                "params"
            ]
        for op, path in self.shapes.routes.items():
            if found := re.fullmatch("/a2a" + path.format("([^:]+)"), request.path):
                return op, {"id": found[1]} if found.groups() else request.json
        return None, None

    def _envelope(self, request, value):
        return value if self.shapes.rest else {"jsonrpc": "2.0", "id": request.json["id"], "result": value}

    def _error(self, request, code, message):
        status, body = self.shapes.error(code, message)
        envelope = {} if self.shapes.rest else {"jsonrpc": "2.0", "id": request.json["id"]}
        return web.json_response({**envelope, **body}, status=status)

    def _waits(self, params):
        if self.shapes.v01:
            only(params, "id sessionId message", "metadata acceptedOutputModes")
            return True
        configuration = only(params, "message", "configuration metadata").get("configuration", {})
        assert self.shapes.dialect != "0.2" or "acceptedOutputModes" in configuration
        return not configuration.get("returnImmediately") if self.shapes.v10 else configuration["blocking"]

    async def _send(self, request, params, streamed):
        shapes, waits = self.shapes, self._waits(params)
        message = shapes.read_message(params["message"])
        task_id, context = (params["id"], params["sessionId"]) if shapes.v01 else (message["task"], message["context"])
        self.received.append((message["parts"], task_id, context))
        word, _, rest = text_of(message["parts"]).partition(" ")
        task = self.tasks.get(task_id)
        if task_id and not task and not shapes.v01:
            return self._error(request, -32001, "Task not found")
        if word == "refuse":
            return self._error(request, int(rest), "not like that")
        if word == "message" and not shapes.v01:
            reply = shapes.wrapped("message", shapes.message("agent", [("text", rest)], context=context or "theirs"))
            if not streamed:
                return self._envelope(request, reply)
            stream = await open_stream(request)
            await stream.write(frame(self._envelope(request, reply)))
            return stream
        if task:
            assert (context, task.status["state"]) in ((task.context, state) for state in SETTLED[4:])
            word, rest = "answer", f"{word} {rest}".strip()
        else:
            task = Task(shapes, task_id or f"their-{uuid.uuid4()}", context or f"their-{uuid.uuid4()}")
            self.tasks[task.id] = task
        task.work = asyncio.create_task(self._work(task, word, rest, message["parts"]))
        if streamed:
            return await self._stream(request, task)
        if waits:
            await asyncio.wait([task.work])
        return self._envelope(request, shapes.wrapped("task", shapes.task(task)))

    async def _stream(self, request, task):
        queue, last, stream = asyncio.Queue(), False, web.Response()
        opening = self.shapes.wrapped("task", self.shapes.task(task))
        task.listeners.append(queue)
        try:
            stream = await open_stream(request)
            if not self.shapes.v01:
                await stream.write(frame(self._envelope(request, opening)))
            while not last:
                event, last = await queue.get()
                await stream.write(frame(self._envelope(request, event)))
        except ConnectionError:
            pass
        finally:
            task.listeners.remove(queue)
        return stream

    async def _work(self, task, word, rest, parts):
        await asyncio.sleep(0)
        task.set("working")
        if word in ("ask", "auth"):
            task.add(0, ("text", "Let me see. "))
            task.set("input-required" if word == "ask" or self.shapes.v01 else "auth-required", "Which one?")
            return
        if word in ("fail", "reject"):
            task.set("failed" if word == "fail" or self.shapes.v01 else "rejected", "quota spent")
            return
        if word == "count":
            count, _, pause = rest.partition(" ")
            for number in range(int(count)):
                task.add(0, ("text", f"{number} "))
                await asyncio.sleep(float(pause or 0))
        elif word == "hold":
            task.add(0, ("text", "first "))
            await self._gate.wait()
            task.add(0, ("text", "second"))
        elif word == "answer":
            task.add(1, ("text", f"You chose {rest}."))
        elif word == "message":
            task.add(0, ("text", rest))
        else:
            for number, part in enumerate(parts):
                task.add(number, part)
        task.set("completed")


class Skilled(StandIn):
    """A 1.0 stand-in with a name and skills."""

    def __init__(self, name, *skills, modes=("text/plain",)):
        described = [{"id": skill, "name": skill, "description": f"Does {skill}.", "tags": []} for skill in skills]
        self._own = {"name": name, "skills": described, "defaultInputModes": list(modes)}
        super().__init__("1.0")

    def card(self):
        return {**super().card(), **self._own}
