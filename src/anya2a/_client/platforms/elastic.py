"""Elastic Agent Builder, in Kibana 9.2 and later."""

from collections.abc import Mapping
from urllib.parse import quote

from msgspec.structs import replace

from anya2a._client.http.addresses import shown, with_suffix
from anya2a._client.options import Options
from anya2a._client.platforms.base import Platform
from anya2a._model import exact
from anya2a._model.content import Message, TextPart
from anya2a._model.errors import Unreachable
from anya2a._model.task import State, Status, StreamEvent, Task
from anya2a._wire.call import Call

_NO_ANSWER = "Error: Kibana gave no answer. The agent may need a confirmation, which it takes only in Kibana."


def locate(base_url: str, space: str | None) -> str:
    """The root of the API."""
    prefix = f"/s/{quote(space, safe='')}" if space and space != "default" else ""
    return f"{base_url.rstrip('/').removesuffix(prefix)}{prefix}/api/agent_builder"


def agent_options(root: Options, agent_id: str) -> Options:
    return replace(root, url=f"{root.url}/a2a/{agent_id}")


async def list_agents(root: Options) -> list[str]:
    from anya2a._client.http.session import Http  # aiohttp takes a fifth of a second to import.

    http = Http(root)
    try:
        url = with_suffix(http.url, "/agents")
        response = await http.get(url)
        body = await response.read_all(root.patience)
        if refusal := http.refusal(response):
            raise refusal
        return [str(agent["id"]) for agent in exact.loads(body)["results"]]
    except (ValueError, LookupError, TypeError):
        advice = "Check the space, and that Kibana is 9.2 or later with Agent Builder on."
        raise Unreachable(f"{shown(url)} gave no list of agents (HTTP {response.status}). {advice}") from None
    finally:
        await http.close()


class Elastic(Platform):
    card_paths = (".json",)
    binding = "JSONRPC"
    sends_wait = True
    asks_questions = False
    cancels = False
    #: A stream of Kibana 9.6 names a task and may ask a question, but it stores no task to get or to answer.
    streams = False
    text_only = "Kibana"

    def headers(self, call: Call | None) -> Mapping[str, str]:
        return {"kbn-xsrf": "true"}

    def event(self, call: Call, event: StreamEvent) -> StreamEvent:
        if not isinstance(event, Message):
            return event
        message = replace(event, task_id=None)  # Older builds cannot look that task up.
        if not message.text.strip():
            message = replace(message, parts=(TextPart(_NO_ANSWER),))
        if message.text.startswith("Error: "):  # The only sign that the agent failed.
            return Task("", message.context_id or "", Status(State.FAILED, message))
        return message
