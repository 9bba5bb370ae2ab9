"""Where the callers' webhooks go."""

import msgspec
from aiohttp import web

from tests.faults.listener import Listener


class Receiver(Listener):
    def __init__(self):
        super().__init__()
        #: The last state that was posted for each task.
        self.states = {}

    async def handle(self, request):
        [event] = msgspec.json.decode(await request.read()).values()
        if "status" in event:
            self.states[event.get("taskId") or event["id"]] = event["status"]["state"]
        return web.Response(status=204)
