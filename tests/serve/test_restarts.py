"""`serve --reload`."""

import json
import os
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from anya2a._serve.watch import Watch
from tests.support.caller import Caller, Outcome, open_url
from tests.support.configs import configure
from tests.support.processes import ANYA2A, Gateway, alive, children, eventually, free_port, run_cli, scratch_env

APP = """
import asyncio, os, pathlib
from words.word import WORD

async def agent(turn):
    if turn.text == "die":
        os._exit(7)
    if turn.text == "hold":
        await turn.write("held ")
        while not pathlib.Path("go").exists():
            await asyncio.sleep(0.01)
    return os.environ.get("WORD", WORD)
"""
PROVIDER = {"type": "python", "name": "app", "target": "app:agent"}


def save(home, word):
    (home / "words/word.py").write_text(f"WORD = {word!r}\n")


@pytest.fixture
def project(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    (tmp_path / "words").mkdir()
    save(tmp_path, "one")
    return configure(tmp_path, PROVIDER, drain=60)


@pytest.fixture
def gateway(project):
    with Gateway(project, "--reload") as gateway:
        yield gateway
        assert "Traceback" not in gateway.output


def ask(gateway, agent="app"):
    return Caller(gateway.base(agent), "1.0").send("hi").text


def until_said(gateway, text, times=1):
    eventually(lambda: gateway.output.count(text) >= times, what=f"{text!r} in the output")


def test_a_save_brings_new_code_and_no_caller_is_refused(gateway, project):
    done = threading.Event()

    def keep_asking():
        return {ask(gateway) for _ in iter(done.is_set, True)}

    with ThreadPoolExecutor() as pool:
        callers = [pool.submit(keep_asking) for _ in range(3)]
        try:
            for word in ("two", "six"):
                save(project, word)
                eventually(lambda word=word: ask(gateway) == word)
        finally:
            done.set()
    assert all(each.result() <= {"one", "two", "six"} for each in callers)
    assert "Restarting, after a change to words/word.py." in gateway.output
    assert gateway.output.count("listening on") == 1


def test_a_save_of_the_same_size_in_the_same_second_is_not_served_from_the_cache(gateway, project):
    file = project / "words/word.py"
    second = file.stat().st_mtime_ns // 10**9 * 10**9
    (new := project / "new.txt").write_text("WORD = 'two'\n")
    os.utime(new, ns=(second + 1, second + 1))
    new.replace(file)
    until_said(gateway, "restarted")
    assert ask(gateway) == "two"


def test_a_running_turn_drains_while_new_callers_wait(gateway, project):
    idle, response = open_url(f"{gateway.url}healthz")
    response.read()
    held = Caller(gateway.url, "1.0").stream("hold")
    begun = next(held)
    save(project, "two")
    with closing(idle), ThreadPoolExecutor() as pool:
        assert idle.sock.recv(1) == b""  # So nothing can be sent into the gateway that drains.
        waiting = pool.submit(ask, gateway)
        (project / "go").touch()
        assert (Outcome([begun, *held]).text, waiting.result()) == ("held one", "two")


@pytest.mark.parametrize(
    ("name", "broken", "said"),
    [
        ("words/word.py", "WORD = = 1", "SyntaxError: invalid syntax (word.py, line 1)"),
        ("words/word.py", "raise SystemExit(3)", "exited with status 3"),
        ("agents.json", "{", "agents.json is not valid JSON"),
    ],
)
def test_a_slip_is_one_line_and_the_next_save_mends_it(gateway, project, name, broken, said):
    good, before = (project / name).read_text(), len(gateway.output)
    (new := project / "new.txt").write_text(broken)
    new.replace(project / name)
    until_said(gateway, "Waiting for a change.")
    [error] = [line for line in gateway.output[before:].splitlines() if not line.startswith("info: ")]
    assert said in error
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(ask, gateway)
        (project / name).write_text(good)
        assert waiting.result() == "one"


def test_code_that_is_broken_at_the_start_and_named_by_a_path_elsewhere_can_be_mended(tmp_path):
    for name in ("here", "there"):
        (tmp_path / name).mkdir()
    (app := tmp_path / "there/app.py").write_text("def agent(turn:")
    command = [*ANYA2A, "serve", "--reload", f"{app}:agent", "--port", str(port := free_port())]
    with subprocess.Popen(command, cwd=tmp_path / "here", env=scratch_env(tmp_path), stderr=subprocess.PIPE) as serve:
        try:
            assert b"SyntaxError" in serve.stderr.readline()
            app.write_text("def agent(turn): return 'mended'")
            assert Caller(f"http://127.0.0.1:{port}/", "1.0").send("hi").text == "mended"
        finally:
            serve.terminate()


def test_the_config_its_env_and_sighup_restart_it(gateway, project):
    (project / ".env").write_text("WORD=set")
    eventually(lambda: ask(gateway) == "set")
    (project / ".env").unlink()
    eventually(lambda: ask(gateway) == "one")
    (project / "agents.json").write_text(json.dumps({"providers": [PROVIDER | {"name": "renamed"}]}))
    until_said(gateway, gateway.base("renamed"))
    assert ask(gateway, "renamed") == "one"
    before = children(gateway.process.pid)
    gateway.process.send_signal(signal.SIGHUP)
    eventually(lambda: children(gateway.process.pid) - before)
    assert ask(gateway, "renamed") == "one"


def test_a_gateway_that_crashes_is_started_again(gateway):
    with pytest.raises(ConnectionError):
        Caller(gateway.url, "1.0").send("die")
    assert ask(gateway) == "one"
    assert "exited with status 7" in gateway.output


def test_other_files_cause_no_restart(gateway, project):
    folders = (".venv/lib", ".git", "env/lib", "words/__pycache__", "node_modules/a")
    for folder in folders:
        (project / folder).mkdir(parents=True, exist_ok=True)
    for name in ("env/pyvenv.cfg", "notes.txt", ".#app.py", *(f"{folder}/a.py" for folder in folders)):
        (project / name).write_text("1")
    assert ask(gateway) == "one"  # Which writes the log.
    (project / "zz.py").touch()  # The first change by name is the one that is reported.
    until_said(gateway, "restarted")
    assert [line for line in gateway.output.splitlines() if "Restarting" in line] == [
        "info: Restarting, after a change to zz.py."
    ]


def test_a_change_that_is_made_while_the_watch_moves_is_kept(tmp_path):
    (config := tmp_path / "agents.json").write_text("1")
    (tmp_path / "app.py").touch()
    watch = Watch({config}, set())
    config.write_text("22")
    watch.cover({config}, {tmp_path})
    assert eventually(watch.changes) == [str(config)]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("restarting", [False, True])
def test_no_process_is_left_behind(gateway, project, number, restarting):
    [worker] = children(gateway.process.pid)
    if restarting:
        (project / "app.py").write_text("import pathlib, time; pathlib.Path('importing').touch(); time.sleep(600)")
        eventually((project / "importing").exists)
        [worker] = children(gateway.process.pid)
    gateway.process.send_signal(number)
    assert gateway.process.wait(20) == (-number if number == signal.SIGKILL else 0)
    eventually(lambda: not alive(worker), 10)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", int(gateway.command[-1])))


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["app:agent", "--workers", "2"], "cannot go with --workers"),
        (["nonsense"], "Cannot tell what 'nonsense' is"),
        (["--config", "missing.json"], "Cannot read the config"),
        (["app:agent", "--host", "0.0.0.0"], "--insecure"),
    ],
)
def test_bad_usage_ends_the_command(project, arguments, said):
    done = run_cli(project, "serve", "--reload", "--port", "0", *arguments)
    assert done.returncode == 2 and said in done.stderr
