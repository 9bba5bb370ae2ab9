"""Webhooks in every dialect: their delivery, and where they may point. Nothing here connects beyond loopback."""

import asyncio
from ipaddress import ip_address

import pytest
from aiohttp import web
from yarl import URL

from anya2a._http.addresses import AddressRules
from anya2a._http.outbound import Poster
from anya2a._model.errors import AgentError
from anya2a._model.task import State, Status, Task
from anya2a._model.webhook import Webhook
from tests.support.accounts import configured, rpc
from tests.support.caller import Caller, Outcome, fetch
from tests.support.configs import scripted
from tests.support.databases import sql
from tests.support.processes import eventually, free_port
from tests.support.shapes import Shapes
from tests.support.site import Site
from tests.support.standin import StandIn, counted


class Receiver(Site):
    def __init__(self, port=0, refuses=lambda count: False):
        self.taken, self._refuses = [], refuses
        super().__init__(port=port)

    async def handle(self, request):
        if self._refuses(len(self.seen)):
            return 500
        self.taken.append(request.json)
        return 204

    def events(self, dialect="1.0"):
        return [Shapes(dialect).read_event(body, dialect == "1.0") for body in list(self.taken)]

    def outcome(self, dialect="1.0", state="completed"):
        eventually(lambda: Outcome(self.events(dialect)).state == state, 60)
        return Outcome(self.events(dialect))


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with configured(tmp_path_factory.mktemp("webhooks"), [scripted()], webhookHosts=["127.0.0.1"]) as running:
        yield running
        assert "Traceback" not in running.output


def send_with(caller, text, url, wait=True):
    shapes, params = caller.shapes, caller.params([text], wait=wait)
    scheme = {"scheme": "Bearer"} if shapes.v10 else {"schemes": ["Bearer"]}
    hook = {"url": url, "token": "mark", "authentication": {**scheme, "credentials": "secret"}}
    key = (
        "taskPushNotificationConfig"
        if shapes.v10
        else "pushNotification" + ("" if shapes.rest or shapes.v01 else "Config")
    )
    (params if shapes.v01 else params.setdefault("configuration", {}))[key] = hook
    return Outcome([shapes.read_event(caller._call("send", params), False)])


@pytest.mark.parametrize("dialect", ["1.0", "1.0-rest", "0.3", "0.3-rest", "0.1"])
def test_a_send_registers_a_webhook_that_is_posted_in_its_version(gateway, dialect):
    with Receiver() as receiver:
        task = send_with(Caller(gateway.url, dialect), "count 5", receiver.url)
        told = receiver.outcome(dialect[:3])
        assert (told.id, told.text) == (task.id, counted(5))
        assert receiver.events(dialect[:3])[0]["state"] == "submitted"
        headers = receiver.seen[-1].headers
        assert (headers["Authorization"], headers["X-A2A-Notification-Token"]) == ("Bearer secret", "mark")


def test_configs_are_set_read_listed_and_deleted_in_each_dialect(gateway):
    task, url = Caller(gateway.url, "1.0").send("hello").id, f"http://127.0.0.1:{free_port()}/"
    config = {"id": "a", "url": url}

    def result(method, **params):
        return rpc(gateway.url, method, params).json["result"]

    new = {"taskId": task, **config}
    assert result("CreateTaskPushNotificationConfig", **new) == new
    assert result("GetTaskPushNotificationConfig", taskId=task, id="a") == new
    assert result("ListTaskPushNotificationConfigs", taskId=task) == {"configs": [new]}
    old = {"taskId": task, "pushNotificationConfig": config}
    assert result("tasks/pushNotificationConfig/set", **old) == old
    assert result("tasks/pushNotificationConfig/get", id=task, pushNotificationConfigId="a") == old
    assert result("tasks/pushNotificationConfig/list", id=task) == [old]
    assert result("tasks/pushNotification/get", id=task) == {"id": task, "pushNotificationConfig": {"url": url}}

    route = f"tasks/{task}/pushNotificationConfigs"
    assert fetch(f"{gateway.url}rest/{route}/a").json == new
    named = {"name": f"{route}/b", "pushNotificationConfig": {"id": "b", "url": url}}
    wrapped = {"parent": f"tasks/{task}", "configId": "b", "config": {"pushNotificationConfig": {"url": url}}}
    for body in (wrapped, named):
        assert fetch(f"{gateway.url}rest/v1/{route}", "POST", body).json == named
    assert len(fetch(f"{gateway.url}rest/v1/{route}").json["configs"]) == 2

    assert fetch(f"{gateway.url}rest/{route}/b", "DELETE").json == {}
    assert result("tasks/pushNotificationConfig/delete", id=task, pushNotificationConfigId="a") is None
    assert result("DeleteTaskPushNotificationConfig", taskId=task, id="a") == {}
    assert rpc(gateway.url, "GetTaskPushNotificationConfig", new).json["error"]["code"] == -32001


def test_a_webhook_that_is_set_late_is_told_how_the_task_stands(gateway):
    caller = Caller(gateway.url, "1.0")
    with Receiver() as receiver:
        task = caller.send("ask")
        rpc(gateway.url, "CreateTaskPushNotificationConfig", {"taskId": task.id, "url": receiver.url})
        assert receiver.outcome(state="input-required").say == "Which one?"
        caller.send("tea", task=task.id)
        assert receiver.outcome().text == "You chose tea."


def test_a_receiver_that_fails_now_and_then_gets_each_event_in_order(gateway):
    with Receiver(refuses=lambda count: count in (1, 4, 5, 20)) as receiver:
        send_with(Caller(gateway.url, "1.0"), "count 30", receiver.url)
        assert receiver.outcome().text == counted(30)


@pytest.mark.parametrize(
    ("hanging", "tasks", "share", "same_host"), [("hang?task={}", 48, 32, True), ("hang/{}", 80, 64, False)]
)
def test_a_receiver_that_hangs_holds_up_no_other(gateway, hanging, tasks, share, same_host):
    class Hanging(Receiver):
        released, waiting, dropped = asyncio.Event(), 0, 0

        async def handle(self, request):
            if request.path.startswith("/hang") and not self.released.is_set():
                self.waiting += 1
                try:
                    await self.released.wait()
                finally:
                    self.dropped += not self.released.is_set()
            return await super().handle(request)

    caller = Caller(gateway.url, "1.0")
    with Hanging() as slow, Receiver() as other:
        for number in range(tasks):
            send_with(caller, "hello", slow.url + hanging.format(number))
        eventually(lambda: slow.waiting >= share)
        healthy = slow if same_host else other
        task = send_with(caller, "count 3", healthy.url)
        assert healthy.outcome().id == task.id
        assert (slow.waiting, slow.dropped) == (share, 0)
        slow.loop.call_soon_threadsafe(slow.released.set)
        eventually(lambda: str(slow.taken).count("TASK_STATE_COMPLETED") == tasks + same_host)


def test_no_commit_leaves_a_webhook_waiting_for_a_task_that_is_over(tmp_path):
    """A crash after such a commit would keep the task from retention for ever."""
    with configured(tmp_path, [scripted()], webhookHosts=["127.0.0.1"]) as gateway, Receiver() as receiver:
        sql(gateway.db, "CREATE TABLE moves (delivered)")
        noting = "INSERT INTO moves VALUES (new.delivered)"
        sql(gateway.db, f"CREATE TRIGGER note AFTER UPDATE ON webhooks WHEN new.due BEGIN {noting}; END")
        send_with(Caller(gateway.url, "1.0"), "count 3", receiver.url)
        eventually(lambda: sql(gateway.db, "SELECT due FROM webhooks") == [(None,)])
        [(held, head)] = sql(gateway.db, "SELECT max(delivered), (SELECT max(last_event) FROM events) FROM moves")
    assert held < head


def test_a_receiver_that_is_down_across_a_crash_misses_nothing(tmp_path):
    port = free_port()
    with StandIn("0.1") as agent:  # It has no webhooks of its own.
        providers = [{"type": "a2a", "name": "old", "baseUrl": agent.url}]
        with configured(tmp_path, providers, webhookHosts=["127.0.0.0/8"], retention=0.1) as gateway:
            caller = Caller(gateway.url, "1.0")
            task = send_with(caller, "count 20", f"http://127.0.0.1:{port}/")
            eventually(lambda: "It will be tried again" in gateway.output)
            assert "secret" not in gateway.output
            gateway.kill()
            gateway.start()
            with Receiver(port) as receiver:
                told = receiver.outcome()
            assert (told.events[0]["is"], told.text) == ("task", counted(20))
            # Retention waited for the delivery.
            eventually(lambda: "error" in rpc(gateway.url, "GetTask", {"id": task.id}).json)


def test_a_redirect_is_not_followed(gateway):
    async def redirect(request):
        return web.Response(status=307, headers={"Location": elsewhere.url})

    with Receiver() as elsewhere, Site(redirect) as receiver:
        send_with(Caller(gateway.url, "1.0"), "hello", receiver.url)
        eventually(lambda: len(receiver.seen) > 1)
        assert not elsewhere.seen


@pytest.mark.parametrize(
    "hook", [{}, {"url": 5}, {"url": "http://127.0.0.1/", "token": "a\r\nb: c"}, {"url": "http://127.0.0.2/"}]
)
def test_a_bad_webhook_refuses_the_send_before_it_is_a_task(gateway, hook):
    params = Caller("", "1.0").params(["hi"], context="refused") | {
        "configuration": {"taskPushNotificationConfig": {"id": "a", **hook}}
    }
    assert rpc(gateway.url, "SendMessage", params).json["error"]["code"] == -32602
    assert Caller(gateway.url, "1.0").list(contextId="refused")["totalSize"] == 0


def test_a_task_has_at_most_ten(gateway):
    task = Caller(gateway.url, "1.0").send("hello").id
    hooks = [
        {"taskId": task, "id": str(number), "url": f"http://127.0.0.1:{free_port()}"} for number in [*range(11), 0]
    ]
    taken = ["result" in rpc(gateway.url, "CreateTaskPushNotificationConfig", hook).json for hook in hooks]
    assert taken == [True] * 10 + [False, True]


# These two only compare text. They open no socket.
@pytest.mark.parametrize(
    "url",
    [
        *(f"https://{host}/" for host in ("127.0.0.1", "[::1]", "localhost", "a.LOCALHOST.", "2130706433", "0x7f.1")),
        *(f"https://{host}/" for host in ("10.1.2.3", "169.254.0.9", "0.0.0.0", "[::ffff:10.1.2.3]", "[fe80::1]")),
        *("http://hooks.example/", "https://user:password@hooks.example/", "file:///a", "https://", "https://[", "a"),
    ],
)
def test_a_url_that_is_plainly_not_public_is_refused(url):
    assert AddressRules([]).check("https://hooks.example/path?query").host == "hooks.example"
    with pytest.raises(AgentError, match="push notification URL"):
        AddressRules([]).check(url)


@pytest.mark.parametrize(
    ("address", "allowed", "admitted"),
    [
        ("93.184.216.34", [], True),
        ("64:ff9b::5db8:d822", [], True),
        *((each, [], False) for each in ("192.168.0.1", "100.64.0.1", "224.0.0.1", "fd00::1", "fec0::1", "::a01:203")),
        *((each, [], False) for each in ("64:ff9b::a01:203", "2002:a01:203::", "::ffff:127.0.0.1")),
        ("10.1.2.3", ["10.0.0.0/8"], True),
        ("10.1.2.3", ["Hooks.Example"], True),
        ("10.1.2.3", ["other.example", "10.2.0.0/16"], False),
    ],
)
def test_what_a_name_resolves_to_is_judged(address, allowed, admitted):
    assert AddressRules(allowed).admits(URL("https://hooks.example/"), ip_address(address)) is admitted


@pytest.mark.parametrize(("allowed", "posts"), [("127.9.0.0/16", 0), ("127.0.0.1", 1), ("localhost", 1)])
async def test_the_address_is_checked_when_the_socket_is_made(allowed, posts):
    poster = Poster(AddressRules([allowed]))
    with Receiver() as receiver:
        why = await poster.post(Webhook(f"http://localhost:{receiver.port}/"), Task("t", "c", Status(State.WORKING)))
        await poster.aclose()
        assert (len(receiver.seen), why is None) == (posts, bool(posts))
