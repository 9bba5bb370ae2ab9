"""The model behind every framework's agent, on OpenAI's chat completions API.

It says a few words, calls `multiply`, and answers. Told `recall`, it gives the conversation's first message, and told
`fail`, an error.
"""

import asyncio
import json
import uuid

from tests.support.model import failure
from tests.support.site import Site, frame, open_stream

PREAMBLE = ("Let", " me", " check", ".")
ANSWER = ("Six", " times", " seven", " is", " 42", ".")


class MockModel(Site):
    def __init__(self):
        self._open = asyncio.Event()
        self._open.set()
        super().__init__()
        self.base_url = f"{self.url}v1"

    def hold(self):
        """Keep back the last token of an answer until `release`."""
        self.loop.call_soon_threadsafe(self._open.clear)

    def release(self):
        self.loop.call_soon_threadsafe(self._open.set)

    async def handle(self, request):
        messages, calls = request.json["messages"], []
        asked = [_text(message["content"]) for message in messages if message["role"] == "user"]
        if asked[-1] == "fail":
            return failure(400, "The model is broken.")
        if asked[-1] == "recall":
            tokens = ("You said: ", asked[0])
        elif messages[-1]["role"] == "tool":
            tokens = ANSWER
        else:
            function = {"name": "multiply", "arguments": json.dumps({"a": 6, "b": 7})}
            tokens, calls = PREAMBLE, [{"index": 0, "id": uuid.uuid4().hex, "type": "function", "function": function}]
        head = {"id": uuid.uuid4().hex, "created": 1, "model": "mock"}
        finish = "tool_calls" if calls else "stop"
        if not request.json.get("stream"):
            message = {"role": "assistant", "content": "".join(tokens), "tool_calls": calls or None}
            choice = {"index": 0, "message": message, "finish_reason": finish}
            return {**head, "object": "chat.completion", "choices": [choice]}

        async def send(delta, finish_reason=None):
            choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
            await stream.write(frame({**head, "object": "chat.completion.chunk", "choices": [choice]}))

        stream = await open_stream(request)
        for count, token in enumerate(tokens, 1):
            if tokens is ANSWER and count == len(tokens):
                await self._open.wait()
            await send({"role": "assistant", "content": token})
        if calls:
            await send({"tool_calls": calls})
        await send({}, finish)
        await stream.write(b"data: [DONE]\n\n")
        return stream


def _text(content):
    return content if isinstance(content, str) else "".join(part["text"] for part in content)
