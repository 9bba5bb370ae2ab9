"""The client of a2a-sdk 1.x. The argument is its binding: JSONRPC, HTTP+JSON or GRPC."""

import sys

import grpc
import httpx
from a2a import types
from a2a.client import ClientConfig, create_client
from commands import obey
from google.protobuf.json_format import MessageToDict, ParseDict


async def call(op, url, params):
    async with httpx.AsyncClient(timeout=60) as http:
        config = ClientConfig(streaming=op != "send", httpx_client=http, supported_protocol_bindings=[sys.argv[1]])
        config.grpc_channel_factory = grpc.aio.insecure_channel
        client = await create_client(url, config)
        if op in ("send", "stream"):
            async for event in client.send_message(ParseDict(params, types.SendMessageRequest())):
                yield MessageToDict(event)
        elif op == "subscribe":
            async for event in client.subscribe(types.SubscribeToTaskRequest(**params)):
                yield MessageToDict(event)
        elif op == "get":
            yield MessageToDict(await client.get_task(types.GetTaskRequest(**params)))
        elif op == "cancel":
            yield MessageToDict(await client.cancel_task(types.CancelTaskRequest(**params)))
        elif op == "list":
            for task in (await client.list_tasks(ParseDict(params, types.ListTasksRequest()))).tasks:
                yield MessageToDict(task)


obey(call)
