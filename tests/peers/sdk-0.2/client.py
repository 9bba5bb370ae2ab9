"""The client of a2a-sdk 0.2. It cannot resubscribe, and it returns errors rather than raising them."""

import httpx
from a2a import types
from a2a.client import A2AClient
from commands import obey


async def call(op, url, params):
    async with httpx.AsyncClient(timeout=60) as http:
        client = await A2AClient.get_client_from_agent_card_url(http, url)
        if op == "stream":
            async for reply in client.send_message_streaming(types.SendStreamingMessageRequest(id=1, params=params)):
                yield result_of(reply)
        elif op == "send":
            yield result_of(await client.send_message(types.SendMessageRequest(id=1, params=params)))
        elif op == "get":
            yield result_of(await client.get_task(types.GetTaskRequest(id=1, params=params)))
        elif op == "cancel":
            yield result_of(await client.cancel_task(types.CancelTaskRequest(id=1, params=params)))


def result_of(reply):
    if isinstance(reply.root, types.JSONRPCErrorResponse):
        raise RuntimeError(reply.root.error.code)
    return reply.root.result.model_dump(mode="json", exclude_none=True)


obey(call, lambda error: error.args[0] if type(error) is RuntimeError else type(error).__name__)
