"""The official MCP client signs in at a real identity server, and an agent behind the gateway is told who it is."""

import asyncio
import json
import re
import shutil
from contextlib import asynccontextmanager
from urllib.parse import urljoin

import httpx2
import pytest
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client

from tests.support.configs import configure
from tests.support.deployments import Deployed, function
from tests.support.peers import SOURCES, installed
from tests.support.processes import Server, free_port

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module")
def identity(tmp_path_factory):
    folder, home = installed("identity"), tmp_path_factory.mktemp("identity")
    (home / "node_modules").symlink_to(folder / "node_modules")  # Node looks for packages beside a script.
    script = shutil.copy(SOURCES / "identity" / "server.js", home / "server.mjs")
    with Server([folder / "node" / "bin" / "node", script], home) as server:
        yield server.url.rstrip("/")


@pytest.fixture(scope="module")
def gateway(identity, tmp_path_factory):
    """It has an agent for the group hr, and reaches another gateway's, which takes only tokens that are made for it."""
    jwt, port = {"issuer": identity, "groupsClaim": "realm_access.roles"}, free_port()
    behind = configure(
        tmp_path_factory.mktemp("behind"),
        function("who", "teams", public=True),
        auth={"jwt": jwt | {"audience": "urn:payroll"}},
    )
    with Deployed(behind, behind / "log.db") as payroll:
        exchange = {"scheme": "token-exchange", "tokenUrl": f"{identity}/token", "audience": "urn:payroll"}
        exchange |= {"clientId": "gateway", "clientSecret": "its secret"}
        home = configure(
            tmp_path_factory.mktemp("gateway"),
            function("who", "teams", allow=["group:hr"]),
            {"type": "a2a", "name": "payroll", "baseUrl": payroll.base("who"), "auth": exchange},
            auth={"jwt": jwt | {"audience": f"http://127.0.0.1:{port}/mcp", "scopes": ["agents"]}},
        )
        with Deployed(home, home / "log.db", port=port) as running:
            yield running


async def fill_in_forms(url, user):
    """As a user would in a browser: the sign-in page, and then the page that asks for consent."""
    async with httpx2.AsyncClient(follow_redirects=True, trust_env=False) as browser:
        page = await browser.get(url)
        for prompt in ("login", "consent"):
            action = re.search(r'<form[^>]* action="([^"]+)"', page.text)
            assert action, page.text
            form = {"prompt": prompt, "login": user, "password": "any"}
            page = await browser.post(urljoin(str(page.url), action[1]), data=form)


@asynccontextmanager
async def signed_in(gateway, user, mode):
    """The client is told only the gateway's address."""

    async def open_url(url):
        browsers.create_task(fill_in_forms(url, user))

    async with (
        asyncio.timeout(60),
        asyncio.TaskGroup() as browsers,
        httpx2.AsyncClient(auth=BrowserAuth("test", open_url=open_url), trust_env=False) as http,
        Client(streamable_http_client(f"{gateway.url}mcp", http_client=http), mode=mode) as client,
    ):
        yield client


async def ask(client, agent):
    result = await client.call_tool("send_message", {"agent_id": agent, "message": "hi"})
    text = result.content[0].text
    return text if result.is_error else json.JSONDecoder().raw_decode(text[text.index("{") :])[0]


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_each_user_signs_in_has_its_groups_and_reaches_the_agent_as_itself(gateway, mode):
    async with signed_in(gateway, "ann", mode) as ann, signed_in(gateway, "bo", mode) as bo:
        assert await ask(ann, "who") == {"owner": "ann", "groups": ["hr"]}
        assert "There is no agent 'who'" in await ask(bo, "who")
        assert await asyncio.gather(ask(ann, "payroll"), ask(bo, "payroll")) == [
            {"owner": "ann", "groups": ["hr"]},
            {"owner": "bo", "groups": ["sales"]},
        ]
