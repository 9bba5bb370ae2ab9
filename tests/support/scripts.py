"""Pieces for an A2A 0.3 agent that a test scripts reply by reply."""

from tests.support.site import Site, result, rpc_error, stream_of

CARD_PATH = "/.well-known/agent-card.json"


def card(**fields):
    return {"name": "A", "url": "/", "protocolVersion": "0.3.0", "capabilities": {"streaming": True}, **fields}


def message(text, role="agent", id=None):
    parts = [{"kind": "text", "text": text}] if isinstance(text, str) else [text]
    return {"kind": "message", "messageId": id or f"m-{text}", "role": role, "parts": parts}


def _status(state, say):
    return {"state": state, **({"message": message(say)} if say else {})}


def task(state="working", *chunks, say=None, **fields):
    artifacts = [{"artifactId": "a", "parts": [{"kind": "text", "text": text} for text in chunks]}] if chunks else []
    return {
        "kind": "task",
        "id": "t",
        "contextId": "c",
        "status": _status(state, say),
        "artifacts": artifacts,
        **fields,
    }


def status(state, say=None, final=None):
    final = state != "working" if final is None else final
    return {"kind": "status-update", "taskId": "t", "contextId": "c", "status": _status(state, say), "final": final}


def chunk(text, append=True, id="a"):
    artifact = {"artifactId": id, "parts": [{"kind": "text", "text": text}]}
    return {"kind": "artifact-update", "taskId": "t", "contextId": "c", "artifact": artifact, "append": append}


CUT = object()


class Script(Site):
    """Each keyword lists the replies to one method, in order. The last one repeats.

    A dict is a result, a list is a stream (which CUT breaks), a negative number is a JSON-RPC error, a positive
    one is an HTTP status, and a function is a handler.
    """

    def __init__(self, own_card=None, **replies):
        names = {"send": "message/send", "stream": "message/stream", "subscribe": "tasks/resubscribe"}
        self.replies = {names.get(name, f"tasks/{name}"): list(each) for name, each in replies.items()}
        self.card = own_card or card(capabilities={"streaming": "stream" in replies})
        super().__init__()

    async def handle(self, request):
        if request.method == "GET":
            return self.card if request.path == CARD_PATH else 404
        replies = self.replies.get(request.rpc, [-32601])
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        if isinstance(reply, list):
            return await stream_of(request, *(piece for piece in reply if piece is not CUT), cut=CUT in reply)
        if isinstance(reply, int):
            return rpc_error(reply) if reply < 0 else reply
        return await reply(request) if callable(reply) else result(reply)

    @property
    def sent(self):
        """The messages that reached the agent."""
        return [request.json["params"]["message"] for request in self.calls("message/send", "message/stream")]
