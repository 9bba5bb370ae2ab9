"""Coding agents, on a scripted ACP agent. tests/interop/test_coding_clis.py has the real CLIs."""

import asyncio
import json
import os
import pty
import socket
import subprocess
import sys

import psutil
import pytest

import anya2a
from anya2a import AgentError, UsageError
from anya2a._backends.coding.clis import recognise
from anya2a._model.approval import ToolUse, approves
from anya2a._model.content import Message, as_parts
from tests.support.coding import put, running_in
from tests.support.hubs import until
from tests.support.processes import ANYA2A, ROOT, Gateway, eventually, run_cli, scratch_env
from tests.support.quick import announce_process

SCRIPT = [sys.executable, str(ROOT / "tests/agents/acp_agent.py")]


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    yield tmp_path / "work"
    eventually(lambda: not running_in(tmp_path / "work"), what="the end of every child")


def configure(work, **options):
    provider = {"type": "acp", "name": "c", "command": SCRIPT, "cwd": str(work), **options}
    put(work.parent / "agents.json", {"providers": [provider]})


def coder(work, **options):
    announce_process()
    configure(work, **options)
    return anya2a.connect("c", db=work.parent / "log.db")


def posing_as(name, folder):
    put(folder / name, f"#!/bin/sh\nexec {' '.join(SCRIPT)}\n")
    (folder / name).chmod(0o755)
    return [str(folder / name)]


async def test_an_agent_that_resumes_and_does_not_load_keeps_its_conversation(work):
    for text, answer in (("one", "one"), ("recall", "one;")):
        async with coder(work, env={"RESUMES": "1"}) as agent:
            assert (await agent.ask(text, context="a")).text == answer


async def test_what_is_said_out_of_turn_is_no_part_of_the_next_answer(work):
    async with coder(work) as agent:
        assert (await agent.ask("late gate", context="a")).text == "On time."
        (work / "gate").touch()
        await asyncio.to_thread(eventually, (work / "gate.said").exists)
        assert (await agent.ask("two", context="a")).text == "two"


LATE_WORDS = """
import json, sys
for request in map(json.loads, sys.stdin):
    said = [{"id": request["id"], "result": {"protocolVersion": 1, "sessionId": "s", "stopReason": "end_turn"}}]
    if request["method"] == "session/prompt":
        words = [{"sessionUpdate": "agent_message_chunk", "content": {"text": text}} for text in ("It is ", "42.")]
        first, last = ({"method": "session/update", "params": {"update": each}} for each in words)
        said = [first, *said, last]
    print("\\n".join(map(json.dumps, said)), flush=True)
"""


async def test_words_that_follow_the_end_of_a_turn_at_once_are_part_of_its_answer(work):
    async with coder(work, command=[sys.executable, "-c", LATE_WORDS]) as agent:
        assert [(await agent.ask("Well?", context="a")).text for _ in range(2)] == ["It is 42."] * 2


async def test_a_context_is_one_conversation_in_any_process(work):
    async with coder(work) as agent:
        first = await agent.ask("one", context="a")
        assert (first.text, first.usage) == ("one", {"input_tokens": 3, "output_tokens": 4})
        assert (await agent.ask("pid", context="a")).text == (await agent.ask("pid", context="a")).text
        async with coder(work) as other:
            assert (await other.ask("recall", context="a")).text == "one;pid;pid;"
        before = running_in(work)
        assert psutil.Process(int((await agent.ask("pid", context="a")).text)) not in before
        assert (await agent.ask("recall")).text == ""


async def test_a_conversation_does_not_start_afresh_on_another_host(work, monkeypatch):
    async with coder(work) as agent:
        await agent.ask("one", context="a")
    monkeypatch.setattr(socket, "gethostname", lambda: "elsewhere")
    async with coder(work) as agent:
        reply = await agent.ask("recall", context="a")
    assert reply.state == "failed"
    assert "another host" in reply.reason


async def test_an_approval_says_what_would_run_and_only_yes_runs_it(work):
    configure(work)
    with Gateway(work.parent) as gateway:
        async with anya2a.connect(gateway.url) as agent:
            asked = await agent.ask("touch a b c")
            assert asked.state == "input-required"
            assert '{"command":"touch a"}' in asked.question
            task = await (await agent.tasks()).get(asked.task_id)
            approval = {"tool": "execute", "title": "touch a", "input": {"command": "touch a"}}
            assert task.status.message.parts[1].data == {"approval": approval}
            stream = agent.stream({"approve": True}, task=asked.task_id)
            assert "touch a (completed)" in [event.note async for event in stream]
            await agent.ask("Yes.", task=asked.task_id)
            last = await agent.ask("yes, but only if it is safe", task=asked.task_id)
    assert (last.state, last.text) == ("completed", "[Permission was denied, so this was not done: touch c]")
    assert sorted(os.listdir(work)) == ["a", "b"]


@pytest.mark.parametrize(
    ("answer", "approved"),
    [
        ([" YES! "], True),
        (["y"], True),
        ([{"approve": True}, "yes"], True),
        ([{"approve": True}, "no"], False),
        ([{"approve": False}, "yes"], False),
        ([{"approve": "true"}], False),
        ([{"approve": 1}], False),
        (["yes?"], False),
        (["yes", "no"], False),
        ([""], False),
        ([b"yes"], False),
    ],
)
def test_anything_unclear_denies(answer, approved):
    assert approves(Message(as_parts(answer))) is approved


def test_a_question_admits_what_it_leaves_out():
    text, data = ToolUse("1", "Bash", "x", "\n" + "a" * 4096).question("It")
    assert '\n    "\\naaa' in text.text
    assert "Another 108 characters are not shown." in text.text
    assert len(data.data["approval"]["input"]) == 4097


async def test_silence_denies_that_request_and_the_rest_of_the_turn(work):
    async with coder(work, approvalTimeout=0.2) as agent:
        task = (await agent.ask("touch a b")).task_id

        async def ended():
            return (await agent.get(task)).state == "completed"

        await until(ended)
        questions = [each for each in (await (await agent.tasks()).get(task)).history if "asks to use" in each.text]
    assert (len(questions), os.listdir(work)) == (1, [])


@pytest.mark.parametrize(("permissions", "made"), [("allow", ["a"]), ("read-only", [])])
async def test_the_other_modes_ask_nothing(work, permissions, made):
    async with coder(work, command=posing_as("opencode", work.parent), permissions=permissions) as agent:
        assert (await agent.ask("touch a")).state == "completed"
    assert os.listdir(work) == made


async def test_read_only_is_refused_for_a_cli_that_cannot_be_held_to_it(work):
    with pytest.raises(UsageError, match='cannot be "read-only"'):
        await coder(work, permissions="read-only").ask("hi")


@pytest.mark.parametrize(
    ("command", "title"),
    [
        ("/opt/bin/gemini --acp", "Gemini CLI"),
        ("npx -y @google/gemini-cli@0.72.0 --acp", "Gemini CLI"),
        ("node bundle/gemini.js --acp", "Gemini CLI"),
        ("bunx opencode-ai acp", "OpenCode"),
        ("codex-acp.cmd", "Codex"),
        ("goose acp --model gemini", "goose"),
    ],
)
def test_a_cli_is_known_by_its_command(command, title):
    assert recognise(command.split()).title == title


async def test_text_stays_text_and_secrets_stay_here(work, monkeypatch):
    monkeypatch.setenv("ELASTIC_API_KEY", "secret")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "another CLI's")
    monkeypatch.setenv("GEMINI_API_KEY", "its own")
    async with coder(work, command=posing_as("gemini", work.parent), env={"GIVEN": "1"}) as agent:
        env = json.loads((await agent.ask("env")).text)
        assert (await agent.ask(" /clear")).text == "The message is:\n /clear"
        assert (await agent.ask(" ")).state == "rejected"
        with pytest.raises(AgentError, match="not files"):
            await agent.ask(anya2a.FilePart(url="file:///etc/hostname"))
    assert (env["GIVEN"], env["GEMINI_API_KEY"], env["HOME"]) == ("1", "its own", str(work.parent))
    assert not {"ELASTIC_API_KEY", "ANTHROPIC_API_KEY"} & env.keys()


async def test_codex_keeps_the_settings_that_it_is_given_beside_ours(work):
    codex = posing_as("codex-acp", work.parent)
    async with coder(work, command=codex, env={"CODEX_CONFIG": '{"model": "m"}'}) as agent:
        config = json.loads(json.loads((await agent.ask("env")).text)["CODEX_CONFIG"])
    assert (config["model"], config["default_permissions"]) == ("m", "anya2a")
    with pytest.raises(UsageError, match="CODEX_CONFIG is not a JSON object"):
        await coder(work, command=codex, env={"CODEX_CONFIG": "[]"}).ask("env")


def test_a_loop_stops_at_the_depth_limit(work):
    configure(work)
    with Gateway(work.parent) as gateway:
        answer = run_cli(work.parent, "send", gateway.url, f"relay {gateway.url}").stdout
    # Each round passes through two: the command's relay, and the coding agent.
    assert answer.startswith("++++anya2a: Refused: this request has passed through 8 agents")


async def holding(agent, context):
    stream = agent.stream(f"hold ../{context}", context=context)
    async for event in stream:
        if event.text:
            return event.task_id
    raise AssertionError(stream.reply)


async def test_turns_queue_and_processes_are_bounded(work):
    async with coder(work, concurrency=2, idle=3600) as agent:
        await holding(agent, "a")
        behind = agent.stream("recall", context="a")
        behind_id = (await anext(behind)).task_id
        await holding(agent, "b")
        queued = agent.stream("hi", context="c")
        queued_id = (await anext(queued)).task_id
        assert [(await agent.get(each)).state for each in (behind_id, queued_id)] == ["submitted"] * 2
        (work.parent / "a").touch()
        assert "".join([event.text async for event in behind]) == "hold ../a;"
        assert "".join([event.text async for event in queued]) == "hi"
        assert len([each for each in running_in(work) if SCRIPT[1] in each.cmdline()]) == 2
        (work.parent / "b").touch()


async def test_a_turn_at_a_question_counts_against_concurrency(work):
    async with coder(work, concurrency=1) as agent:
        asked = await agent.ask("touch a", context="a")
        queued = agent.stream("recall", context="b")
        queued_id = (await anext(queued)).task_id
        await asyncio.sleep(0.5)  # Time in which it would have begun.
        assert (await agent.get(queued_id)).state == "submitted"
        await agent.ask("yes", task=asked.task_id)
        assert [event.text async for event in queued if event.text] == []
        assert queued.reply.state == "completed"


async def test_a_program_that_cannot_start_leaves_the_reason_in_the_log(work, caplog):
    put(program := work.parent / "broken", "#!/no/such/interpreter\n")
    program.chmod(0o755)
    async with coder(work, command=[str(program)]) as agent:
        assert "details went to the stderr" in (await agent.ask("hi")).reason
    assert "No such file or directory" in caplog.text


async def test_a_conversation_has_one_turn_at_a_time_across_processes(work):
    async with coder(work) as agent, coder(work) as other:
        await holding(agent, "a")
        lines = [each.stream(text, context="a") for each, text in ((other, "x"), (agent, "y"), (other, "recall"))]
        dropped, *_ = [(await anext(line)).task_id for line in lines]
        await other.cancel(dropped)
        assert (await other.ask("free", context="b")).text == "free"
        (work.parent / "a").touch()
        said = ["".join([event.text async for event in line]) for line in lines]
    assert said == ["", "y", "hold ../a;y;"]


async def test_an_idle_process_ends_and_its_conversation_goes_on(work):
    async with coder(work, idle=0.1) as agent:
        await agent.ask("one", context="a")
        await asyncio.to_thread(eventually, lambda: not running_in(work))
        assert (await agent.ask("recall", context="a")).text == "one;"


async def test_a_cancel_or_a_death_at_a_question_ends_the_task(work):
    async with coder(work) as agent:
        assert (await agent.cancel((await agent.ask("touch a")).task_id)).state == "canceled"
        assert not running_in(work)
        task = (await agent.ask("touch a")).task_id
        next(each for each in running_in(work) if SCRIPT[1] in each.cmdline()).kill()

        async def reason():
            return (await agent.get(task)).reason

        assert "stopped while it waited" in await until(reason)
    assert os.listdir(work) == []


async def test_failures_say_what_to_do(work, caplog):
    async with coder(work) as agent:
        reply = await agent.ask("crash")
    assert (reply.state, "private" in reply.reason, "private detail" in caplog.text) == ("failed", False, True)
    async with coder(work, command=posing_as("gemini", work.parent), env={"LOGGED_OUT": "1"}) as agent:
        assert "not logged in. Run `gemini` and log in" in (await agent.ask("hi")).reason


@pytest.mark.parametrize("name", ["claude", "gemini", "opencode", "codex"])
def test_a_missing_cli_says_how_to_get_it(work, name):
    done = run_cli(work, "serve", name, env={"PATH": str(work)})
    assert (done.returncode, "npm install -g" in done.stderr) == (2, True)


DAEMON = """
import os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if os.fork() == 0:
    os.setsid()
    if os.fork():
        os._exit(0)
    print("up", flush=True)
time.sleep(600)
"""


@pytest.mark.parametrize("kind", [{}, {"type": "command", "command": [sys.executable, "-c", DAEMON]}], ids=str)
async def test_nothing_outlives_a_killed_gateway_and_nothing_is_run_again(work, kind):
    configure(work, **kind)
    with Gateway(work.parent) as gateway:
        async with anya2a.connect(gateway.url) as agent:
            task = await holding(agent, "a")
        assert running_in(work)
        gateway.kill()
        eventually(lambda: not running_in(work))
        if not kind:
            gateway.start()
            async with anya2a.connect(gateway.url) as agent:
                assert "interrupted" in [event.note async for event in agent.watch(task)][-2]
                assert (await agent.ask("recall", context="a")).text == "hold ../a;"


def test_the_gateway_sees_a_program_end(work):
    with Gateway(work, "cmd:cat") as gateway:
        assert run_cli(work.parent, "send", gateway.url, "hello").stdout == "hello\n"


def test_send_denies_without_a_terminal(work):
    configure(work)
    done = run_cli(work.parent, "send", "c", "touch a", "--json", stdin=b"yes\n")
    assert (done.returncode, json.loads(done.stdout)["state"], os.listdir(work)) == (0, "completed", [])
    assert "touch a" in done.stderr
    assert "no terminal" in done.stderr


def test_send_asks_on_a_terminal(work):
    configure(work)
    keyboard, terminal = pty.openpty()
    pipes = {"stdin": terminal, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*ANYA2A, "send", "c", "touch a b"], env=scratch_env(work.parent), **pipes) as send:
        for typed in (b"y\n", b"\n"):
            seen = b""
            while not seen.endswith(b"[y/N] "):
                seen += send.stderr.read1() or pytest.fail(str(seen))
            os.write(keyboard, typed)
        assert send.stdout.read().startswith(b"Touched.\n[Permission was denied")
    for descriptor in (keyboard, terminal):
        os.close(descriptor)
    assert (send.returncode, os.listdir(work)) == (0, ["a"])
