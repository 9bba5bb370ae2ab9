"""One caller's task. Each request goes to any replica, and a message is sent again under its key until it is taken."""

import asyncio
from contextlib import aclosing, suppress

from tests.faults.balancer import Broken, Refusal

ENDED = ("completed", "failed", "canceled", "rejected")
SETTLED = (*ENDED, "input-required")
#: Seconds before a request that broke is made again.
_PAUSE = 0.3


class Visit:
    def __init__(self, balancer, kind, name):
        self._balancer, self.kind, self.name = balancer, kind, name
        self.agent = self.message = self.webhook = None
        #: The text that the task must have if it completes.
        self.whole = None
        #: What the caller was told. `ids` has more than one only if the promise was broken.
        self.ids, self.state, self.said, self._artifacts = set(), None, "", {}
        #: The cursor at which its stream opened, and then the cursor, kind and gist of each update.
        self.opening, self.updates = None, []
        self.resends = self.resubscriptions = 0
        #: What kept it from seeing its task through.
        self.problem = None

    @property
    def id(self):
        return min(self.ids, default=None)

    @property
    def text(self):
        return "".join(self._artifacts.values())

    async def send(self, replica=None):
        """Wait for the task's end, with no stream. The first attempt goes to `replica`."""
        while True:
            task = (await self._send(self._params(self.message), self.name, replica))["task"]
            self.ids.add(task["id"])
            if _state(task) in SETTLED:
                return self._take_task(task)
            replica = None

    async def stream(self, detach=False):
        """Until the task settles or the stream breaks. With `detach`, only until the task is accepted."""
        params = self._params(self.message)
        if self.webhook:
            params["configuration"] = {"taskPushNotificationConfig": {"url": self.webhook}}
        while True:
            with suppress(Broken):
                async with aclosing(
                    self._call("SendStreamingMessage", params, {"Idempotency-Key": self.name})
                ) as events:
                    async for cursor, event in events:
                        self._take(cursor, event)
                        if detach:
                            return
            if self.ids:
                return
            self.resends += 1
            await asyncio.sleep(_PAUSE)

    async def follow(self, until=SETTLED):
        while self.state not in until:
            self.resubscriptions += 1
            last = {"Last-Event-ID": str(self.updates[-1][0] if self.updates else self.opening)}
            with suppress(Broken):
                async with aclosing(self._call("SubscribeToTask", {"id": self.id}, last)) as events:
                    async for cursor, event in events:
                        self._take(cursor, event)
                        if self.state in until:
                            return
            await asyncio.sleep(_PAUSE)

    async def answer(self, text):
        params = {**self._params(text, taskId=self.id), "configuration": {"returnImmediately": True}}
        self.ids.add((await self._send(params, f"{self.name} answer"))["task"]["id"])
        self.state = "working"

    async def cancel(self):
        """Ask until the task has ended, and return the state that it ended in."""
        while True:
            with suppress(Broken):
                try:
                    task = await self._ask("CancelTask", {"id": self.id})
                except Refusal as refusal:
                    if refusal.code != -32002:
                        raise
                    task = await self._ask("GetTask", {"id": self.id})
                if _state(task) in ENDED:
                    return _state(task)
            await asyncio.sleep(_PAUSE)

    def _params(self, text, **fields):
        return {"message": {"messageId": text, "role": "ROLE_USER", "parts": [{"text": text}], **fields}}

    def _call(self, method, params, headers, replica=None):
        return self._balancer.call(self.agent, method, params, headers, replica)

    async def _ask(self, method, params, headers=None, replica=None):
        [(_, result)] = [each async for each in self._call(method, params, headers or {}, replica)]
        return result

    async def _send(self, params, key, replica=None):
        while True:
            with suppress(Broken):
                return await self._ask("SendMessage", params, {"Idempotency-Key": key}, replica)
            self.resends, replica = self.resends + 1, None
            await asyncio.sleep(_PAUSE)

    def _take(self, cursor, event):
        [(kind, body)] = event.items()
        if kind == "task":
            assert self.opening is None, "a subscription from a cursor began with the whole task"
            self.opening = cursor
            self._take_task(body)
        elif kind == "statusUpdate":
            self._take_status(body)
            self.updates.append((cursor, "status", self.state))
        elif kind == "artifactUpdate":
            key, text = body["artifact"]["artifactId"], text_of(body["artifact"])
            self._artifacts[key] = (self._artifacts.get(key, "") if body.get("append") else "") + text
            self.updates.append((cursor, "artifact", text))

    def _take_task(self, task):
        before = (self.state, self.text) if self.state in ENDED else None
        self.ids.add(task["id"])
        self._artifacts = {each["artifactId"]: text_of(each) for each in task.get("artifacts", ())}
        self._take_status(task)
        assert before in (None, (self.state, self.text)), f"a repeat got {self.state} {self.text!r}, not {before}"

    def _take_status(self, holder):
        self.state, self.said = _state(holder), text_of(holder["status"].get("message"))


def text_of(holder):
    return "".join(part["text"] for part in holder["parts"]) if holder else ""


def _state(holder):
    return holder["status"]["state"].removeprefix("TASK_STATE_").lower().replace("_", "-")
