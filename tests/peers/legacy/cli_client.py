"""The client inside a2a-cli, since its commands `send` and `get` crash when they come to show any task."""

from a2a_cli.a2a_client import A2AClient
from a2a_json_rpc.spec import TaskQueryParams, TaskSendParams
from commands import obey


async def call(op, url, params):
    client = A2AClient.over_http(f"{url}rpc")
    if op == "send":
        task = await client.send_task(TaskSendParams(**params, sessionId=params["id"]))
    else:
        task = await client.get_task(TaskQueryParams(**params))
    yield task.model_dump(mode="json", by_alias=True, exclude_none=True)


obey(call)
