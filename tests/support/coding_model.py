"""A scripted model for the coding CLIs, in the four APIs that they speak. It records every request.

The last line of the form `DO verb argument` in the conversation picks the reply:

    DO say TEXT          says it, in two chunks
    DO run COMMAND       calls the CLI's shell tool
    DO call NAME JSON    calls the tool whose name ends in NAME
    DO hold              says "Holding. ", and the rest once `release` is called
    DO fail              answers HTTP 400

A tool's result is repeated after "Result: ".
"""

import asyncio
import json
import re
import uuid

from aiohttp import web

from tests.support.site import Site

SHELLS = {
    "Bash": lambda command: {"command": command},
    "run_shell_command": lambda command: {"command": command},
    "bash": lambda command: {"command": command, "description": "Runs it"},
    "exec_command": lambda command: {"cmd": command, "sandbox_permissions": "require_escalated", "justification": "x"},
}


def _strings(value):
    if isinstance(value, str):
        return [value]
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key != "type"]
    return [text for item in value for text in _strings(item)] if isinstance(value, list) else []


class Anthropic:
    def read(self, body):
        """The tools' names, and in order what the user and the tools said."""
        said = []
        for content in (message["content"] for message in body["messages"] if message["role"] == "user"):
            for block in [{"text": content}] if isinstance(content, str) else content:
                said.append(("tool", block["content"]) if "tool_use_id" in block else ("user", block.get("text", "")))
        return [tool["name"] for tool in body.get("tools", ())], said

    def begin(self):
        message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "content": []}
        usage = {"input_tokens": 1000, "output_tokens": 0}
        yield {"type": "message_start", "message": {**message, "model": "claude-sonnet-4-5", "usage": usage}}
        yield {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}

    def text(self, text):
        yield {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}}

    def end(self, text, tool, arguments):
        yield {"type": "content_block_stop", "index": 0}
        if tool:
            block = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": tool, "input": {}}
            yield {"type": "content_block_start", "index": 1, "content_block": block}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
            yield {"type": "content_block_delta", "index": 1, "delta": delta}
            yield {"type": "content_block_stop", "index": 1}
        delta = {"stop_reason": "tool_use" if tool else "end_turn"}
        yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": 7}}
        yield {"type": "message_stop"}


class Gemini:
    def read(self, body):
        parts = [part for content in body["contents"] if content["role"] == "user" for part in content["parts"]]
        said = [
            ("tool", part["functionResponse"]["response"]) if "functionResponse" in part else ("user", part.get("text"))
            for part in parts
        ]
        return [each["name"] for tool in body.get("tools", ()) for each in tool.get("functionDeclarations", ())], said

    def _chunk(self, part, **rest):
        return {"candidates": [{"content": {"role": "model", "parts": [part]}, **rest}]}

    def begin(self):
        yield self._chunk({"text": "**Pondering** a private thought", "thought": True})

    def text(self, text):
        yield self._chunk({"text": text})

    def end(self, text, tool, arguments):
        part = {"functionCall": {"name": tool, "args": arguments}} if tool else {"text": ""}
        usage = {"promptTokenCount": 1000, "candidatesTokenCount": 7, "totalTokenCount": 1007}
        yield {**self._chunk(part, finishReason="STOP"), "usageMetadata": usage}


class Chat:
    def read(self, body):
        said = [(each["role"], each["content"]) for each in body["messages"] if each["role"] in ("user", "tool")]
        return [tool["function"]["name"] for tool in body.get("tools", ())], said

    def begin(self):
        return ()

    def text(self, text):
        yield {"choices": [{"index": 0, "delta": {"content": text}}]}

    def end(self, text, tool, arguments):
        function = {"name": tool, "arguments": json.dumps(arguments)}
        delta = {"tool_calls": [{"index": 0, "id": uuid.uuid4().hex, "type": "function", "function": function}]}
        choice = {"index": 0, "delta": delta if tool else {}, "finish_reason": "tool_calls" if tool else "stop"}
        yield {"choices": [choice], "usage": {"prompt_tokens": 1000, "completion_tokens": 7, "total_tokens": 1007}}


class Responses:
    def __init__(self):
        self._item = {"type": "message", "id": f"msg_{uuid.uuid4().hex}", "role": "assistant", "content": []}

    def read(self, body):
        said = [
            ("tool", item["output"]) if "output" in item else ("user", item["content"])
            for item in body["input"]
            if "output" in item or item.get("role") == "user"
        ]
        tools = body.get("tools", ())
        inner = [f"{tool['name']}/{each['name']}" for tool in tools for each in tool.get("tools", ())]
        return [tool.get("name", "") for tool in tools] + inner, said

    def begin(self):
        yield {"type": "response.created", "response": {"id": "resp"}}
        yield {"type": "response.output_item.added", "item": self._item}

    def text(self, text):
        yield {"type": "response.output_text.delta", "item_id": self._item["id"], "delta": text}

    def end(self, text, tool, arguments):
        content = [{"type": "output_text", "text": text}]
        yield {"type": "response.output_item.done", "item": {**self._item, "content": content}}
        if tool:
            namespace, _, name = tool.rpartition("/")
            item = {"type": "function_call", "call_id": uuid.uuid4().hex, "name": name}
            item |= {"arguments": json.dumps(arguments), "namespace": namespace or None}
            yield {"type": "response.output_item.done", "item": item}
        usage = {"input_tokens": 1000, "output_tokens": 7, "total_tokens": 1007}
        yield {"type": "response.completed", "response": {"id": "resp", "usage": usage}}


APIS = {"/messages": Anthropic, ":streamGenerateContent": Gemini, "/chat/completions": Chat, "/responses": Responses}


class CodingModel(Site):
    def __init__(self):
        #: The body of each request that offered tools, as text.
        self.prompts = []
        #: The same for every request.
        self.bodies = []
        self._gate = asyncio.Event()
        super().__init__()

    def release(self):
        self.loop.call_soon_threadsafe(self._gate.set)

    async def handle(self, request):
        self.bodies.append(raw := request.body.decode())
        if request.path.endswith(":generateContent"):  # Gemini CLI's router and its other helpers.
            text = json.dumps({"complexity_reasoning": "x", "complexity_score": 1, "next_speaker": "user"})
            return web.json_response(Gemini()._chunk({"text": text}, finishReason="STOP"))
        api = next((api() for end, api in APIS.items() if request.path.endswith(end)), None)
        if api is None:
            return web.Response(status=404)
        tools, said = api.read(json.loads(raw))
        if tools:
            self.prompts.append(raw)
        verb, argument = self._order(said) if tools else ("say", "A title")
        if verb == "fail":
            error = {"type": "invalid_request_error", "code": 400, "message": "The model is out of order."}
            return web.json_response({"type": "error", "error": error}, status=400)
        text, tool, arguments = "Holding. Done." if verb == "hold" else argument, None, None
        if verb == "run":
            tool = next(name for name in SHELLS if name in tools)
            text, arguments = "On it.", SHELLS[tool](argument)
        elif verb == "call":
            name, _, arguments = argument.partition(" ")
            tool, arguments = (
                min((each for each in tools if each.endswith(name)), key=len, default=name),
                json.loads(arguments),
            )
            text = "On it."
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request.raw)
        cut = len("Holding. ") if verb == "hold" else len(text) // 2
        await self._send(response, *api.begin(), *api.text(text[:cut]))
        if verb == "hold":
            await self._gate.wait()
            self._gate.clear()
        await self._send(response, *api.text(text[cut:]), *api.end(text, tool, arguments))
        if isinstance(api, Chat):
            await response.write(b"data: [DONE]\n\n")
        return response

    def _order(self, said):
        for role, content in reversed(said):
            if role == "tool":
                return "say", "Result: " + " ".join(_strings(content))
            if found := re.findall(r"(?m)^DO (\w+) ?(.*)", "\n".join(_strings(content))):
                return found[-1]
        return "say", "No order."

    async def _send(self, response, *events):
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            await response.write(f"{name}data: {json.dumps(event)}\n\n".encode())
