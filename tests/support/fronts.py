"""One message through each of a gateway's fronts, with none of anya2a on the calling side."""

import json
import uuid
from contextlib import closing, contextmanager

import grpc
from a2a.types import a2a_pb2, a2a_pb2_grpc
from google.protobuf.json_format import MessageToJson, ParseDict

from tests.support.caller import Refusal, bearer, fetch, open_url

_MCP_REVISION = "2026-07-28"


def chat(gateway, agent, token, *texts, headers=None):
    """The response, with the answer or the error's message as `text`. The texts alternate, the user's first."""
    messages = [{"role": ("user", "assistant")[number % 2], "content": text} for number, text in enumerate(texts)]
    body = {"model": agent, "messages": messages}
    response = fetch(f"{gateway.url}v1/chat/completions", "POST", body, bearer(token) | (headers or {}))
    failed = response.status != 200
    response.text = response.json["error"]["message"] if failed else response.json["choices"][0]["message"]["content"]
    return response


def mcp_call(gateway, token, tool, arguments, headers=None, elicits=False, **params):
    """The result of a tool, or the error, in MCP's stateless revision."""
    meta = {
        "io.modelcontextprotocol/protocolVersion": _MCP_REVISION,
        "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
        "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}} if elicits else {},
    }
    params = {"name": tool, "arguments": arguments, "_meta": meta, **params}
    body = {"jsonrpc": "2.0", "id": uuid.uuid4().hex, "method": "tools/call", "params": params}
    stated = {"MCP-Protocol-Version": _MCP_REVISION, "Mcp-Method": "tools/call", "Mcp-Name": tool}
    stated |= {"Accept": "application/json, text/event-stream", **bearer(token), **(headers or {})}
    connection, response = open_url(f"{gateway.url}mcp/", "POST", body, stated)
    with closing(connection):
        lines = [line.removeprefix(b"data: ") for line in response.read().splitlines()]
    reply = json.loads([line for line in lines if line.startswith(b"{")][-1])
    return reply.get("result") or reply["error"]


@contextmanager
def grpc_call(gateway, agent, token, text, headers=None):
    """A stub's method by its name, given the request and the metadata."""
    card = fetch(f"{gateway.base(agent)}.well-known/agent-card.json", headers=bearer(token)).json
    [interface] = [each for each in card["supportedInterfaces"] if each["protocolBinding"] == "GRPC"]
    message = {"messageId": uuid.uuid4().hex, "role": "ROLE_USER", "parts": [{"text": text}]}
    request = ParseDict({"tenant": interface.get("tenant", ""), "message": message}, a2a_pb2.SendMessageRequest())
    metadata = [(name.lower(), value) for name, value in (bearer(token) | (headers or {})).items()]
    with grpc.insecure_channel(interface["url"]) as channel:
        stub = a2a_pb2_grpc.A2AServiceStub(channel)
        yield lambda method: getattr(stub, method)(request, metadata=metadata, timeout=60)


def over_a2a(gateway, agent, token, text, headers=None, streaming=False):
    try:
        task = gateway.caller(agent, token, headers).send(text, streaming=streaming)
    except Refusal as refusal:
        return f"error {refusal.code}: {refusal.message}"
    return task.text + task.say


def over_a2a_stream(*arguments):
    return over_a2a(*arguments, streaming=True)


def over_grpc(gateway, agent, token, text, headers=None, streaming=False):
    with grpc_call(gateway, agent, token, text, headers) as call:
        try:
            replies = call("SendStreamingMessage") if streaming else [call("SendMessage")]
            return "".join(map(MessageToJson, replies))
        except grpc.RpcError as error:
            return f"error {error.code().name}: {error.details()}"


def over_grpc_stream(*arguments):
    return over_grpc(*arguments, streaming=True)


def over_chat(gateway, agent, token, text, headers=None):
    response = chat(gateway, agent, token, text, headers=headers)
    return response.text if response.status == 200 else f"error {response.status}: {response.text}"


def over_mcp(gateway, agent, token, text, headers=None):
    result = mcp_call(gateway, token, "send_message", {"agent_id": agent, "message": text}, headers)
    said = result["content"][0]["text"] if "content" in result else result["message"]
    return f"error: {said}" if result.get("isError", "content" not in result) else said


#: Each gives what its caller is told, as text. That of a refusal starts with "error".
FRONTS = {
    "a2a": over_a2a,
    "a2a-stream": over_a2a_stream,
    "grpc": over_grpc,
    "grpc-stream": over_grpc_stream,
    "chat": over_chat,
    "mcp": over_mcp,
}
