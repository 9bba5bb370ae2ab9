"""A call to a gateway that has the command's own log is one task."""

import json
import signal
import subprocess
from contextlib import contextmanager

import pytest

from anya2a._store.drivers.connector import PostgresUrl
from anya2a._wiring.log_digest import log_digest
from tests.support.caller import Caller, fetch
from tests.support.configs import configure, scripted
from tests.support.hubs import SCRIPTED
from tests.support.processes import ANYA2A, Gateway, Server, run_cli, scratch_env

HEADER = "Anya2a-Log"


@pytest.fixture
def gateway(tmp_path):
    """On the default log, and with an agent that is in no config."""
    with Server([*ANYA2A, "serve", SCRIPTED, "--port", "0"], tmp_path) as gateway:
        yield gateway


def result(home, *arguments):
    return json.loads(run_cli(home, *arguments, "--json").stdout)


def logged(home, *arguments):
    return [(each["taskId"], each["agent"]) for each in result(home, "tasks", "list", *arguments)]


@contextmanager
def running(home, *arguments):
    pipe = subprocess.PIPE
    with subprocess.Popen([*ANYA2A, *arguments], cwd=home, env=scratch_env(home), stdout=pipe, stderr=pipe) as process:
        try:
            assert process.stdout.read(6) == b"first "
            yield process
        finally:
            process.kill()


def test_a_send_is_one_task_with_the_gateways_id_on_either_database(tmp_path, either_db):
    db = ["--db", getattr(either_db, "url", either_db)]
    with Server([*ANYA2A, "serve", SCRIPTED, "--port", "0", *db], tmp_path) as gateway:
        task = result(tmp_path, "send", f"{gateway.url}api/a2a/scripted", "hi", *db)["taskId"]
        assert Caller(gateway.url, "1.0").get(task).text == "hi"
    assert logged(tmp_path, *db) == [(task, "scripted/default")]
    assert result(tmp_path, "tasks", "get", task, *db)["text"] == "hi"


def test_answers_contexts_keys_and_chat_add_no_other_task(gateway, tmp_path):
    asked, again = (result(tmp_path, "send", gateway.url, "ask", "--idempotency-key", "k") for _ in range(2))
    assert asked["taskId"] == again["taskId"]
    assert run_cli(tmp_path, "send", gateway.url, "red", "--task", asked["taskId"]).stdout == "You chose red.\n"
    later = ["--context", asked["contextId"]]
    assert "user: red" in run_cli(tmp_path, "send", gateway.url, "history", *later).stdout
    chat = run_cli(tmp_path, "chat", gateway.url, *later, stdin=b"ask\nblue\nhistory\n").stdout
    assert "user: red" in chat and "user: blue" in chat
    assert [agent for _, agent in logged(tmp_path)] == ["scripted/default"] * 4


def test_ctrl_c_cancels_the_task(gateway, tmp_path):
    with running(tmp_path, "send", gateway.url, "hold") as send:
        send.send_signal(signal.SIGINT)
        assert send.wait(30) == 130
        [(task, _)] = logged(tmp_path)
        assert f"Task {task} is canceled." in send.stderr.read().decode()


def test_the_task_outlives_the_command_and_can_be_watched(gateway, tmp_path):
    with running(tmp_path, "send", gateway.url, "hold go") as send:
        send.kill()
    [(task, _)] = logged(tmp_path)
    with running(tmp_path, "tasks", "watch", task) as watch:
        (tmp_path / "go").touch()
        assert (watch.stdout.read(), watch.wait(30)) == (b"second\n", 0)


@pytest.mark.parametrize("message", ["ask", "wait-for-answer"])
def test_a_task_that_waits_can_be_canceled(gateway, tmp_path, message):
    task = result(tmp_path, "send", gateway.url, message)["taskId"]
    assert run_cli(tmp_path, "tasks", "cancel", task).stdout == f"Task {task} is canceled.\n"
    assert Caller(gateway.url, "1.0").get(task).state == "canceled"


def test_a_gateway_with_another_log_or_that_is_down_is_relayed(gateway, tmp_path):
    sent = [result(tmp_path, "send", gateway.url, "hi", "--db", "other.db")["taskId"] for _ in range(2)]
    assert [task for task, _ in logged(tmp_path, "--db", "other.db", "--agent", gateway.url)] == sent[::-1]
    gateway.stop()
    assert run_cli(tmp_path, "send", gateway.url, "hi").returncode == 4
    assert len(logged(tmp_path, "--agent", gateway.url)) == 1


def test_a_conversation_that_was_relayed_goes_on(tmp_path):
    """Behind a proxy that names another machine as the caller, the gateway says nothing of its log."""
    with Gateway(configure(tmp_path, scripted(), trustedProxies=["127.0.0.1"])) as gateway:
        send = ["send", gateway.url, "--db", gateway.db]
        asked = result(tmp_path, *send, "ask", "-H", "X-Forwarded-For: 192.0.2.1")
        assert len(logged(tmp_path, "--db", gateway.db)) == 2
        assert result(tmp_path, *send, "red", "--task", asked["taskId"])["text"] == "You chose red."
        assert "user: red" in result(tmp_path, *send, "history", "--context", asked["contextId"])["text"]


def test_neither_a_gateway_with_auth_nor_one_that_relays_a_card_passes_for_the_logs(gateway, tmp_path):
    ours = fetch(gateway.url).headers[HEADER]
    with Gateway(tmp_path, gateway.url) as relay:
        assert fetch(relay.url).headers[HEADER] not in (None, ours)
    with Gateway(configure(tmp_path, scripted(public=True), auth={"apiKeys": True})) as guarded:
        assert ((card := fetch(guarded.url)).status, card.headers[HEADER]) == (200, None)


def test_the_digest_follows_the_database_and_not_its_spelling_or_password(tmp_path):
    (tmp_path / "a.db").touch()
    (tmp_path / "link.db").symlink_to("a.db")
    assert log_digest(tmp_path / "a.db") == log_digest(tmp_path / "link.db") != log_digest(tmp_path / "none.db")
    urls = ["u:one@db/a", "u:two@db/a?password=x", "u:one@db/b", "u:one@db/a?port=6000"]
    first, *others = (log_digest(PostgresUrl(f"postgresql://{url}")) for url in urls)
    assert [each == first for each in others] == [True, False, False]
