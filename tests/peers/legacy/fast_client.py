"""fasta2a's client. It can only send and get, and it names each task itself."""

from commands import obey
from fasta2a.client import A2AClient


async def call(op, url, params):
    client = A2AClient(url)
    reply = await (client.send_task(params["message"]) if op == "send" else client.get_task(params["id"]))
    if "error" in reply:
        raise RuntimeError(reply["error"]["code"])
    yield reply["result"]


obey(call, lambda error: error.args[0] if type(error) is RuntimeError else type(error).__name__)
