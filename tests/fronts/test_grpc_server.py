"""The gateway's gRPC port, called with the official generated stubs and the official client."""

import json
import socket
import sys
import threading
import urllib.request
import uuid

import grpc
import pytest
import trustme
from a2a.types import a2a_pb2, a2a_pb2_grpc
from google.protobuf.json_format import MessageToDict, ParseDict
from google.protobuf.message_factory import GetMessageClass
from google.rpc import error_details_pb2, status_pb2  # noqa: F401 (it defines the types of the details)

import anya2a
from anya2a._fronts.a2a.grpc import GrpcFront
from anya2a._wire.cards.signatures import signed_part
from anya2a._wiring.keys import read_keys
from tests.interop.callers import Caller, File, Seen
from tests.support.peers import ClientError
from tests.support.processes import ROOT, Gateway, eventually, free_port, run_cli
from tests.support.site import Site
from tests.support.standin import StandIn

Code = grpc.StatusCode
METHODS = a2a_pb2.DESCRIPTOR.services_by_name["A2AService"].methods_by_name
SAMPLES = f"{ROOT}/tests/agents/samples.py"


def configure(home, **server):
    providers = [
        {"type": "python", "name": "open", "target": f"{SAMPLES}:scripted", "public": True},
        {"type": "python", "name": "echo", "target": f"{SAMPLES}:echo"},
        {"type": "python", "name": "anns", "target": f"{SAMPLES}:scripted", "owner": "ann"},
        {"type": "command", "name": "cat", "command": ["cat"], "shared": True},
    ]
    server = {"default": "open", "grpcPort": 0, "webhookHosts": ["127.0.0.1"], **server}
    (home / "agents.json").write_text(json.dumps({"providers": providers, "server": server}))


def grpc_interface(base):
    with urllib.request.urlopen(f"{base}.well-known/agent-card.json") as reply:
        return [each for each in json.load(reply)["supportedInterfaces"] if each["protocolBinding"] == "GRPC"]


class Port(Gateway):
    def __init__(self, home, *arguments, **server):
        configure(home, **server)
        super().__init__(home, *arguments)
        self.address = grpc_interface(self.url)[0]["url"]
        self.channel = grpc.insecure_channel(self.address)
        self.stub = a2a_pb2_grpc.A2AServiceStub(self.channel)

    def key(self, owner):
        return run_cli(self.cwd, "keys", "create", owner, "--db", self.db).stdout.strip()

    def open(self, method, params, token=None, metadata=()):
        request = ParseDict(params, GetMessageClass(METHODS[method].input_type)(), ignore_unknown_fields=True)
        metadata = [*metadata, *([("authorization", f"Bearer {token}")] if token else [])]
        return getattr(self.stub, method)(request, metadata=metadata, timeout=60)

    def call(self, method, params, token=None, metadata=()):
        reply = self.open(method, params, token, metadata)
        return [MessageToDict(each) for each in reply] if METHODS[method].server_streaming else MessageToDict(reply)

    def failure(self, *arguments, **more):
        """The code, the message and the details."""
        with pytest.raises(grpc.RpcError) as caught:
            self.call(*arguments, **more)
        trailer = dict(caught.value.trailing_metadata()).get("grpc-status-details-bin", b"")
        details = [MessageToDict(each) for each in status_pb2.Status.FromString(trailer).details]
        return caught.value.code(), caught.value.details(), details

    def __exit__(self, *exc):
        self.channel.close()
        super().__exit__(*exc)
        assert "Traceback" not in self.output, self.output


def saying(text, **ids):
    return {"message": {"messageId": uuid.uuid4().hex, "role": "ROLE_USER", "parts": [{"text": text}], **ids}}


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    limits = {"body": 2_000_000, "nesting": 20, "clientTimeout": 2, "streams": 2}
    with Port(tmp_path_factory.mktemp("open"), limits=limits) as port:
        yield port


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    home = tmp_path_factory.mktemp("locked")
    trustme.CA().private_key_pem.write_to_path(home / "key.pem")
    with Port(home, auth={"apiKeys": True}, signing={"key": "key.pem"}) as port:
        port.ann, port.bob = port.key("ann"), port.key("bob")
        yield port


@pytest.fixture(scope="module")
def receiver():
    async def receive(request):
        return 204

    with Site(receive) as site:
        yield site


def test_the_official_client_finds_the_port_and_each_agent_by_its_card(port, tmp_path):
    with Caller("py-1.0-grpc", tmp_path) as client:
        parts = ("héllo ✓", File(b"\x00\xff", "a.bin", "application/octet-stream"), {"days": [1, 2.5]})
        assert client.send(port.base("echo"), *parts).parts == parts
        assert Seen().read(client.stream(port.url, "count 3")).text == "0 1 2 "
        asked = client.send(port.url, "ask", context="talk")
        assert (asked.state, asked.note) == ("input-required", "Which one?")
        assert client.send(port.url, "blue", task=asked.id).text == "You chose blue."
        assert [(task.id, task.state) for task in client.list(port.url, "talk")] == [(asked.id, "completed")]

        held = port.call("SendMessage", saying("hold") | {"configuration": {"returnImmediately": True}})["task"]["id"]
        events = client.subscribe(port.url, held)
        seen = Seen().read(events, until="first ")
        port.call("CancelTask", {"id": held})
        assert (seen.read(events).state, client.get(port.url, held).text) == ("canceled", "first ")

        for call, url, error in (
            (client.get, port.base("echo"), "TaskNotFoundError"),
            (client.cancel, port.url, "TaskNotCancelableError"),
            (lambda *where: list(client.subscribe(*where)), port.url, "UnsupportedOperationError"),
        ):
            with pytest.raises(ClientError) as caught:
                call(url, asked.id)
            assert caught.value.reported == error


def test_only_cards_of_1_0_name_the_port_and_no_tenant_means_the_default(port):
    [interface] = grpc_interface(port.base("echo") + "1.0/")
    assert (interface["url"], interface["protocolVersion"]) == (port.address, "1.0")
    assert port.call("GetExtendedAgentCard", {"tenant": interface["tenant"]})["supportedInterfaces"][-1] == interface
    assert port.call("GetExtendedAgentCard", {})["name"] == "scripted"
    with urllib.request.urlopen(f"{port.url}0.3/.well-known/agent-card.json") as reply:
        assert b"GRPC" not in reply.read()


def test_a_command_agent_can_start_its_program(port):
    task = port.call("SendMessage", saying("meow") | {"tenant": "cat"})["task"]
    assert task["artifacts"][0]["parts"][0]["text"].strip() == "meow"
    assert "fork" not in port.output


def test_webhooks_are_managed_and_delivered(port, receiver):
    task = port.call("SendMessage", saying("ask"))["task"]["id"]
    which = {"taskId": task, "id": "one"}
    config = which | {"url": receiver.url, "authentication": {"scheme": "Bearer", "credentials": "open-sesame"}}
    assert port.call("CreateTaskPushNotificationConfig", config) == config
    assert port.call("GetTaskPushNotificationConfig", which) == config
    assert port.call("ListTaskPushNotificationConfigs", which) == {"configs": [config]}
    port.call("SendMessage", saying("red", taskId=task))
    eventually(lambda: any(b"TASK_STATE_COMPLETED" in request.body for request in receiver.seen))
    assert receiver.seen[-1].headers["Authorization"] == "Bearer open-sesame"
    assert port.call("DeleteTaskPushNotificationConfig", which) == {}
    assert port.call("ListTaskPushNotificationConfigs", which) == {}
    unnamed = port.call("CreateTaskPushNotificationConfig", config | {"id": ""})
    assert port.call("GetTaskPushNotificationConfig", which | {"id": "default"}) == unnamed
    assert port.failure("GetTaskPushNotificationConfig", which)[0] == Code.NOT_FOUND
    elsewhere = config | {"url": receiver.url.replace("127.0.0.1", "127.0.0.2")}
    assert port.failure("CreateTaskPushNotificationConfig", elsewhere)[0] == Code.INVALID_ARGUMENT
    with_send = saying("hi") | {"configuration": {"taskPushNotificationConfig": elsewhere}}
    assert port.failure("SendMessage", with_send)[0] == Code.INVALID_ARGUMENT


@pytest.mark.parametrize("method", METHODS)
def test_a_stranger_gets_nothing_from_any_method(locked, receiver, method):
    def about(task):
        """Fields for a request of any method."""
        return {"id": task, "taskId": task, "url": receiver.url + "other", **saying("mine", taskId=task)}

    tasks = {
        tenant: locked.call("SendMessage", saying("ask") | {"tenant": tenant}, locked.ann)["task"]["id"]
        for tenant in ("open", "anns")
    }
    hook = locked.call("CreateTaskPushNotificationConfig", about(tasks["open"]), locked.ann)
    refusals = [
        locked.failure(method, about(task) | {"tenant": tenant}, token)
        for tenant, task in (*tasks.items(), ("absent", "absent"))
        for token in (None, "wrong", locked.ann[:-4] + "AAAA")
    ]
    assert refusals == [(Code.UNAUTHENTICATED, refusals[0][1], [])] * 9

    hidden = locked.failure(method, about(tasks["anns"]) | {"tenant": "anns"}, locked.bob)
    assert hidden == locked.failure(method, about("absent") | {"tenant": "absent"}, locked.bob)
    assert hidden[0] == Code.NOT_FOUND
    if method == "ListTasks":
        assert "tasks" not in locked.call(method, {}, locked.bob) and locked.call(method, {}, locked.ann)["tasks"]
    elif method != "GetExtendedAgentCard":
        theirs, absent = (locked.failure(method, about(task), locked.bob) for task in (tasks["open"], "absent"))
        assert str(theirs).replace(tasks["open"], "absent") == str(absent)
        assert (theirs[0], theirs[2][0]["reason"]) == (Code.NOT_FOUND, "TASK_NOT_FOUND")
    mine = about(tasks["open"])
    assert locked.call("GetTask", mine, locked.ann)["status"]["state"] == "TASK_STATE_INPUT_REQUIRED"
    assert locked.call("ListTaskPushNotificationConfigs", mine, locked.ann) == {"configs": [hook]}


def nested(levels):
    return {"a": nested(levels - 1)} if levels else 1


def test_bad_requests_get_their_codes(port):
    def reason(*arguments, **more):
        code, _, details = port.failure(*arguments, **more)
        return code, details[0]["reason"]

    assert reason("SendMessage", {}) == reason("GetTask", {}) == (Code.INVALID_ARGUMENT, "INVALID_PARAMS")
    assert reason("GetTask", {"id": "é" * 512}) == (Code.NOT_FOUND, "TASK_NOT_FOUND")
    assert reason("GetTask", {"id": "é" * 513}) == (Code.INVALID_ARGUMENT, "INVALID_PARAMS")
    assert reason("SendMessage", saying("hi", metadata=nested(25))) == (Code.INVALID_ARGUMENT, "INVALID_REQUEST")
    assert reason("ListTasks", {}, metadata=[("a2a-version", "9.0")]) == (Code.UNIMPLEMENTED, "VERSION_NOT_SUPPORTED")
    assert port.failure("SendMessage", saying("x" * 2_000_000))[0] == Code.RESOURCE_EXHAUSTED
    not_a_number = a2a_pb2.SendMessageRequest(metadata={"n": float("nan")}).SerializeToString()
    for body in (b"\xff\xff\xff", not_a_number):
        with pytest.raises(grpc.RpcError) as caught:
            port.channel.unary_unary("/lf.a2a.v1.A2AService/SendMessage")(body)
        assert caught.value.code() == Code.INVALID_ARGUMENT


async def test_a_task_that_protobuf_cannot_hold_is_an_error_that_says_so(port):
    async with anya2a.connect(port.base("echo")) as agent:
        reply = await agent.ask({"n": 10**400})
    code, message, _ = port.failure("GetTask", {"id": reply.task_id, "tenant": "echo"})
    assert code == Code.INTERNAL and "over HTTP" in message


def test_a_caller_that_sends_nothing_is_refused_or_cut_off(port, locked):
    for gateway, code in ((locked, Code.UNAUTHENTICATED), (port, Code.DEADLINE_EXCEEDED)):
        done = threading.Event()
        with pytest.raises(grpc.RpcError) as caught:
            gateway.channel.stream_unary("/lf.a2a.v1.A2AService/SendMessage")(iter(done.wait, True))
        done.set()
        assert caught.value.code() == code


def test_streams_are_counted_until_their_callers_leave_or_stop_reading(port):
    def has_room():
        try:
            return port.call("SendStreamingMessage", saying("hi"))
        except grpc.RpcError as error:
            assert error.code() == Code.RESOURCE_EXHAUSTED
            return False

    streams = [port.open("SendStreamingMessage", saying("hold")) for _ in range(2)]
    tasks = [next(stream).task.id for stream in streams]
    code, _, [retry] = port.failure("SubscribeToTask", {"id": tasks[0]})
    assert (code, retry["retryDelay"]) == (Code.RESOURCE_EXHAUSTED, "1s")
    streams[0].cancel()
    eventually(has_room)
    assert port.call("GetTask", {"id": tasks[0]})["status"]["state"] == "TASK_STATE_WORKING"
    with grpc.insecure_channel(port.address, [("grpc.http2.bdp_probe", 0)]) as channel:
        stalled = a2a_pb2_grpc.A2AServiceStub(channel).SendStreamingMessage(
            ParseDict(saying("big 40"), a2a_pb2.SendMessageRequest())
        )
        next(stalled)
        eventually(has_room)
    streams[1].cancel()


def test_the_rate_is_shared_with_http(tmp_path):
    with Port(tmp_path, limits={"requestsPerSecond": 0.001}) as port:  # Reading the card has spent the one request.
        code, message, [retry] = port.failure("ListTasks", {})
        assert code == Code.RESOURCE_EXHAUSTED and "requests a second" in message and retry["retryDelay"]


def test_the_port_is_bound_where_http_is_and_is_not_shared_by_accident(port, tmp_path):
    number = int(port.address.rpartition(":")[2])
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2" if sys.platform == "linux" else "::1", number))
    configure(tmp_path, grpcPort=number)
    done = run_cli(tmp_path, "serve", "--port", "0")
    assert done.returncode == 2 and "Set another server.grpcPort" in done.stderr


async def test_a_call_over_the_other_address_family_is_refused(tmp_path):
    gateway = anya2a.create_app({"echo": f"{SAMPLES}:echo"}, db=tmp_path / "log.db")
    front = GrpcFront(site=gateway.site, url="", family="ipv6", timeout=30, max_depth=100)
    server = grpc.aio.server(handlers=[front.handler()])
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    await server.start()
    async with gateway, grpc.aio.insecure_channel(address) as channel:
        with pytest.raises(grpc.RpcError) as caught:
            await a2a_pb2_grpc.A2AServiceStub(channel).ListTasks(a2a_pb2.ListTasksRequest())
    await server.stop(0)
    assert caught.value.code() == Code.PERMISSION_DENIED


def test_calls_are_counted_by_their_status(tmp_path):
    with Port(tmp_path) as port:
        port.call("SendMessage", saying("hi"))
        port.failure("GetTask", {"id": "none"})
        stream = port.open("SendStreamingMessage", saying("hold"))
        next(stream)
        stream.cancel()

        def counted():
            with urllib.request.urlopen(f"{port.url}metrics") as reply:
                text = reply.read().decode()
            return all(f'{{front="grpc",status="{name}"}} 1.0' in text for name in ("OK", "NOT_FOUND", "CANCELLED"))

        eventually(counted, 10)


def test_workers_share_the_port_with_each_other_only(tmp_path):
    with Port(tmp_path, "--workers", "2", grpcPort=free_port()) as port:
        task = port.call("SendMessage", saying("hi"))["task"]
        for _ in range(8):
            with grpc.insecure_channel(port.address, [("grpc.use_local_subchannel_pool", 1)]) as channel:
                got = a2a_pb2_grpc.A2AServiceStub(channel).GetTask(a2a_pb2.GetTaskRequest(id=task["id"]))
            assert MessageToDict(got)["artifacts"] == task["artifacts"]
        done = run_cli(tmp_path, "serve", "--port", "0", "--workers", "2")
        assert done.returncode == 2 and "Set another server.grpcPort" in done.stderr
        assert port.stop() == 0


def test_a_trace_reaches_the_agent(tmp_path):
    parent = f"00-{'1' * 32}-{'2' * 16}-01"
    with StandIn("1.0") as agent, Port(tmp_path, agent.url) as port:
        port.call("SendMessage", saying("hi"), metadata=[("traceparent", parent)])
        assert [request.headers["traceparent"] for request in agent.calls("SendStreamingMessage")] == [parent]


def test_a_stop_ends_open_streams_and_exits_cleanly(tmp_path):
    with Port(tmp_path) as port:
        stream = port.open("SubscribeToTask", {"id": port.call("SendMessage", saying("ask"))["task"]["id"]})
        next(stream)
        assert port.stop() == 0
        assert stream.code() in (Code.OK, Code.UNAVAILABLE)


async def test_our_client_signs_in_and_a_signature_survives_protobuf(locked):
    settings = {"dialect": "1.0-grpc", "endpoint": f"http://{locked.address}"}
    async with anya2a.connect(locked.base("anns"), auth=anya2a.auth.bearer(locked.ann), **settings) as agent:
        assert [event.text async for event in agent.stream("count 2") if event.kind == "text"] == ["0 ", "1 "]
        with pytest.raises(anya2a.TaskNotFound):
            await agent.get("absent")
    async with anya2a.connect(locked.url, **settings) as agent:
        with pytest.raises(anya2a.Refused, match="needs credentials"):
            await agent.ask("hi")
    card = locked.call("GetExtendedAgentCard", {}, locked.ann)
    assert signed_part(card, read_keys(locked.cwd / "key.pem"))["name"] == "scripted"


def test_without_the_extra_the_error_names_it(port, tmp_path):
    (tmp_path / "grpc.py").write_text("raise ImportError")
    configure(tmp_path)
    env = {"PYTHONPATH": str(tmp_path)}
    for command in (["serve", "--port", "0"], ["send", port.url, "hi", "--dialect", "1.0-grpc"]):
        done = run_cli(tmp_path, *command, env=env)
        assert done.returncode == 2 and "anya2a[grpc]" in done.stderr
    assert run_cli(tmp_path, "send", port.url, "hi", env=env).stdout == "hi\n"
