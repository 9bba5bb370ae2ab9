"""Metrics, spans and JSON logs."""

import json
import sys

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.accounts import signed_in
from tests.support.caller import Caller, Outcome, Refusal, fetch
from tests.support.configs import configure, remote, scripted
from tests.support.model import ScriptedModel, failure
from tests.support.operator import Scrape
from tests.support.processes import Gateway, Server, eventually, free_port, run_cli
from tests.support.site import Site
from tests.support.standin import StandIn

TRACE, SPAN = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
PARENT = f"00-{TRACE}-{SPAN}-01"


class Collector(Site):
    """An OTLP receiver over HTTP."""

    async def handle(self, request):
        assert request.path == "/v1/traces"
        return 200

    @property
    def batches(self):
        return [each for seen in self.seen for each in ExportTraceServiceRequest.FromString(seen.body).resource_spans]

    def spans(self, name):
        every = [span for batch in self.batches for scope in batch.scope_spans for span in scope.spans]
        return [span for span in every if span.name == name]


def attributes(thing):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in thing.attributes}


def last_send(agent):
    return agent.calls("SendStreamingMessage")[-1].headers


def test_metrics_count_requests_turns_and_streams(tmp_path):
    with Gateway(configure(tmp_path, scripted())) as gateway:
        caller = Caller(gateway.url, "1.0")
        for text in ("one", "count 3 0.02", "fail", "ask"):
            caller.send(text)
        fetch(f"{gateway.url}api/agents"), fetch(f"{gateway.url}v1/models"), fetch(f"{gateway.url}no/such/route")
        fetch(gateway.url, headers={"Host": "evil.test"})
        stream = caller.stream("hold")
        task = next(stream)["id"]
        eventually(lambda: Scrape(gateway)("anya2a_turns_total") == 4)
        scrape = Scrape(gateway)
        assert (scrape("anya2a_running_turns"), scrape("anya2a_open_streams")) == (1, 1)
        counted = {tuple(each.labels.values()): each.value for each in scrape.samples if "requests" in each.name}
        assert counted.pop(("operations", "200"))
        assert counted == {
            ("a2a", "200"): 5,
            ("a2a", "403"): 1,
            ("a2a", "404"): 1,
            ("api", "200"): 1,
            ("chat", "200"): 1,
        }
        for outcome, count in {"completed": 2, "failed": 1, "input-required": 1}.items():
            labels = {"agent": "scripted", "outcome": outcome}
            assert scrape("anya2a_turns_total", **labels) == count
            assert scrape("anya2a_turn_duration_seconds_bucket", le="+Inf", **labels) == count
        assert scrape("anya2a_turn_duration_seconds_bucket", le="0.025", outcome="completed") < 2
        assert scrape("anya2a_turn_duration_seconds_sum", outcome="completed") > 0.05
        assert scrape("process_resident_memory_bytes") > 1e6 or sys.platform != "linux"
        caller.cancel(task)
        assert Outcome(stream).state == "canceled"
        eventually(lambda: Scrape(gateway)("anya2a_turns_total", outcome="canceled") == 1)
        eventually(lambda: Scrape(gateway)("anya2a_running_turns") == Scrape(gateway)("anya2a_open_streams") == 0)


def test_metrics_are_for_the_operator_and_name_no_owner_or_persona(tmp_path):
    with ScriptedModel("Hello.", "Hello.") as model:
        configure(tmp_path, scripted(), models={"m": {"baseUrl": model.base_url, "name": "m"}}, auth={"apiKeys": True})
        operator, alice = signed_in(tmp_path, "local"), signed_in(tmp_path, "alice")
        with Gateway(tmp_path) as gateway:
            for headers, status in ((alice, 404), ({}, 401)):
                for verb in ("GET", "POST"):
                    ours, none = (fetch(gateway.url + path, verb, headers=headers) for path in ("metrics", "nothing"))
                    assert (ours.status, ours.json) == (none.status, none.json) == (status, none.json)
            made = [fetch(f"{gateway.url}api/personas", "POST", {"name": "Ann"}, alice).json for _ in range(2)]
            for persona in made:
                assert Caller(persona["url"], "1.0", headers=alice).send("hi").text == "Hello."
            eventually(lambda: Scrape(gateway, operator)("anya2a_turns_total", agent="personas") == 2)
            assert not [word for word in ("alice", made[0]["id"]) if word in Scrape(gateway, operator).text]


def test_a_valid_traceparent_reaches_the_agent_with_no_sdk(tmp_path):
    cases = {
        PARENT: PARENT,
        f"01{PARENT[2:]}-more": PARENT,
        f"{PARENT}-more": None,
        f"ff{PARENT[2:]}": None,
        PARENT.upper(): None,
        PARENT.replace(TRACE, "0" * 32): None,
        PARENT.replace(SPAN, "0" * 16): None,
        "nonsense": None,
    }
    with StandIn("1.0") as agent, Gateway(tmp_path, agent.url) as gateway:
        for given, passed in cases.items():
            Caller(gateway.url, "1.0", headers={"traceparent": given, "tracestate": "a=1", "baggage": "b=2"}).send("hi")
            seen = [last_send(agent).get(name) for name in ("traceparent", "tracestate", "baggage")]
            assert seen == [passed, passed and "a=1", None], given


async def test_each_call_of_an_mcp_session_passes_on_its_own_traceparent(tmp_path):
    import httpx2
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    with StandIn("1.0") as agent, Gateway(tmp_path, f"far={agent.url}") as gateway:
        async with (
            httpx2.AsyncClient(headers={"traceparent": PARENT}, trust_env=False, timeout=60) as http,
            Client(streamable_http_client(f"{gateway.url}mcp", http_client=http), mode="legacy") as client,
        ):
            for parent in (PARENT.replace("0a", "11"), PARENT.replace("0a", "22"), "none"):
                http.headers["traceparent"] = parent
                await client.call_tool("send_message", {"agent_id": "far", "message": "hi"})
                assert last_send(agent).get("traceparent", "none") == parent


def test_spans_reach_a_collector_and_join_the_callers_trace(tmp_path):
    with StandIn("1.0") as agent, Collector() as collector:
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "50"}
        with Gateway(tmp_path, f"far={agent.url}", env=env) as gateway:
            task = Caller(gateway.url, "1.0", headers={"traceparent": PARENT}).send("my secret")
            told = last_send(agent)["traceparent"]
            fetch(f"{gateway.url}healthz")
            Caller(gateway.url, "1.0").send("fail")
            eventually(lambda: len(collector.spans("POST a2a")) == len(collector.spans("invoke_agent far")) == 2)
        (request, other), (turn, failed) = collector.spans("POST a2a"), collector.spans("invoke_agent far")
    assert (request.trace_id.hex(), request.parent_span_id.hex()) == (TRACE, SPAN)
    assert (turn.trace_id, turn.parent_span_id) == (request.trace_id, request.span_id)
    assert told == f"00-{TRACE}-{turn.span_id.hex()}-01"
    assert attributes(request)["http.response.status_code"] == 200
    assert attributes(turn).items() >= {"anya2a.task.id": task.id, "anya2a.outcome": "completed"}.items()
    assert failed.trace_id == other.trace_id != request.trace_id
    assert (turn.status.code, failed.status.code) == (0, 2)
    assert attributes(collector.batches[0].resource)["service.name"] == "anya2a"
    assert not collector.spans("GET operations")
    assert not any(b"my secret" in request.body for request in collector.seen)


def test_workers_send_their_last_spans_as_they_stop(tmp_path):
    with Collector() as collector:
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "600000"}
        with Gateway(
            configure(tmp_path, scripted()), "--workers", "2", env=env | {"OTEL_SERVICE_NAME": "x"}
        ) as gateway:
            Caller(gateway.url, "1.0").send("hi")
            assert gateway.stop() == 0
        assert collector.spans("invoke_agent scripted")
        assert attributes(collector.batches[0].resource)["service.name"] == "x"


def test_a_collector_that_is_down_stops_nothing(tmp_path):
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{free_port()}", "OTEL_EXPORTER_OTLP_TIMEOUT": "600"}
    with Gateway(configure(tmp_path, scripted()), env=env) as gateway:
        assert Caller(gateway.url, "1.0").send("hi").text == "hi"
        assert gateway.stop() == 0
    done = run_cli(tmp_path, "serve", "--port", "0", env=env | {"OTEL_BSP_MAX_QUEUE_SIZE": "-1"})
    assert (done.returncode, "OTEL_" in done.stderr) == (2, True)


HOST_APP = """
import socket, sys, uvicorn, anya2a
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider, export

gateway = anya2a.create_app({"far": sys.argv[1]}, db="tasks.db")
trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(export.SimpleSpanProcessor(OTLPSpanExporter(sys.argv[2] + "v1/traces")))

async def app(scope, receive, send):
    with trace.get_tracer("host").start_as_current_span("host"):
        await gateway(scope, receive, send)

listener = socket.create_server(("127.0.0.1", 0))
print(f"listening on http://127.0.0.1:{listener.getsockname()[1]}")
uvicorn.Server(uvicorn.Config(app, lifespan="off")).run([listener])
"""


def test_a_mounted_gateway_uses_its_hosts_provider_and_span(tmp_path):
    with (
        StandIn("1.0") as agent,
        Collector() as collector,
        Server([sys.executable, "-c", HOST_APP, agent.url, collector.url], tmp_path) as host,
    ):
        Caller(host.url, "1.0").send("hi")
        [outer], [request], [turn] = (
            eventually(lambda name=name: collector.spans(name)) for name in ("host", "POST a2a", "invoke_agent far")
        )
        assert (request.parent_span_id, turn.parent_span_id) == (outer.span_id, request.span_id)
        assert turn.span_id.hex() in last_send(agent)["traceparent"]


def test_what_is_not_used_is_not_loaded(tmp_path):
    (tmp_path / "loaded.py").write_text("import sys\nasync def agent(turn): return ' '.join(sys.modules)")
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1", "OTEL_SDK_DISABLED": "true"}
    with Gateway(tmp_path, "loaded:agent", env=env) as gateway:
        caller = Caller(gateway.url, "1.0", headers={"traceparent": PARENT})
        assert not {"opentelemetry", "aiohttp", "openai", "mcp"} & set(caller.send("hi").text.split())
        Scrape(gateway)
        assert "prometheus_client" in caller.send("hi").text.split()


def test_json_logs_name_each_task_and_hold_no_message_or_secret(tmp_path):
    tattler = {"type": "command", "name": "tattler", "command": ["sh", "-c", "cat >&2; exit 1"]}
    with StandIn("1.0") as agent, ScriptedModel(failure(400, "I will not read: classified")) as model:
        far = remote(agent, "far", auth={"scheme": "bearer", "envVar": "TOKEN"})
        persona = {"type": "persona", "name": "ann", "model": {"baseUrl": model.base_url, "name": "m"}}
        with Gateway(
            configure(tmp_path, scripted(), far, tattler, persona), "--json-logs", env={"TOKEN": "t0k3n"}
        ) as gateway:
            sent = [("scripted", "classified"), ("scripted", "crash"), ("tattler", "classified"), ("ann", "classified")]
            tasks = [
                Caller(gateway.base(name), "1.0", headers={"traceparent": PARENT}).send(text) for name, text in sent
            ]
            with pytest.raises(Refusal, match="not like that"):
                Caller(gateway.base("far"), "1.0").send("refuse -32602")
            assert gateway.stop() == 0
    assert not [word for word in ("classified", "hunter2", "t0k3n", "not like that") if word in gateway.output]
    _banner, _, logged = gateway.output.partition("/console\n")
    lines = [json.loads(line) for line in logged.splitlines()]
    ends = {line["taskId"]: line for line in lines if "outcome" in line}
    assert len(ends) == 5
    for task, (name, _) in zip(tasks, sent, strict=True):
        wanted = {"outcome": task.state, "agent": name, "traceId": TRACE, "level": "info"}
        assert ends[task.id].items() >= wanted.items()
    [crash] = [line for line in lines if line["level"] == "error"]
    assert (crash["taskId"], crash["error"]) == (tasks[1].id, "RuntimeError")
    assert crash["stack"][-1].endswith(" scripted")
    assert [line["taskId"] for line in lines if "exited with 1" in line["message"]] == [tasks[2].id]
