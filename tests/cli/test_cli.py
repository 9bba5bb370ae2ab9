"""The `anya2a` command, in pipes and on a terminal."""

import io
import json
import os
import pty
import select
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest
from rich.console import Console

from anya2a._cli.output.terminal import _rendered
from tests.support.caller import Caller
from tests.support.configs import configure
from tests.support.hubs import ECHO, SCRIPTED
from tests.support.processes import ANYA2A, Gateway, Server, eventually, free_port, run_cli, scratch_env
from tests.support.standin import StandIn


@pytest.fixture(scope="module")
def agent():
    with StandIn("1.0") as agent:
        yield agent


@pytest.fixture
def cli(tmp_path, agent):
    providers = [
        {"type": "python", "name": "scripted", "target": SCRIPTED},
        {"type": "a2a", "name": "remote", "baseUrl": agent.url},
        {"type": "a2a", "name": "unset", "baseUrl": "${NOT_SET}"},
    ]
    (tmp_path / "agents.json").write_text(json.dumps({"providers": providers}))
    return lambda *arguments, **options: run_cli(tmp_path, *arguments, **options)


@contextmanager
def running(home, *arguments):
    pipe = subprocess.PIPE
    with subprocess.Popen([*ANYA2A, *arguments], cwd=home, env=scratch_env(home), stdout=pipe, stderr=pipe) as process:
        try:
            yield process
        finally:
            process.kill()


def states(cli):
    return [task["state"] for task in json.loads(cli("tasks", "list", "--json").stdout)]


def test_the_answer_goes_to_stdout_and_progress_to_stderr(cli):
    done = cli("send", "scripted", "progress half \x1b[2Jway")
    assert (done.returncode, done.stdout) == (0, "done\n")
    assert sorted(done.stderr.splitlines()) == ["[working] half \ufffd[2Jway", "printed"]
    assert cli("send", "scripted", "-", stdin="**é**\r\n".encode("utf-8-sig")).stdout == "**é**\r\n"


def test_a_question_is_answered_by_a_later_command(cli, agent):
    asked = cli("send", agent.url, "ask", "--json")
    reply = json.loads(asked.stdout)
    assert (asked.returncode, reply["state"], reply["question"]) == (3, "input-required", "Which one?")
    done = json.loads(cli("send", agent.url, "red", "--task", reply["taskId"], "--json").stdout)
    assert done == {
        "state": "completed",
        "text": "You chose red.",
        "taskId": reply["taskId"],
        "contextId": reply["contextId"],
        "artifacts": [
            {"artifactId": "a0", "parts": [{"text": "Let me see. "}]},
            {"artifactId": "a1", "parts": [{"text": "You chose red."}]},
        ],
    }


def test_the_agents_own_task_id_works_too(cli, agent):
    with Gateway(os.getcwd(), SCRIPTED) as gateway:
        theirs = Caller(gateway.url, "1.0").send("ask").id
        assert cli("send", gateway.url, "red", "--task", theirs, "--dialect", "0.3-rest").stdout == "You chose red.\n"


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["send", "scripted", "fail"], 1, "quota spent"),
        (["send", "remote", "refuse -32602"], 1, "not like that"),
        (["tasks", "get", "nothing"], 1, "The log has no task 'nothing'"),
        (["send", "scripted"], 2, "Missing argument"),
        (["send", "nobody", "hi"], 2, "scripted, remote, unset"),
        (["send", "unset", "hi"], 2, "NOT_SET is not set"),
        (["send", "scripted", " "], 2, "empty"),
        (["send", "remote", "hi", "--file", "missing"], 2, "Cannot read missing"),
        (["send", "remote", "hi", "--header", "nonsense"], 2, "Name: value"),
        (["send", "remote", "hi", "--dialect", "9"], 2, "1.0-rest"),
        (["send", "remote", "\udcff"], 2, "UTF-8"),
        (["send", "http://agent.invalid", "hi"], 2, "--allow-http"),
        (["send", "remote", "hi", "--config", "missing.json"], 2, "missing.json"),
        (["tasks", "list", "--db", "agents.json"], 2, "not a database"),
        (["tasks", "list", "--state", "odd"], 2, "input-required"),
        (["serve", "nomodule:agent"], 2, "Cannot import nomodule"),
        (["serve", "json:nothing"], 2, "no function named nothing"),
        (["serve", "nonsense"], 2, "module:function"),
        (["serve", ECHO, ECHO], 2, "same name"),
        (["card", "agents.json"], 2, "not an A2A agent card"),
        (["send", "scripted", "ask"], 3, "Answer with --task"),
        (["send", "remote", "hold", "--deadline", "1"], 4, "deadline"),
    ],
    ids=lambda value: ascii(value)[:50],
)
def test_exit_statuses(cli, arguments, status, said):
    done = cli(*arguments)
    assert (done.returncode, said in done.stderr) == (status, True), done.stderr


def test_an_unreachable_agent(cli):
    done = cli("send", f"http://127.0.0.1:{free_port()}", "hi", "--json")
    assert (done.returncode, json.loads(done.stdout)["state"], done.stderr.count("\n")) == (4, "failed", 1)


def test_a_port_in_use(cli, agent):
    done = cli("serve", ECHO, "--port", agent.port)
    assert (done.returncode, "--port" in done.stderr) == (2, True)


def test_headers_and_files_are_sent_and_no_header_is_stored(cli, agent, tmp_path):
    (tmp_path / "a.txt").write_text("hi")
    done = cli("send", agent.url, "look", "--file", "a.txt", "--header", "X-Key: hunter2", "--db", "log.db")
    assert (done.stdout, done.stderr) == ("look\n", "File: a.txt (2 bytes; --save DIR keeps it)\n")
    assert agent.seen[-1].headers["X-Key"] == "hunter2"
    assert b"hunter2" not in (tmp_path / "log.db").read_bytes()


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("../../up.txt", "up.txt"),
        ("/tmp/abs", "abs"),
        ("..\\w.txt", "w.txt"),
        ("..", "file.txt"),
        (".bashrc", "bashrc"),
        ("taken", "taken-2"),
        ("link", "link-2"),
    ],
)
def test_files_are_saved_only_inside_the_folder_and_over_nothing(cli, tmp_path, name, saved):
    folder = tmp_path / "a" / "out"
    folder.mkdir(parents=True)
    (folder / "taken").write_text("mine")
    (folder / "link").symlink_to(tmp_path / "outside")
    assert cli("send", "scripted", f"file {name}", "--save", folder).returncode == 0
    assert {path.name for path in folder.iterdir()} == {"taken", "link", saved}
    assert ((folder / saved).read_text(), (folder / "taken").read_text()) == ("content", "mine")
    assert not (tmp_path / "outside").exists()


def test_ctrl_c_cancels_the_task_at_the_agent(cli, agent, tmp_path):
    with running(tmp_path, "send", "remote", "hold") as process:
        assert process.stdout.read(6) == b"first "
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    assert states(cli) == [list(agent.tasks.values())[-1].status["state"]] == ["canceled"]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP])
def test_a_send_that_was_stopped_is_picked_up_by_watch(cli, tmp_path, stop):
    with StandIn("0.3") as agent:
        with running(tmp_path, "send", agent.url, "hold") as process:
            assert process.stdout.read(6) == b"first "
            process.send_signal(stop)
            process.wait(30)
        task = cli("tasks", "list").stdout.splitlines()[1].split()
        assert task[2] == "interrupted"
        agent.release()
        done = cli("tasks", "watch", task[0])
    assert (done.returncode, done.stdout) == (0, "first second\n")
    assert json.loads(cli("tasks", "get", task[0], "--json").stdout)["text"] == "first second"


def test_tasks_cancel_reaches_a_gateways_running_task(cli, tmp_path):
    with Gateway(tmp_path) as gateway:
        caller = Caller(gateway.base("scripted"), "1.0")
        task = caller.send("hold", wait=False).id
        assert cli("tasks", "cancel", task, env={"ANYA2A_DB": str(gateway.db)}).stdout == f"Task {task} is canceled.\n"
        assert caller.get(task).state == "canceled"
        assert "NOT_SET is not set" in gateway.output


def test_chat_keeps_the_conversation_and_answers_questions(cli):
    done = cli("chat", "scripted", stdin=b"ask\r\n\r\nred\nhistory\n")
    assert done.stdout.splitlines() == [
        "Which one?",
        "You chose red.",
        "user: ask | agent: Which one? | user: red | agent: You chose red.",
    ]


def test_card_and_agents(cli, agent, tmp_path):
    (tmp_path / "old.json").write_text('{"name": "Old", "url": "https://a.test", "protocolVersion": "0.3.0"}')
    converted = json.loads(cli("card", "old.json", "--json").stdout)
    assert converted["supportedInterfaces"] == [
        {"url": "https://a.test", "protocolBinding": "JSONRPC", "protocolVersion": "0.3"}
    ]
    assert f"JSONRPC 1.0 {agent.url}a2a" in cli("card", agent.url).stdout
    rows = [line.split()[:3] for line in cli("agents").stdout.splitlines()[1:]]
    assert rows == [["scripted", "python", "ok"], ["remote", "a2a", "ok"], ["unset", "a2a", "error"]]


def test_a_terminal_gets_markdown_and_a_spinner_but_no_agents_escapes(cli, tmp_path):
    ours, theirs = pty.openpty()
    env = scratch_env(tmp_path, TERM="xterm", COLUMNS="80", LINES="24")
    process = subprocess.Popen(
        [*ANYA2A, "chat", "scripted"], cwd=tmp_path, env=env, stdin=theirs, stdout=theirs, stderr=theirs
    )
    os.close(theirs)
    screen = bytearray()

    def shows(text):
        with suppress(OSError):
            while select.select([ours], [], [], 0)[0] and (data := os.read(ours, 65536)):
                screen.extend(data)
        return text in screen

    try:
        eventually(lambda: shows(b"> "))
        os.write(ours, b"**bold** <b>kept</b> &#27;]0;title&#7;\n")
        eventually(lambda: shows(b"\x1b[1mbold\x1b[0m <b>kept</b>"))
        os.write(ours, b"hold\n")
        eventually(lambda: shows(b"first") and b"working" in screen.rpartition(b"first")[2])
        process.send_signal(signal.SIGINT)
        eventually(lambda: shows(b"is canceled") and b"> " in screen.rpartition(b"is canceled")[2])
        os.write(ours, b"\x04")
        assert eventually(lambda: shows(b"Continue with --context")) and process.wait(30) == 0
    finally:
        process.kill()
        process.wait()
        os.close(ours)
    assert b"\x1b]0;" not in screen


def test_a_terminal_does_not_draw_over_the_cause_of_a_failure(tmp_path):
    script = "echo one; echo two; sleep 0.5; echo broken >&2; exit 3"
    configure(tmp_path, {"type": "command", "name": "c", "command": ["sh", "-c", script]})
    ours, theirs = pty.openpty()
    env = scratch_env(tmp_path, TERM="xterm", COLUMNS="80", LINES="24")
    screen = b""
    with subprocess.Popen([*ANYA2A, "send", "c", "hi"], cwd=tmp_path, env=env, stdout=theirs, stderr=theirs):
        os.close(theirs)
        with suppress(OSError):
            while data := os.read(ours, 65536):
                screen += data
    os.close(ours)
    # The frame is erased first, and drawn again below the line.
    assert b"\x1b[2Kwarning: sh exited with 3. Its stderr ended: 'broken" in screen


@pytest.mark.parametrize("command", ["keys list", "keys revoke x", "personas list", "tasks list", "tasks get x"])
def test_a_named_database_is_not_made_by_a_command_that_adds_nothing(cli, tmp_path, command):
    done = cli(*command.split(), "--db", "typo.db")
    assert (done.returncode, done.stderr) == (2, "anya2a: There is no database typo.db.\n")
    assert not (tmp_path / "typo.db").exists()


def test_only_the_default_database_counts_as_empty_when_it_is_missing(cli):
    assert cli("tasks", "list", env={"ANYA2A_DB": "typo.db"}).returncode == 2
    assert cli("keys", "list", "--json").stdout == "[]\n"


def test_the_demos_analyst_counts_one_word(tmp_path):
    configure(tmp_path, {"type": "python", "name": "a", "target": "anya2a._cli.demo.agents:analyst"})
    assert "I read **1 word**." in run_cli(tmp_path, "send", "a", "hello").stdout


def test_a_narrow_table_loses_no_text():
    console = Console(width=20, file=io.StringIO())
    console.print(_rendered("| a | b |\n|---|---|\n| 0123456789012345678901234 | x |"))
    assert "".join(filter(str.isdigit, console.file.getvalue())) == "0123456789012345678901234"


def test_the_demo_stays_up_until_it_is_stopped(tmp_path):
    with Server([*ANYA2A, "demo", "--port", "0"], tmp_path) as demo:
        eventually(lambda: "Ctrl-C" in demo.output)
        assert "are deleted when the demo stops" in demo.output
        assert Caller(f"{demo.url}api/a2a/count/", "0.1").send("a b").text.strip() == "2 words"
        assert demo.stop() == 0


def test_help_loads_no_server_or_http_code(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "anya2a", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True, env=scratch_env(tmp_path))
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"aiohttp", "starlette", "uvicorn", "http", "ssl", "asyncio", "sqlite3", "yarl", "rich"}
    assert "msgspec" not in loaded
