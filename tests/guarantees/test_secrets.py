"""A variable reaches only those that it is for."""

import json
import os
import sys

import jwt
import pytest

import anya2a
from tests.support.clouds import ARN, AWS_KEYS, RESOURCE, AgentCore, GoogleIssuer, Kibana, Vertex
from tests.support.configs import configure, remote, scripted
from tests.support.hubs import serving
from tests.support.model import ScriptedModel
from tests.support.processes import ROOT, Gateway
from tests.support.standin import StandIn

PRINT_VARIABLES = [sys.executable, "-c", "import json, os; print(json.dumps(dict(os.environ)))"]
OPENAI = {
    "OPENAI_API_KEY": "ambient-key",
    "OPENAI_ADMIN_KEY": "ambient-admin",
    "OPENAI_ORG_ID": "ambient-org",
    "OPENAI_PROJECT_ID": "ambient-project",
    "OPENAI_CUSTOM_HEADERS": "X-Team: ambient-team\nAuthorization: Bearer ambient-header",
}


@pytest.fixture(autouse=True)
def _environment_is_left_alone(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(("AWS_", "GOOGLE_", "OPENAI_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    before = set(os.environ)
    yield
    added = {name: os.environ.pop(name) for name in os.environ.keys() - before - {"SHELLS", "OPENAI_BASE_URL", *OPENAI}}
    assert not added


def dotenv(folder, **values):
    folder.mkdir(exist_ok=True)
    (folder / ".env").touch(0o600)
    (folder / ".env").write_text("".join(f"{name}={value}\n" for name, value in values.items()))
    return folder


async def ask(name, text="hi", **settings):
    async with anya2a.connect(name, **settings) as agent:
        return await agent.ask(text)


@pytest.mark.process
async def test_a_command_gets_the_ordinary_variables_and_those_that_it_names(tmp_path, monkeypatch):
    monkeypatch.setenv("SHELLS", "secret")
    dotenv(tmp_path, OTHERS="secret", MINE="own", NO_PROXY="inside.test")
    configure(tmp_path, {"type": "command", "name": "c", "command": PRINT_VARIABLES, "env": {"TOKEN": "${MINE}"}})
    seen = json.loads((await ask("c")).text)
    assert (seen["TOKEN"], seen["NO_PROXY"], seen["PATH"]) == ("own", "inside.test", os.environ["PATH"])
    assert not {"SHELLS", "OTHERS", "MINE"} & seen.keys()


@pytest.mark.process
async def test_a_coding_cli_gets_its_own_variables_from_the_file(tmp_path):
    (tmp_path / "gemini").write_text(f"#!/bin/sh\nexec {sys.executable} {ROOT}/tests/agents/acp_agent.py\n")
    (tmp_path / "gemini").chmod(0o755)
    dotenv(tmp_path, GEMINI_API_KEY="own", OTHERS="secret")
    configure(tmp_path, {"type": "acp", "name": "c", "command": [str(tmp_path / "gemini")]})
    seen = json.loads((await ask("c", "env")).text)
    assert (seen["GEMINI_API_KEY"], seen.get("OTHERS", "")) == ("own", "")


async def test_each_config_has_its_own_file_and_sees_it_change(tmp_path):
    auth = {"scheme": "bearer", "envVar": "TOKEN", "headersFromEnv": {"X-Team": "TEAM"}}
    with StandIn("1.0") as agent:
        provider = remote(agent, auth=auth, headers={"X-Name": "${NAME}"})
        one = configure(dotenv(tmp_path / "one", TOKEN="1", TEAM="red", NAME="a", ANYA2A_DB="one.db"), provider)
        two = configure(dotenv(tmp_path / "two", TOKEN="2", NAME="b"), provider)

        async def sent(connection):
            await connection.ask("hi")
            return [agent.seen[-1].headers.get(name) for name in ("Authorization", "X-Team", "X-Name")]

        async with (
            anya2a.connect("remote", config=one / "agents.json") as first,
            anya2a.connect("remote", config=two / "agents.json") as second,
        ):
            assert [await sent(first), await sent(second)] == [["Bearer 1", "red", "a"], ["Bearer 2", None, "b"]]
            dotenv(one, TOKEN="rotated", TEAM="red", NAME="a")
            assert [(await sent(each))[0] for each in (first, second)] == ["Bearer rotated", "Bearer 2"]
    assert (tmp_path / "one.db").exists()


@pytest.mark.process
async def test_a_token_command_sees_the_file(tmp_path):
    with StandIn("1.0") as agent:
        auth = {"scheme": "bearer", "command": ["printenv", "VAULT"]}
        configure(dotenv(tmp_path, VAULT="opened"), remote(agent, auth=auth))
        await ask("remote")
    assert agent.seen[-1].headers["Authorization"] == "Bearer opened"


async def test_a_toolset_finds_kibana_in_the_file(tmp_path):
    with Kibana() as kibana:
        dotenv(tmp_path, KIBANA_URL=kibana.url, ELASTIC_API_KEY=Kibana.KEY)
        async with anya2a.Toolset() as toolset:
            assert len(toolset.definitions()) == 2


async def test_an_app_finds_its_secret_and_database_in_the_file(tmp_path):
    secret = "s" * 32
    dotenv(tmp_path, SIGNING=secret, ANYA2A_DB="named.db")
    configure(tmp_path, scripted(), auth={"jwt": {"secretEnvVar": "SIGNING", "audience": "us"}})
    token = jwt.encode({"sub": "ann", "aud": "us", "exp": 2**32}, secret)
    async with serving(anya2a.create_app()) as url:
        assert (await ask(url, auth=anya2a.auth.bearer(token))).text == "hi"
    assert (tmp_path / "named.db").exists()


@pytest.mark.parametrize("by_profile", [False, True])
async def test_aws_keys_may_be_in_the_file(tmp_path, by_profile):
    keys = dict(zip(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"), AWS_KEYS, strict=True))
    (tmp_path / "keys").write_text("[team]\n" + "".join(f"{name.lower()}={value}\n" for name, value in keys.items()))
    dotenv(tmp_path, **{"AWS_PROFILE": "team", "AWS_SHARED_CREDENTIALS_FILE": "keys"} if by_profile else keys)
    with AgentCore("1.0") as cloud:
        configure(tmp_path, {"type": "agentcore", "name": "a", "arn": ARN, "baseUrl": cloud.url})
        assert (await ask("a")).text == "hi"


async def test_googles_key_file_may_be_named_in_the_file(tmp_path):
    with GoogleIssuer() as issuer, Vertex(issuer, "1.0-rest") as cloud:
        key = issuer.key_file(tmp_path)
        key.write_text(json.dumps(json.loads(key.read_text()) | {"project_id": "p"}))
        dotenv(tmp_path, GOOGLE_APPLICATION_CREDENTIALS=key)
        configure(tmp_path, {"type": "vertex", "name": "v", "resource": RESOURCE, "baseUrl": cloud.url})
        assert (await ask("v")).text == "hi"


async def test_a_proxy_may_be_named_in_the_file(tmp_path):
    """The stand-ins are the proxies, so the names are never looked up."""
    with StandIn("1.0") as agent, ScriptedModel("Hello.") as model:
        far = {"baseUrl": "http://far.test/", "allowHttp": True}
        configure(dotenv(tmp_path / "a", HTTP_PROXY=agent.url), {"type": "a2a", "name": "far", **far})
        assert (await ask("far", config="a/agents.json")).text == "hi"
        persona = {"type": "persona", "name": "p", "model": far | {"baseUrl": "http://far.test/v1", "name": "m"}}
        configure(dotenv(tmp_path / "b", HTTP_PROXY=model.url), persona)
        assert (await ask("p", config="b/agents.json")).text == "Hello."
    assert agent.seen[0].headers["Host"] == model.seen[0].headers["Host"] == "far.test"


@pytest.mark.parametrize("workers", [1, 2])
async def test_a_function_under_serve_finds_the_file_in_its_environment(tmp_path, workers):
    (tmp_path / "peek.py").write_text("import os\nAT_IMPORT = os.environ['MINE']\ndef agent(turn): return AT_IMPORT")
    dotenv(tmp_path, MINE="found")
    with Gateway(tmp_path, "peek.py:agent", "--workers", workers) as gateway:
        assert (await ask(gateway.url)).text == "found"


@pytest.mark.parametrize("key", [None, "own-key"])
async def test_openais_variables_do_not_reach_an_endpoint_that_is_named(tmp_path, monkeypatch, key):
    for name, value in OPENAI.items():
        monkeypatch.setenv(name, value)
    with ScriptedModel("One.", "Two.") as model:
        settings = {"baseUrl": model.base_url, "name": "m", "envVar": key and "MODEL_KEY"}
        configure(dotenv(tmp_path, MODEL_KEY=key), {"type": "persona", "name": "p", "model": settings})
        assert (await ask("p")).text == "One."
        async with anya2a.Conversation("m", base_url=model.base_url, api_key=key) as chat:
            assert await chat.ask("hi") == "Two."
    for request in model.seen:
        assert "ambient" not in str(request.headers)
        assert request.headers.get("Authorization") == (key and f"Bearer {key}")


async def test_openais_variables_reach_their_own_endpoint(monkeypatch):
    with ScriptedModel("One.") as model:
        for name, value in {**OPENAI, "OPENAI_CUSTOM_HEADERS": "X-Team: a", "OPENAI_BASE_URL": model.base_url}.items():
            monkeypatch.setenv(name, value)
        async with anya2a.Conversation("m") as chat:
            await chat.ask("hi")
    sent = [model.seen[0].headers[name] for name in ("Authorization", "OpenAI-Organization", "X-Team")]
    assert sent == ["Bearer ambient-key", "ambient-org", "a"]
