"""The platforms, against stand-ins. No live cloud is called."""

import json
from datetime import datetime

import botocore.auth
import pytest
from google.oauth2 import service_account
from yarl import URL

import anya2a
from anya2a._client.auth.base import Outgoing
from anya2a._client.platforms import agentcore, vertex
from tests.support.caller import Caller, fetch
from tests.support.clouds import (
    ARN,
    AWS_KEYS,
    RESOURCE,
    SESSION,
    AgentCore,
    Foundry,
    GoogleIssuer,
    Issuer,
    Kibana,
    Vertex,
)
from tests.support.processes import Gateway, eventually, free_port, run_cli
from tests.support.scripts import CARD_PATH
from tests.support.standin import StandIn, counted

QUICK = anya2a.Retry(first_delay=0.01)


@pytest.mark.parametrize(
    ("keys", "signature"),
    [
        (AWS_KEYS[:2], "3d916097f0dda7fd5077cecabeca572eecd6c3e917e0930e9cca39eaea294e80"),
        (AWS_KEYS, "1ff3c5a27906c554f6a5e17ed03fdde2746a5ac3b93128c9108cac036984fd56"),
    ],
)
async def test_sigv4_matches_the_published_vector(monkeypatch, keys, signature):
    monkeypatch.setattr(botocore.auth, "get_current_datetime", lambda: datetime(2026, 1, 2, 3, 4, 5))
    url = agentcore.locate(ARN, None, "DEFAULT")[0].replace("invocations?", "invocations/?")
    headers = {"Content-Type": "application/json", SESSION: "00000000-0000-4000-8000-000000000000"}
    body = b'{"jsonrpc":"2.0","id":"1","method":"tasks/get","params":{"id":"t1"}}'
    request = Outgoing("POST", URL(url, encoded=True), headers, body, None)
    await anya2a.auth.sigv4(credentials=keys).sign(request)
    assert request.headers["Authorization"].endswith(f"Signature={signature}")


def test_the_addresses_of_the_real_services():
    china = "arn:aws-cn:bedrock-agentcore:cn-north-1:123456789012:runtime/x"
    assert agentcore.locate(china, None, None)[0].startswith(
        "https://bedrock-agentcore.cn-north-1.amazonaws.com.cn/runtimes/arn%3A"
    )
    assert vertex.locate(RESOURCE, None) == f"https://us-central1-aiplatform.googleapis.com/v1beta1/{RESOURCE}/a2a"


def on_agentcore(cloud, arn=ARN, keys=AWS_KEYS, **settings):
    auth = dict(zip(("accessKeyId", "secretAccessKey", "sessionToken"), keys, strict=True), scheme="sigv4")
    provider = {"type": "agentcore", "arn": arn, "baseUrl": cloud.url, "qualifier": "a b/c", "auth": auth}
    return anya2a.connect(provider, retry=QUICK, **settings)


@pytest.mark.parametrize("dialect", ["0.3", "1.0"])
@pytest.mark.parametrize("streaming", [True, False])
async def test_agentcore_keeps_one_session_per_conversation(dialect, streaming):
    with AgentCore(dialect, streaming=streaming) as cloud:
        async with on_agentcore(cloud) as agent:
            asked = await agent.ask("ask")
            assert (await agent.ask("red", task=asked.task_id)).text == "You chose red."
            assert (await agent.ask("count 3", context=asked.context_id)).text == counted(3)
            other = await agent.ask("ask", context="short")
            assert (await agent.cancel(other.task_id)).state == "canceled"
        assert sorted(len(tasks) for tasks in cloud.sessions.values()) == [1, 2]


@pytest.mark.parametrize("keeps_contexts", [True, False])
async def test_agentcores_session_outlives_the_program(tmp_path, keeps_contexts):
    with AgentCore("1.0", keeps_contexts) as cloud:
        async with on_agentcore(cloud, db=tmp_path / "runs.db") as agent:
            asked = await agent.ask("ask")
        async with on_agentcore(cloud, db=tmp_path / "runs.db") as agent:
            assert (await agent.ask("red", task=asked.task_id)).text == "You chose red."
        async with on_agentcore(cloud, db=tmp_path / "runs.db") as agent:
            await agent.ask("again", context=asked.context_id)
        assert [len(tasks) for tasks in cloud.sessions.values()] == [2]


async def test_agentcore_falls_back_when_the_version_header_does_not_reach_the_container():
    with AgentCore("0.3", passes_version=False) as cloud:
        async with on_agentcore(cloud) as agent:
            assert (await agent.ask("hello")).text == "hello"


async def test_agentcore_retries_only_what_is_safe():
    busy, throttled = (409, -32054, "Session operation in progress, please retry"), (429, -32053, "Throttled")
    with AgentCore("0.3") as cloud:
        async with on_agentcore(cloud) as agent:
            cloud.faults = [busy, throttled]
            task = (await agent.ask("hello")).task_id
            cloud.faults = [(424, -32055, "Container failed"), (500, -32603, "Oops")]
            assert (await agent.get(task)).text == "hello"
            for fault in ((409, -32054, "Conflict"), (424, -32055, "Container failed"), (500, -32603, "Oops")):
                cloud.faults = [fault]
                with pytest.raises(anya2a.AgentError, match=fault[2]):
                    await agent.ask("hello")
        assert len(cloud.received) == 1


async def test_agentcore_mistakes_are_named():
    with AgentCore("0.3") as cloud:
        for settings, error, why in (
            ({"keys": ("AKIDEXAMPLE", "wrong-secret", "dummy-token")}, anya2a.Refused, "Check its credentials"),
            ({"arn": ARN + "x"}, anya2a.Unreachable, "no such runtime"),
            ({"arn": "arn:aws:s3:::bucket"}, anya2a.UsageError, "ARN looks like"),
        ):
            with pytest.raises(error, match=why):
                await on_agentcore(cloud, **settings).ask("hello")


async def test_aws_keys_are_read_again_after_a_refusal_which_gives_awss_reason(tmp_path, monkeypatch):
    def write(secret, token):
        keys = f"aws_access_key_id={AWS_KEYS[0]}\naws_secret_access_key={secret}\naws_session_token={token}"
        (tmp_path / "keys").write_text(f"[team]\n{keys}")

    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with AgentCore("1.0") as cloud:
        provider = {"type": "agentcore", "arn": ARN, "baseUrl": cloud.url}
        async with anya2a.connect(provider, auth=anya2a.auth.sigv4(region="us-west-2", profile="team")) as agent:
            write("old-secret", "expired-token")
            with pytest.raises(anya2a.Refused, match="It said: The security token included in the request is expired"):
                await agent.ask("hello")
            write(*AWS_KEYS[1:])
            assert (await agent.ask("hello")).text == "hello"
        assert len(cloud.received) == 1


@pytest.mark.parametrize("status", [400, 402, 409, 424, 500])
async def test_agentcores_reason_for_giving_no_card_is_passed_on(status):
    with AgentCore("1.0") as cloud:
        cloud.card_faults = [(status, f"Refused {AWS_KEYS[2]}.")] * 4
        with pytest.raises(anya2a.Unreachable, match=rf"HTTP {status}\)\. It said: Refused \[hidden\]\.") as caught:
            async with on_agentcore(cloud) as agent:
                await agent.ask("hello")
        assert (caught.value.unsent, len(cloud.seen)) == (True, 1 if status < 409 else 4)


@pytest.mark.parametrize("faults", [[(409, "Try again")], [(424, "Received error (404) from runtime.")] * 4])
async def test_agentcore_is_called_after_a_passing_fault_or_with_no_card(faults):
    with AgentCore("1.0") as cloud:
        cloud.card_faults = faults
        async with on_agentcore(cloud) as agent:
            assert (await agent.ask("hello")).text == "hello"


async def test_another_platforms_409_is_not_retried():
    with AgentCore("0.3") as cloud:
        url = agentcore.locate(ARN, cloud.url, None)[0]
        auth = anya2a.auth.sigv4(region="us-west-2", credentials=AWS_KEYS)
        async with anya2a.connect(url, auth=auth, headers={SESSION: "s" * 40}, endpoint=url) as agent:
            assert (await agent.ask("hello")).text == "hello"
            cloud.faults = [(409, -32054, "Session operation in progress, please retry")]
            with pytest.raises(anya2a.AgentError, match="in progress"):
                await agent.ask("hello")


@pytest.mark.parametrize("dialect", ["0.3", "1.0"])
async def test_foundry(dialect):
    with Issuer(scope="https://ai.azure.com/.default") as issuer, Foundry(issuer, dialect) as cloud:
        auth = {"scheme": "oauth2", "tokenUrl": issuer.url, "clientId": "app", "clientSecret": "s3cret &=+"}
        provider = {"type": "foundry", "baseUrl": f"{cloud.url}api/projects/p/", "agent": "helper", "auth": auth}
        async with anya2a.connect(provider, retry=QUICK) as agent:
            assert (await agent.ask("hello ", {"n": 1})).text == 'hello \n{"n":1}'
            issuer.live.clear()
            cloud.faults = [(429, -32000, "Throttled")]
            assert (await agent.ask("again")).text == "again"
            with pytest.raises(anya2a.AgentError, match="not files"):
                await agent.ask(b"file")
            assert not (await agent.capabilities()).streaming
        assert (len(issuer.seen), len(cloud.received)) == (2, 2)


@pytest.mark.parametrize(("dialect", "extended"), [("0.3-rest", False), ("1.0-rest", True), ("1.0-rest", False)])
async def test_vertex(tmp_path, dialect, extended):
    with GoogleIssuer() as issuer, Vertex(issuer, dialect, extended=extended) as cloud:
        auth = {"scheme": "google", "credentialsFile": issuer.key_file(tmp_path).name}
        provider = {"type": "vertex", "resource": RESOURCE, "baseUrl": cloud.url, "auth": auth}
        async with anya2a.connect(provider, retry=QUICK) as agent:
            asked = await agent.ask("ask")
            issuer.live.clear()
            cloud.faults = [429, 503]
            assert (await agent.ask("red", task=asked.task_id)).text == "You chose red."
            cloud.misses = 2
            assert (await agent.ask("count 3")).text == counted(3)
        assert (len(issuer.seen), len(cloud.received)) == (2, 3)


async def test_a_vertex_engine_that_does_not_exist_is_not_taken_for_one_with_no_card(tmp_path):
    with GoogleIssuer() as issuer, Vertex(issuer, "1.0-rest") as cloud:
        auth = {"scheme": "google", "credentialsFile": issuer.key_file(tmp_path).name}
        provider = {"type": "vertex", "resource": f"{RESOURCE}0", "baseUrl": cloud.url, "auth": auth}
        with pytest.raises(anya2a.Unreachable, match="There is no A2A agent"):
            async with anya2a.connect(provider) as agent:
                await agent.ask("hello")


@pytest.mark.parametrize("keywords", [{}, {"scopes": "https://www.googleapis.com/auth/cloud-platform"}])
async def test_google_credentials_with_no_scopes_of_their_own_get_ours(tmp_path, keywords):
    with GoogleIssuer() as issuer, Vertex(issuer, "1.0-rest") as cloud:
        account = service_account.Credentials.from_service_account_file(issuer.key_file(tmp_path))
        provider = {"type": "vertex", "resource": RESOURCE, "baseUrl": cloud.url}
        async with anya2a.connect(provider, auth=anya2a.auth.google(account, **keywords)) as agent:
            assert (await agent.ask("count 3")).text == counted(3)


@pytest.mark.process
async def test_copilot_studio_with_a_users_token(tmp_path):
    class CopilotStudio(StandIn):
        async def handle(self, request):
            if request.headers.get("Authorization") != "Bearer user-token":
                return 401
            assert request.rpc is None or "/" not in request.rpc
            request.path = request.path.removeprefix("/a2a") if request.path.endswith(CARD_PATH) else request.path
            return await super().handle(request)

    with CopilotStudio("1.0") as cloud:
        auth = {"scheme": "bearer", "command": ["echo", "user-token"]}
        async with anya2a.connect(
            {"type": "a2a", "baseUrl": f"{cloud.url}a2a", "dialect": "1.0", "auth": auth}
        ) as agent:
            first = await agent.ask("one")
            assert (await agent.ask("two", context=first.context_id)).text == "two"
        assert cloud.received[1][1:] == (None, first.context_id)


@pytest.mark.parametrize(("prefix", "space"), [("", None), ("/kb/s/team", "team")])
async def test_an_elastic_agent(monkeypatch, prefix, space):
    monkeypatch.setenv("ELASTIC_API_KEY", Kibana.KEY)
    with Kibana(prefix) as kibana:
        provider = {"type": "elastic", "baseUrl": kibana.url + prefix[1:3], "space": space, "agent": "ops"}
        async with anya2a.connect(provider) as agent:
            first = await agent.ask("hi")
            assert (first.state, first.text, first.task_id) == ("completed", "ops says hi", None)
            failed = await agent.ask("fail", context=first.context_id)
            assert (failed.state, failed.reason, kibana.sent[1]["contextId"]) == (
                "failed",
                "Error: no connector",
                first.context_id,
            )
            assert await agent.capabilities() == anya2a.Capabilities(False, False, False, "none")
            kibana.agents.clear()
            before = len(kibana.seen)
            with pytest.raises(anya2a.AgentError, match="Agent ops not found"):
                await agent.ask("hi")
            assert len(kibana.seen) == before + 1


async def test_kibana_leaves_no_question_that_cannot_be_answered():
    with Kibana(streaming=True) as kibana:
        provider = {"type": "elastic", "baseUrl": kibana.url, "agent": "ops"}
        async with anya2a.connect(provider, auth=anya2a.auth.elastic(Kibana.KEY)) as agent:
            stopped = await agent.ask("delete")
            assert (stopped.state, "may need a confirmation" in stopped.reason) == ("failed", True)
            assert (await agent.ask("hi", context=stopped.context_id)).text == "ops says hi"


async def test_only_kibanas_error_messages_are_failures():
    with StandIn("0.3") as plain:
        async with anya2a.connect(plain.url) as agent:
            assert (await agent.ask("message Error: is a word")).state == "completed"


def test_two_variables_make_an_elastic_provider(tmp_path):
    with Kibana() as kibana:
        (tmp_path / ".env").write_text(f"KIBANA_URL={kibana.url}\nELASTIC_API_KEY={Kibana.KEY}\n")
        listed = run_cli(tmp_path, "agents", "--json")
        assert [agent["id"] for agent in json.loads(listed.stdout)] == ["elastic/dev_assistant", "elastic/ops"]
        assert "chmod 600" in listed.stderr
        (tmp_path / ".env").chmod(0o600)
        for name in ("elastic/ops", "ops"):
            done = run_cli(tmp_path, "send", name, "hi")
            assert (done.stdout, done.stderr) == ("ops says hi\n", "")
        assert run_cli(tmp_path, "send", "ops", "fail").returncode == 1
        wrong = run_cli(tmp_path, "send", "elastic/nobody", "hi")
        assert (wrong.returncode, "elastic/dev_assistant, elastic/ops" in wrong.stderr) == (2, True)
    assert run_cli(tmp_path, "send", "ops", "hi").returncode == 4


def test_an_a2a_bridge_config_serves_what_it_can_and_recovers_without_a_restart(tmp_path):
    port, env = free_port(), tmp_path / ".env"
    with StandIn("0.3") as local:
        elastic_auth = {"scheme": "api-key", "envVar": "ELASTIC_API_KEY", "headers": {"kbn-xsrf": "true"}}
        providers = [
            {"type": "elastic", "name": "elastic", "baseUrl": "${KIBANA_URL}", "auth": elastic_auth},
            {"type": "a2a", "name": "gemini-local", "baseUrl": local.url, "auth": {"scheme": "none"}},
            {"type": "a2a", "name": "bearer", "baseUrl": local.url, "auth": {"scheme": "bearer", "envVar": "TOKEN"}},
            {
                "type": "a2a",
                "name": "fixed",
                "baseUrl": local.url,
                "auth": {"scheme": "header", "headers": {"X-A": "b"}},
            },
        ]
        (tmp_path / "agents.json").write_text(json.dumps({"providers": providers}))
        with Gateway(tmp_path) as gateway:

            def headers_at(name):
                assert Caller(gateway.base(name), "1.0").send("hi").text == "hi"
                return local.seen[-1].headers

            def ids():
                return [agent["id"] for agent in fetch(f"{gateway.url}api/agents").json["agents"]]

            assert "Authorization" not in {**headers_at("gemini-local"), **headers_at("bearer")}
            assert headers_at("fixed")["X-A"] == "b"
            assert "TOKEN is not set" in gateway.output
            assert "KIBANA_URL is not set" in gateway.output

            for token in ("first-token", "a-second-token"):
                env.write_text(f"TOKEN={token}\nKIBANA_URL=http://127.0.0.1:{port}\nELASTIC_API_KEY={Kibana.KEY}\n")
                assert headers_at("bearer")["Authorization"] == f"Bearer {token}"
            assert "elastic/ops" not in ids()
            with Kibana(port=port) as kibana:
                eventually(lambda: "elastic/ops" in ids())
                task = Caller(gateway.base("elastic~ops"), "1.0").send("hi", streaming=True)
                assert (task.text, Caller(gateway.base("ops"), "0.1").send("hi").text) == ("ops says hi",) * 2
                assert fetch(gateway.base("elastic~new")).status == 404
                kibana.agents.append("new")
                eventually(lambda: fetch(gateway.base("elastic~new")).status == 200)
            gateway.stop()
            gateway.start()
            assert Caller(gateway.base("elastic~ops"), "1.0").get(task.id).text == "ops says hi"
