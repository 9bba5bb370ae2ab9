"""The client of a2a-sdk 0.3. The argument is its binding: JSONRPC or HTTP+JSON."""

import sys

import httpx
from a2a.client import ClientConfig, ClientFactory
from a2a.client.errors import A2AClientHTTPError, A2AClientJSONRPCError
from a2a.types import Message, TaskIdParams, TaskQueryParams
from commands import obey

binding = sys.argv[1]
# On REST this SDK encodes a file's bytes twice, which the gateway must be told.
headers = {"Anya2a-Dialect": "0.3-rest-python"} if binding == "HTTP+JSON" else {}


async def call(op, url, params):
    async with httpx.AsyncClient(timeout=60, headers=headers) as http:
        config = ClientConfig(streaming=op != "send", httpx_client=http, supported_transports=[binding])
        client = await ClientFactory.connect(url, config)
        if op == "get":
            yield dump(await client.get_task(TaskQueryParams(**params)))
        elif op == "cancel":
            yield dump(await client.cancel_task(TaskIdParams(**params)))
        elif op == "subscribe":
            async for task, update in client.resubscribe(TaskIdParams(**params)):
                yield dump(update or task)
        else:
            async for event in client.send_message(Message(**params["message"])):
                yield dump(event if isinstance(event, Message) else event[1] or event[0])


def dump(model):
    return model.model_dump(mode="json", exclude_none=True)


def describe(error):
    if isinstance(error, A2AClientJSONRPCError):
        return error.error.code
    return error.status_code if isinstance(error, A2AClientHTTPError) else type(error).__name__


obey(call, describe)
