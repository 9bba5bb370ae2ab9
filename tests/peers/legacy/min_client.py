"""a2a-min's client. It cannot resubscribe, and it returns errors rather than raising them."""

from a2a_min.base.client import A2ACardResolver, A2AClient
from commands import obey


async def call(op, url, params):
    client = A2AClient(A2ACardResolver(url).get_agent_card())
    if op == "stream":
        async for reply in client.send_task_streaming(params):
            yield result_of(reply)
    else:
        method = {"send": client.send_task, "get": client.get_task, "cancel": client.cancel_task}[op]
        yield result_of(await method(params))


def result_of(reply):
    if reply.error:
        raise RuntimeError(reply.error.code)
    return reply.result.model_dump(mode="json", exclude_none=True)


obey(call, lambda error: error.args[0] if type(error) is RuntimeError else type(error).__name__)
