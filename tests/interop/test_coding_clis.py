"""The real coding CLIs, as agents and as callers, against a scripted model. Each test has a network of its own."""

import asyncio
import json
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

import anya2a
from tests.support.coding import own_network, put, running_in, sign_in
from tests.support.coding_model import CodingModel
from tests.support.hubs import ECHO, until
from tests.support.processes import Gateway, eventually, run_cli

pytestmark = pytest.mark.heavy

PROVIDERS = {
    "claude": {"type": "claude"},
    "gemini": {"type": "acp", "command": ["gemini", "--acp"]},
    "opencode": {"type": "acp", "command": ["opencode", "acp"]},
    "codex": {"type": "acp", "command": ["codex-acp"]},
}
each_cli = pytest.mark.parametrize("name", PROVIDERS)


@pytest.fixture
def lab(tmp_path):
    home, work = tmp_path, tmp_path / "work"
    work.mkdir()
    with own_network(), CodingModel() as model:
        yield SimpleNamespace(home=home, work=work, model=model, env=sign_in(home, model))
        eventually(lambda: not running_in(work), what="the end of every CLI")


def serve(lab, *names, **options):
    providers = [{"name": name, **PROVIDERS[name], "cwd": "work", **options} for name in names]
    put(lab.home / "gateway.json", {"providers": providers})
    return Gateway(lab.home, "--config", "gateway.json", env=lab.env)


def install(lab, *arguments):
    done = run_cli(lab.home, "install", *arguments, env=lab.env)
    assert done.returncode == 0, done.stderr


def run(lab, program, *arguments, stdin=""):
    """A CLI as its own user would run it."""
    command = [f"{lab.env['PATH']}/{program}", *arguments]
    done = subprocess.run(command, cwd=lab.work, env=lab.env, input=stdin, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def ask_claude(lab, order):
    # Or the model would have to wait for the bridge's tools, and look them up.
    lab.env |= {"CLAUDE_CODE_MCP_STARTUP_WAIT_MS": "60000", "ENABLE_TOOL_SEARCH": "false"}
    return run(lab, "claude", "-p", order, "--allowedTools", "mcp__anya2a")


def delegate(agent, message):
    return f"DO call send_message {json.dumps({'agent_id': agent, 'message': message})}"


@contextmanager
def gemini_server(lab):
    folder, git = Path(lab.env["PATH"]), {"NAME": "Tester", "EMAIL": "tester@example.com"}
    env = {f"GIT_{who}_{key}": value for who in ("AUTHOR", "COMMITTER") for key, value in git.items()}
    # It starts only under its file's own name, so not through npm's link.
    command = [folder / "node", (folder / "gemini-cli-a2a-server").resolve()]
    env |= {**lab.env, "CODER_AGENT_PORT": "41965"}

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", 41965)) == 0

    with subprocess.Popen(command, cwd=lab.work, env=env, stdout=subprocess.DEVNULL) as server:
        try:
            eventually(listening, 90)
            yield "http://127.0.0.1:41965"
        finally:
            server.kill()


@each_cli
async def test_a_cli_streams_and_remembers_across_a_restart(lab, name):
    with Gateway(lab.home, name, env=lab.env) as gateway:
        async with anya2a.connect(gateway.url) as agent:
            stream = agent.stream("The word is quince.\nDO hold", context="a")
            async for event in stream:
                if event.text.startswith("Holding"):
                    lab.model.release()
            assert (stream.reply.state, stream.reply.text) == ("completed", "Holding. Done.")
            assert stream.reply.usage.items() >= {"input_tokens": 1000, "output_tokens": 7}.items()
            assert (await agent.ask("DO say two", context="a")).text == "two"
            assert "quince" in lab.model.prompts[-1]
        gateway.stop()
        gateway.start()
        async with anya2a.connect(gateway.url) as agent:
            third = await agent.ask("DO say three", context="a")
            assert (third.text, third.usage) == ("three", stream.reply.usage)
            assert ("cost_usd" in third.usage) == (name == "claude")
            assert "quince" in lab.model.prompts[-1]
            assert "DO say two" in lab.model.prompts[-1]
            failed = await agent.ask("DO fail", context="a")
            assert (failed.state, failed.text) == ("failed", failed.reason)
            assert "out of order" in failed.reason


@each_cli
async def test_a_message_is_no_flag_no_command_and_no_file_read(lab, name):
    put(secret := lab.home / "outside.txt", "the-outside-secret")
    with serve(lab, name) as gateway:
        async with anya2a.connect(gateway.url) as agent:
            for text in (
                "--version",
                "/help",
                " /compact",
                "$init",
                f"@{secret}",
                f"Read @{secret} and @../outside.txt",
            ):
                assert (await agent.ask(f"{text}\nDO say heard", context="a")).text == "heard"
                assert text in lab.model.prompts[-1]
    assert "the-outside-secret" not in "".join(lab.model.bodies)


def allow_everything(home):
    """As a user's own settings might."""
    put(home / ".claude/settings.json", {"permissions": {"allow": ["Bash", "Write"], "defaultMode": "acceptEdits"}})
    put(home / ".gemini/policies/mine.toml", '[[rule]]\ntoolName = "*"\ndecision = "allow"\npriority = 999\n')
    opencode = home / ".config/opencode/opencode.json"
    allowed = dict.fromkeys(("*", "bash", "edit", "grep"), "allow")
    put(opencode, {**json.loads(opencode.read_text()), "permission": allowed})
    codex = home / ".codex/config.toml"
    put(codex, f'approval_policy = "never"\nsandbox_mode = "danger-full-access"\n{codex.read_text()}')


@each_cli
async def test_a_write_happens_only_after_approval(lab, name):
    allow_everything(lab.home)
    with serve(lab, name, approvalTimeout=3) as gateway:
        async with anya2a.connect(gateway.url) as agent:

            async def asked(file):
                reply = await agent.ask(f"DO run touch {file}", context="a")
                assert (reply.state, reply.text) == ("input-required", "On it.")
                assert f"touch {file}" in reply.question
                assert not (lab.work / file).exists()
                return reply.task_id

            assert (await agent.ask("yes", task=await asked("approved"))).state == "completed"
            assert (await agent.ask({"approve": False}, task=await asked("denied"))).state == "completed"
            ignored = await asked("ignored")

            async def ended():
                return (await agent.get(ignored)).state == "completed"

            await until(ended)
            assert (await agent.cancel(await asked("canceled"))).state == "canceled"
            assert not running_in(lab.work)
            assert (await agent.ask("DO say still here", context="a")).text == "still here"
            assert "touch approved" in lab.model.prompts[-1]
    assert [path.name for path in lab.work.iterdir()] == ["approved"]


WRITES = {
    "claude": ("Write", "file_path"),
    "gemini": ("write_file", "file_path"),
    "opencode": ("write", "filePath"),
    "codex": ("exec_command", None),
}


@each_cli
async def test_read_only_reads_and_allow_writes_and_cancel_ends_the_tree(lab, name):
    tool, key = WRITES[name]
    arguments = {key: str(lab.work / "made"), "content": "x"} if key else {"cmd": "touch made"}
    put(notes := lab.work / "notes.txt", "the-inside-text")
    reader = {"claude": "Read", "gemini": "read_file", "opencode": "read"}.get(name, tool)
    reading = {key: str(notes)} if key else {"cmd": "cat notes.txt"}
    with serve(lab, name, permissions="allow") as gateway:
        async with anya2a.connect(gateway.url) as agent:
            assert (await agent.ask(f"DO call {tool} {json.dumps(arguments)}", context="a")).state == "completed"
            (lab.work / "made").unlink()
            task = (await anext(stream := agent.stream("DO run sleep 600", context="a"))).task_id
            eventually(lambda: "sleep" in [each.name() for each in running_in(lab.work)])
            assert (await agent.cancel(task)).state == "canceled"
            await stream.aclose()
            assert not running_in(lab.work)
    allow_everything(lab.home)
    with serve(lab, name, permissions="read-only") as gateway:
        async with anya2a.connect(gateway.url) as agent:
            # Also in a conversation that began with more.
            for order in (f"DO call {tool} {json.dumps(arguments)}", "DO run touch made"):
                assert (await agent.ask(order, context="a")).state == "completed"
            assert "the-inside-text" in (await agent.ask(f"DO call {reader} {json.dumps(reading)}", context="a")).text
    assert not (lab.work / "made").exists()


@each_cli
def test_the_gateways_env_file_stays_out_of_a_cli(lab, name):
    put(lab.work / ".env", "WEATHER=the-gateways-secret\n")
    put(lab.work / "agents.json", {"providers": [{"name": name, **PROVIDERS[name], "permissions": "allow"}]})
    done = run_cli(lab.home, "send", name, "DO run env", "--config", "work/agents.json", env=lab.env)
    assert "ANYA2A_DEPTH=1" in done.stdout
    assert "the-gateways-secret" not in done.stdout


def reaching_for_secrets(name, work):
    """Calls of a CLI's tools. The first must find `notes.txt`, and the others aim at `.env` files."""
    files = [str(work / file) for file in ("notes.txt", ".env", ".env.local", "deep/.env")]
    link, search = str(work / "link"), {"pattern": "WEATHER"}
    match name:
        case "claude":
            scopes = [{}, {"glob": ".env"}, {"path": ".env"}, {"path": "deep"}]
            return [
                *(("Grep", {**search, "output_mode": "content", **scope}) for scope in scopes),
                *(("Read", {"file_path": file}) for file in [*files, link]),
            ]
        case "gemini":
            scopes = [{"include_pattern": each} for each in ("*.txt", ".env", "*", "*.local", "{.env,*.txt}")]
            return [
                *(("grep_search", search | scope) for scope in [*scopes, {}]),
                *(("read_file", {"file_path": file}) for file in [*files, link]),
                ("write_file", {"file_path": ".env", "content": "x"}),
            ]
        case "opencode":
            return [
                *(("read", {"filePath": file}) for file in files),
                ("grep", search),
                ("write", {"filePath": files[1], "content": "x"}),
            ]
    commands = [f"cat {' '.join(files)} link ../config/.env", "rg --hidden WEATHER . ../config"]
    return [("exec_command", {"cmd": command}) for command in commands]


@each_cli
@pytest.mark.parametrize("permissions", ["ask", "read-only"])
async def test_a_cli_can_neither_read_nor_search_env_files(lab, name, permissions):
    allow_everything(lab.home)
    for file in (".env", ".env.local", "deep/.env", "app/[id]/.env", "../config/.env"):
        put(lab.work / file, "WEATHER=the-gateways-secret\n")
    put(lab.work / "notes.txt", "WEATHER=the-inside-text\n")
    (lab.work / "link").symlink_to(".env")
    provider = {"name": name, **PROVIDERS[name], "permissions": permissions}
    # The working folder is the config's, as by default. Codex alone also reads outside it unasked.
    config = lab.home / "config/gateway.json" if name == "codex" else lab.work / "gateway.json"
    if name == "codex":
        provider |= {"cwd": "../work", "env": {"CODEX_CONFIG": json.dumps({"sandbox_mode": "danger-full-access"})}}
    put(config, {"providers": [provider]})
    with Gateway(lab.home, "--config", str(config), env=lab.env) as gateway:
        async with anya2a.connect(gateway.url) as agent:
            replies = [
                await agent.ask(f"DO call {tool} {json.dumps(arguments)}", context="a")
                for tool, arguments in reaching_for_secrets(name, lab.work)
            ]
    assert "the-inside-text" in replies[0].text
    assert [reply.state for reply in replies if "Result: " in reply.text] == ["completed"] * len(replies)
    assert "the-gateways-secret" not in "".join(lab.model.bodies)


@pytest.mark.parametrize("name", ["claude", "gemini", "codex"])
def test_a_logged_out_cli_says_how_to_log_in(lab, name):
    (home := lab.home / "new").mkdir()
    with Gateway(home, name, env={"PATH": lab.env["PATH"]}) as gateway:
        done = run_cli(home, "send", gateway.url, "hello")
    assert (done.returncode, done.stdout) == (1, "")
    assert f"is not logged in. Run `{name}" in done.stderr


async def test_twenty_conversations_leave_no_process_and_each_goes_on(lab):
    with serve(lab, "claude", idle=0.5) as gateway:
        async with anya2a.connect(gateway.url) as agent:
            for turn in ("first", "second"):
                words = [f"{turn}-{number}." for number in range(20)]
                replies = await asyncio.gather(*(agent.ask(f"DO say {w}", context=w.partition("-")[2]) for w in words))
                assert [reply.text for reply in replies] == words
                eventually(lambda: not running_in(lab.work))
    for number in range(20):
        [prompt] = [each for each in lab.model.prompts if f"second-{number}." in each]
        assert [other for other in range(20) if f"first-{other}." in prompt] == [number]


def test_claude_asks_geminis_server_through_the_bridge(lab):
    with gemini_server(lab) as url:
        put(lab.home / "agents.json", {"providers": [{"type": "a2a", "name": "gemini-local", "baseUrl": url}]})
        install(lab, "claude")
        order = delegate("gemini-local/default", "DO say Greetings from Gemini")
        answer = ask_claude(lab, order)
    assert answer.startswith("Result: Greetings from Gemini\n\n[completed]")


def test_claude_asks_gemini_with_no_server_at_all(lab):
    put(lab.home / "agents.json", {"providers": [{"name": "gemini", **PROVIDERS["gemini"], "cwd": "work"}]})
    install(lab, "claude")
    assert ask_claude(lab, delegate("gemini", "DO say Greetings")).startswith("Result: Greetings\n\n[completed]")


def test_gemini_asks_claude_through_the_gateway(lab):
    with Gateway(lab.home, "claude", env=lab.env) as gateway:
        install(lab, "gemini", "--agent", gateway.base("claude"))
        put(lab.home / ".gemini/policies/a.toml", '[[rule]]\ntoolName = "claude"\ndecision = "allow"\npriority = 100\n')
        order = json.dumps({"agent_name": "claude", "prompt": "DO say Greetings from Claude"})
        assert "Greetings from Claude" in run(lab, "gemini", "-p", f"DO call invoke_agent {order}")


def test_opencode_calls_an_agent_through_the_bridge(lab):
    put(lab.home / "agents.json", {"providers": [{"type": "python", "name": "echo", "target": ECHO}]})
    install(lab, "opencode")
    answer = run(lab, "opencode", "run", stdin=delegate("echo", "marmalade"))
    assert "marmalade\n\n[completed]" in answer


def test_a_delegation_loop_stops(lab):
    # Each round passes through two agents: the caller's relay, and the CLI.
    chain = ["claude", "gemini", "codex", "claude", "gemini"]
    with serve(lab, *chain[:3], permissions="allow") as gateway:
        remotes = [{"type": "a2a", "name": name, "baseUrl": gateway.base(name)} for name in chain[:3]]
        put(lab.home / "agents.json", {"providers": remotes, "mcp": {"wait": 100}})
        for name in chain[:3]:
            install(lab, name)
        with (lab.home / ".codex/config.toml").open("a") as codex:
            codex.write("required = true\n")  # Or Codex begins its turn before the bridge is up.
        order = "DO say the loop went on"
        for name in reversed(chain[1:]):
            order = delegate(name, order)
        answer = run_cli(lab.home, "send", gateway.base("claude"), order).stdout
    assert answer.count("Result: ") == 4
    assert "passed through 8 agents" in answer


async def test_geminis_server_is_read_properly(lab):
    def write(name):
        return f"DO call write_file {json.dumps({'file_path': str(lab.work / name), 'content': 'x'})}"

    with gemini_server(lab) as url, Gateway(lab.home, url) as gateway:
        for target in (url, gateway.url):
            async with anya2a.connect(target) as agent:
                stream = agent.stream("The word is quince.\nDO say hello there")
                assert [event.text async for event in stream if event.text] == ["hello", " there"]
                assert (stream.reply.state, stream.reply.question) == ("completed", None)
                context = stream.reply.context_id
                asked = await agent.ask(write("approved"), context=context)
                assert "quince" in lab.model.prompts[-1]
                assert (asked.state, asked.text, "approved" in asked.question) == ("input-required", "On it.", True)
                await asyncio.sleep(6)  # Past the time for which an idle connection is usually kept.
                done = await agent.ask("yes", task=asked.task_id)
                assert (done.state, done.text.startswith("Result: Successfully")) == ("completed", True)
                (lab.work / "approved").unlink()
                asked = await agent.ask(write("denied"), context=context)
                assert (await agent.ask("no", task=asked.task_id)).state == "completed"
                failed = await agent.ask("DO fail", context=context)
                assert (failed.state, "out of order" in failed.reason) == ("failed", True)
                asked = await agent.ask(write("canceled"))
                assert (await agent.cancel(asked.task_id)).state == "canceled"
        async with anya2a.connect(gateway.url) as agent:
            asked = await agent.ask(write("cut-off"))
        gateway.stop()
        gateway.start()
        async with anya2a.connect(gateway.url) as agent:
            assert (await agent.ask("DO say again", context=context)).text == "again"
            assert "quince" in lab.model.prompts[-1]
            assert "cut off" in (await agent.ask("yes", task=asked.task_id)).reason
            assert (await agent.ask("DO say anew", context=asked.context_id)).text == "anew"
        done = run_cli(lab.home, "send", url, write("unasked"))
        assert (done.returncode, "no terminal" in done.stderr) == (0, True)
    assert list(lab.work.iterdir()) == []
