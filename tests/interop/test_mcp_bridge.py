"""The official MCP client, with an A2A Bridge config: an official-SDK agent, Kibana, and a provider that is down."""

import json

import pytest

from tests.support.bridges import WAYS, mcp_client, text_from, value_in
from tests.support.clouds import Kibana
from tests.support.peers import PeerAgent, numbers
from tests.support.processes import free_port


@pytest.fixture(scope="module")
def peer(tmp_path_factory):
    with PeerAgent("py-1.0", tmp_path_factory.mktemp("agent")) as peer:
        yield peer


@pytest.mark.parametrize("way", WAYS, ids="-".join)
async def test_it_lists_and_calls_the_agents(tmp_path, peer, way):
    elastic = {"scheme": "api-key", "envVar": "ELASTIC_API_KEY", "headers": {"kbn-xsrf": "true"}}
    bearer = {"scheme": "bearer", "envVar": "MY_AGENT_TOKEN"}
    providers = [
        {"type": "elastic", "name": "elastic", "baseUrl": "${KIBANA_URL}", "auth": elastic},
        {"type": "a2a", "name": "gemini-local", "baseUrl": peer.url, "auth": {"scheme": "none"}},
        {"type": "a2a", "name": "my-remote-agent", "baseUrl": f"http://127.0.0.1:{free_port()}", "auth": bearer},
    ]
    (tmp_path / "agents.json").write_text(json.dumps({"providers": providers}))
    with Kibana() as kibana:
        (tmp_path / ".env").write_text(f"KIBANA_URL={kibana.url}\nELASTIC_API_KEY={Kibana.KEY}\nMY_AGENT_TOKEN=t\n")
        async with mcp_client(tmp_path, way) as client:
            tools = [tool.name for tool in (await client.list_tools()).tools]
            assert tools == ["list_agents", "get_agent_card", "send_message", "get_task", "cancel_task"]
            assert {
                agent["id"]: agent.get("status") for agent in json.loads(await text_from(client, "list_agents"))
            } == {
                "gemini-local/default": None,
                "my-remote-agent/default": "unreachable",
                "elastic/dev_assistant": None,
                "elastic/ops": None,
            }
            assert json.loads(await text_from(client, "get_agent_card", agent_id="elastic/ops"))["name"] == "ops"

            async def send(agent_id, message, **more):
                return await text_from(client, "send_message", agent_id=agent_id, message=message, **more)

            assert (await send("dev_assistant", "hi")).startswith("dev_assistant says hi\n")
            assert (await send("gemini-local/default", peer.count(20).text)).startswith(f"{numbers(20)}\n")
            asked = await send("gemini-local", "ask")
            assert asked.startswith("The agent asks: Which city?")
            assert (await send("gemini-local", "Oslo", task_id=value_in(asked, "task_id"))).startswith("Sunny in Oslo.")

            down = await client.call_tool("send_message", {"agent_id": "my-remote-agent", "message": "hi"})
            assert (down.is_error, down.content[0].text[:40]) == (True, "[failed] The agent could not be reached.")
