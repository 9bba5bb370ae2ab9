"""One caller's task. Each of its requests goes to any replica, and it never sends a message again."""

import asyncio
import json
import random
from contextlib import aclosing, suppress

import aiohttp

from tests.support.caller import Caller, Outcome, Refusal
from tests.support.shapes import SETTLED
from tests.support.standin import counted

BROKEN = (aiohttp.ClientError, TimeoutError, Refusal)


class Visit:
    def __init__(self, session, urls, webhook, seed, number):
        self._session, self._urls, self._number = session, urls, number
        self._dice = dice = random.Random(f"{seed} {number}")
        self.agent = dice.choice(["remote", "remote", "remote", "local"])
        [self.plan] = dice.choices(["stream", "detach", "answer", "cancel"], [6, 2, 1, 1])
        chunks = dice.randint(1, 20)
        # The number makes each message unique.
        self.message = f"ask {number}" if self.plan == "answer" else f"count {chunks} 0.05{number:07}"
        asked = "Let me see. " if self.agent == "remote" else ""
        self.whole = f"{asked}You chose n{number}." if self.plan == "answer" else counted(chunks)
        self.webhook = webhook if self.plan == "stream" and dice.random() < 0.1 else None
        self.seen = Outcome()
        self.resumed = 0

    async def run(self):
        params = self._params(self.message)
        if self.webhook:
            params["configuration"] = {"taskPushNotificationConfig": {"url": self.webhook}}
        with suppress(*BROKEN):
            async with aclosing(self._call("stream", params)) as events:
                async for event in events:
                    self.seen.add(event)
                    if self.plan in ("detach", "cancel"):
                        break
        if self.seen.id is None:
            return await asyncio.sleep(0.2)
        if self.plan == "cancel":
            await self._once("cancel", {"id": self.seen.id})
        await self._follow()
        if self.seen.state == "input-required":
            params = self._params(f"n{self._number}", task=self.seen.id, wait=False)
            if await self._once("send", params):
                self.seen.state = "working"
                await self._follow()
        return None

    async def _follow(self):
        while self.seen.state not in SETTLED:
            self.resumed += 1
            last = {"Last-Event-ID": str(self.seen.events[-1]["cursor"])}
            try:
                async with aclosing(self._call("subscribe", {"id": self.seen.id}, last)) as events:
                    async for event in events:
                        self.seen.add(event)
                        if self.seen.state in SETTLED and event["is"] == "status":
                            break
            except BROKEN as error:
                assert getattr(error, "code", None) not in (-32001, -32602), f"{self.seen.id} is lost: {error}"
                await asyncio.sleep(0.1)

    def _params(self, text, **options):
        return Caller("", "1.0").params([text], **options)

    async def _once(self, op, params):
        with suppress(*BROKEN):
            return [reply async for reply in self._call(op, params)]

    async def _call(self, op, params, extra=None):
        caller = Caller(f"{self._dice.choice(self._urls)}api/a2a/{self.agent}/", "1.0")
        url, _, body, headers = caller.request(op, params)
        async with self._session.post(url, json=body, headers=headers | (extra or {})) as response:
            if response.content_type != "text/event-stream":
                yield caller._unwrap(await response.json(), response.status)
                return
            cursor = None
            async for line in response.content:
                if line.startswith(b"id: "):
                    cursor = int(line[4:])
                elif line.startswith(b"data: ") and line.endswith(b"\n"):
                    event = caller.shapes.read_event(caller._unwrap(json.loads(line[6:]), None), True)
                    yield {**event, "cursor": cursor}
