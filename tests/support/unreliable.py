"""Stand-ins whose connections fail."""

from tests.support.processes import free_port
from tests.support.standin import StandIn

KEY_EXTENSION = "urn:anya2a:idempotency-key"


class Redeployed(StandIn):
    """Its port can close and open again, while its tasks go on."""

    def __init__(self):
        super().__init__("1.0")

    def leave(self):
        self.run(self._runner.cleanup())

    def come_back(self):
        self.run(self._start(self.port, None))

    def move(self):
        port = free_port()  # Chosen while the old one is taken.
        self.leave()
        self.port, self.url = port, f"http://127.0.0.1:{port}/"
        self.come_back()

    def write(self, text):
        """Add to the answer of each task that is working."""
        for task in self.tasks.values():
            if task.status["state"] == "working":
                self.loop.call_soon_threadsafe(task.add, 0, ("text", text))


class HangsUp(StandIn):
    """It reads a message and breaks the connection. One that honours keys answers when a key comes again."""

    def __init__(self, honours_keys=False):
        self._honours_keys = honours_keys
        #: The `Idempotency-Key` of each message, or None.
        self.keys = []
        super().__init__("1.0")

    def card(self):
        card = super().card()
        card["capabilities"]["extensions"] = [{"uri": KEY_EXTENSION}] if self._honours_keys else []
        return card

    async def handle(self, request):
        if request.rpc in ("SendMessage", "SendStreamingMessage"):
            self.keys.append(request.headers.get("Idempotency-Key"))
            if not (self._honours_keys and self.keys[-1] in self.keys[:-1]):
                request.raw.transport.abort()
                return 500
        return await super().handle(request)
