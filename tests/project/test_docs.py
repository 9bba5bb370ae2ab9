"""The manual's examples do what it says, its links lead somewhere, and its generated page is current."""

import json
import os
import re
import shlex
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from anya2a._wiring.backends import load_config
from anya2a.testing import ScriptedAgent
from tests.support.caller import Caller
from tests.support.cli_reference import reference
from tests.support.deployments import program
from tests.support.model import ScriptedModel, call, results
from tests.support.processes import ANYA2A, ROOT, Gateway, Server, free_port, scratch_env
from tests.support.scripts import Script, chunk, status, task
from tests.support.standin import StandIn

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def run_python(code, home, **env):
    command, env = [sys.executable, "-c", code], scratch_env(home, **env)
    done = subprocess.run(command, cwd=home, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def example(page, number=0, agent=None):
    """The code as it is printed, but for the agent's address."""
    code = blocks(ROOT / "docs" / page, "python")[number]
    return code.replace("https://agent.example.com", agent.url) if agent else code


@pytest.fixture
def concierge():
    async def work(turn):
        if turn.is_answer:
            return f"{turn.text}: booked."
        if turn.text == "Book a table":
            return await turn.status("input-required", "For how many?")
        await turn.write("Sun, ")
        return "then rain."

    with ScriptedAgent(work) as agent:
        yield agent


def test_each_python_example_has_a_test_below():
    once = ["agents.md", "auth.md", "conversation.md", "durable.md", "gateway.md", "tools.md"]
    found = Counter(page.name for page in PAGES for _ in blocks(page, "python"))
    assert found == {"README.md": 2, "python.md": 2, "testing.md": 2, **dict.fromkeys(once, 1)}


def test_the_readme_works_as_written(tmp_path):
    agent, client = blocks(PAGES[0], "python")
    (tmp_path / "launch.py").write_text(agent)
    with Gateway(tmp_path, "launch:agent") as gateway:
        command = [*ANYA2A, "send", gateway.url, "Apollo", "--db", gateway.db]
        with subprocess.Popen(command, env=scratch_env(tmp_path), cwd=tmp_path, stdout=subprocess.PIPE) as send:
            begun = send.stdout.read(len("3... 2... "))
            gateway.kill()
            gateway.start()
            assert begun + send.stdout.read() == b"3... 2... 1... Apollo is away.\n"
        assert (send.returncode, gateway.output.count("Ignition")) == (0, 1)
        printed = run_python(client.replace("http://127.0.0.1:3008/", gateway.url), tmp_path)
        assert printed == "3... 2... 1... Gemini is away.\n"


def test_the_durable_example_books_after_a_restart_and_its_test_finds_the_doubtful_charge(tmp_path):
    (tmp_path / "travel.py").write_text(example("durable.md"))
    with Gateway(tmp_path, "travel:trip", "travel:flights", "travel:hotels") as gateway:
        caller = Caller(gateway.base("trip"), "1.0")
        asked = caller.send("Rome")
        assert asked.say == "Book a flight to Rome and a hotel in Rome?"
        gateway.stop()
        gateway.start()
        assert caller.send("yes", task=asked.id).text == "Booked, with receipt R-1."
    ends = Counter(re.findall("-> (.*)", printed := run_python(example("testing.md", 1), tmp_path)))
    assert ends == {"Booked, with receipt R-1.": 7, "OutcomeUnknown": 1}
    assert "before storing once charge -> OutcomeUnknown" in printed


def test_the_fan_out_example_publishes_once_it_is_approved(tmp_path):
    with Gateway(tmp_path, f"{ROOT}/examples/fan_out.py:release") as gateway:
        caller = Caller(gateway.url, "1.0")
        asked = caller.send("v2")
        assert (asked.say, asked.text.count("of v2: fine")) == ("Publish it?", 3)
        assert caller.send("yes", task=asked.id).text.endswith("Published v2.")
        assert gateway.output.count("Publishing v2") == 1


def test_the_client_example_answers_a_question_and_streams_in_the_same_context(concierge, tmp_path):
    assert run_python(example("python.md", 0, concierge), tmp_path) == "completed For two: booked.\nSun, then rain."
    asked, answered, streamed = concierge.received
    assert asked.task_id == answered.task_id != streamed.task_id
    assert asked.context_id == streamed.context_id


def test_the_client_example_shows_a_rewrite_and_a_question(tmp_path):
    events = [task(), chunk("Sun"), chunk("Rain", False), status("input-required", "Where?")]
    with Script(stream=[[task("completed", "Booked.")], events]) as script:
        printed = run_python(example("python.md", 0, script), tmp_path)
    assert printed == "completed Booked.\nSun\n[The agent rewrote its answer.]\nRain\nWhere?\n"


def test_the_log_example_answers_from_another_process(concierge, tmp_path):
    first, later = example("python.md", 1, concierge).split("# Days later, in another process:")
    task_id = run_python(f"{first}print(task_id)", tmp_path).strip()
    printed = run_python(f"import anya2a; task_id = {task_id!r}{later}", tmp_path)
    assert printed == "['Book a table', 'For how many?', 'For two', 'For two: booked.']\n"


def test_the_auth_example_sends_its_token(tmp_path):
    with StandIn("1.0") as agent:
        assert run_python(example("auth.md", agent=agent), tmp_path, TOKEN="a-token") == "Hello\n"
    assert {request.headers.get("Authorization") for request in agent.seen if request.rpc} == {"Bearer a-token"}


def test_the_tools_example_puts_the_models_query_to_the_agent(concierge, tmp_path):
    assert run_python(example("tools.md", agent=concierge), tmp_path).startswith("Sun, then rain.\n")
    assert [message.text for message in concierge.received] == ["Will it rain?"]


def test_the_conversation_example_gives_its_model_the_agent_and_the_function(concierge, tmp_path):
    def call_both(messages):
        [tool] = {each["function"]["name"] for each in model.requests[0]["tools"]} - {"shipping_days"}
        return [call(tool, query="In stock?"), call("shipping_days", country="Norway")]

    def report(messages):
        return " ".join(result.splitlines()[0] for result in results(messages))

    code = example("conversation.md", agent=concierge) + "import asyncio; asyncio.run(main())"
    with ScriptedModel(call_both, report, call("shipping_days", country="Norway", express=True), report) as model:
        assert run_python(code, tmp_path, OPENAI_BASE_URL=model.base_url) == "Sun, then rain. 6\n2"


def test_the_function_example_asks_and_books(tmp_path):
    (tmp_path / "example.py").write_text(example("agents.md"))
    with Gateway(tmp_path, "example:booking") as gateway:
        caller = Caller(gateway.url, "1.0")
        asked = caller.send("Book a table")
        assert (asked.state, asked.say) == ("input-required", "For how many people?")
        assert caller.send("two", task=asked.id).text == "Booked a table for two."


def test_the_app_example_serves_both_agents_where_it_mounts_them(tmp_path):
    (tmp_path / "example.py").write_text(example("gateway.md"))
    serve = """
import socket, uvicorn
listener = socket.create_server(("127.0.0.1", 0))
print(f"listening on http://127.0.0.1:{listener.getsockname()[1]}")
uvicorn.Server(uvicorn.Config("example:app")).run([listener])
"""
    with Server([sys.executable, "-c", serve], tmp_path) as app:
        answers = [Caller(f"{app.url}agents/api/a2a/{name}/", "1.0").send("you two") for name in ("greeter", "count")]
    assert [answer.text.strip() for answer in answers] == ["Hello, you two", "2"]
    assert (tmp_path / "tasks.db").exists()


def test_the_testing_example_stands_in_for_an_agent_that_it_never_reaches(concierge, tmp_path):
    code = example("testing.md", agent=concierge) + "print([message.text for message in scripted.received])"
    assert run_python(code, tmp_path) == "['Book a table', 'For two']\n"
    assert concierge.received == []


def test_the_five_teams_page_runs_and_each_command_prints_what_its_comment_says(tmp_path):
    program("openssl"), program("curl")
    script = "".join(blocks(ROOT / "docs/teams.md", "sh")).replace("3008", str(free_port()))
    script = re.sub(r"(?m)^(.*?) +# (.*)", lambda line: f"{line[1]} | grep -F {shlex.quote(line[2])}", script)
    assert script.count("grep -F") == 12
    env = scratch_env(tmp_path, PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    command = ["bash", "-ec", f"trap 'kill $(jobs -p)' EXIT\n{script}"]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_config_examples_are_valid():
    examples = [json.loads(block) for page in PAGES for block in blocks(page, "json")]
    assert examples
    assert all(load_config(example).document.providers for example in examples)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = (page.parent / path if path else page).read_text("utf-8", errors="replace")  # It may be a picture.
        headings = [
            re.sub(r"[^\w -]", "", line).strip().lower().replace(" ", "-") for line in re.findall("(?m)^#+ .*", target)
        ]
        assert not anchor or anchor in headings, (path, anchor)


def test_the_cli_reference_is_current():
    assert (ROOT / "docs/cli.md").read_text("utf-8") == reference(), "run scripts/cli-reference"
