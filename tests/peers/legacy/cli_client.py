"""The client inside a2a-cli, since the command `a2a-cli send` crashes when it comes to show any task."""

from a2a_cli.a2a_client import A2AClient
from a2a_json_rpc.spec import TaskSendParams
from commands import obey


async def call(op, url, params):
    assert op == "send"
    task = await A2AClient.over_http(f"{url}rpc").send_task(TaskSendParams(**params, sessionId=params["id"]))
    yield task.model_dump(mode="json", by_alias=True, exclude_none=True)


obey(call)
