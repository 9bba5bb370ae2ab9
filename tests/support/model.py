"""A scripted LLM behind OpenAI's streaming chat completions API. Like the real one, it rejects a broken history."""

import asyncio
import inspect
import itertools
import json
import re

from aiohttp import web

from tests.support.peers import installed
from tests.support.processes import Server, free_port
from tests.support.site import Site, frame, open_stream

#: In a response: send nothing more, and stay connected.
HANG = object()
#: In a response: break the connection.
CUT = object()


def delta(**fields):
    """In a response: a piece with exactly these fields."""
    return _chunk(fields)


def ending(reason):
    """In a response: end it here, for this reason. With None, the stream just ends."""
    return _Ending(_chunk({}, reason) + b"data: [DONE]\n\n" if reason else b"")


class _Ending(bytes):
    pass


def call(name, arguments=None, /, **keywords):
    """A tool call in a response. `arguments` is its raw text."""
    return {"name": name, "arguments": json.dumps(keywords) if arguments is None else arguments}


def failure(status, message):
    return web.json_response({"error": {"message": message}}, status=status, headers={"x-should-retry": "false"})


def results(messages):
    """What the tools returned in the last round."""
    last = itertools.takewhile(lambda message: message["role"] == "tool", reversed(messages))
    return [message["content"] for message in last][::-1]


def check_history(messages):
    unanswered = []
    for message in messages:
        if message["role"] == "tool":
            assert unanswered and message["tool_call_id"] == unanswered.pop(0)
        else:
            assert not unanswered
            unanswered = [made["id"] for made in message.get("tool_calls", ())]
        assert all(made["function"]["arguments"][0] == "{" for made in message.get("tool_calls", ()))
        assert isinstance(message["content"], str | list) or unanswered
        assert message["role"] != "assistant" or message["content"] or unanswered  # As Mistral and Moonshot insist.
        assert len(set(unanswered)) == len(unanswered)
    assert not unanswered


def has_bare_array(value):
    if isinstance(value, dict):
        bare = value.get("type") == "array" and not isinstance(value.get("items"), dict)
        return bare or has_bare_array(list(value.values()))
    return isinstance(value, list) and any(map(has_bare_array, value))


class ScriptedModel(Site):
    """Gives its responses in order. Each is text, a call, a list of those, or a function of the messages."""

    def __init__(self, *responses):
        self._responses, self._ids = list(responses), itertools.count(1)
        super().__init__()
        self.base_url = f"{self.url}v1"

    def add(self, *responses):
        self._responses += responses

    @property
    def requests(self):
        return [request.json for request in self.seen]

    async def handle(self, request):
        assert (request.path, request.json["stream"]) == ("/v1/chat/completions", True)
        assert self._responses, "the script has ended"
        check_history(request.json["messages"])
        if len(tools := request.json.get("tools", ())) > 128:
            return failure(400, f"Invalid 'tools': array too long. Got an array with length {len(tools)}.")
        if has_bare_array(tools):
            return failure(400, "Invalid schema for function: array schema missing items.")
        response = self._responses.pop(0)
        if inspect.isfunction(response):
            response = response(request.json["messages"])
        if isinstance(response, web.Response):
            return response
        stream = await open_stream(request)
        await stream.write(_chunk({"role": "assistant"}))
        calls = []
        for item in response if isinstance(response, list) else [response]:
            if item is HANG:
                await asyncio.Event().wait()
            elif item is CUT:
                request.raw.transport.close()
                return stream
            elif isinstance(item, str):
                await stream.write(b"".join(_chunk({"content": word}) for word in re.findall(r"\S+\s*", item)))
            elif isinstance(item, bytes):
                await stream.write(item)
                if isinstance(item, _Ending):
                    return stream
            else:
                calls.append(item)
        for delta in self._interleaved(calls):
            await stream.write(_chunk({"tool_calls": [delta]}))
        await stream.write(_chunk({}, "tool_calls" if calls else "stop") + b"data: [DONE]\n\n")
        return stream

    def _interleaved(self, calls):
        for index, made in enumerate(calls):
            function = {"name": made["name"], "arguments": made["arguments"][:3]}
            yield {"index": index, "id": f"call_{next(self._ids)}", "type": "function", "function": function}
        for index, made in enumerate(calls):
            yield {"index": index, "function": {"arguments": made["arguments"][3:]}}


def local_model(home):
    """A real, small model that llama.cpp serves. It makes no tool calls."""
    folder = installed("model")
    flags = ["--host", "127.0.0.1", "--port", free_port(), "--ctx-size", 2048, "--threads", 1, "--offline"]
    return Server([folder / "llama/bin/llama-server", "--model", folder / "model.gguf", *flags], home)


def _chunk(delta, finish_reason=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return frame({"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]})
