"""The manual's examples print what it shows, its links lead somewhere, and its generated page is current.

`tests/support/manual.py` says how a page marks its files, commands and output.
"""

import asyncio
import json
import re
import subprocess
import sys

import pytest

from anya2a._wiring.backends import load_config
from tests.support.caller import Caller
from tests.support.cli_reference import reference
from tests.support.clouds import Kibana
from tests.support.frameworks import QUIET
from tests.support.manual import Shell, blocks, commands, compare, section
from tests.support.model import ScriptedModel, call, results
from tests.support.peers import installed
from tests.support.processes import ROOT, Gateway, scratch_env
from tests.support.scripts import Script, chunk, status, task
from tests.support.standin import StandIn

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]
AGENT, KIBANA, MODEL = "https://agent.example.com", "https://kibana.example.com", "http://127.0.0.1:8080/v1"
#: Pages whose examples need more than a shell, and have a test of their own below.
SET_UP = {"auth.md", "coding-agents.md", "frameworks.md", "hivemind.md", "moving.md"}


def read(name):
    return (DOCS / name).read_text("utf-8")


def listed(group):
    return re.findall(r"\]\(([\w-]+\.md)\)", section(read("README.md"), group))


def name_of(page):
    return str(page.relative_to(ROOT))


def python_block(name, holding):
    [code] = [block.text for block in blocks(read(name)) if block.language == "python" and holding in block.text]
    return code


def run_python(code, home, **env):
    command, env = [sys.executable, "-c", code], scratch_env(home, **env)
    done = subprocess.run(command, cwd=home, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Concierge(StandIn):
    """The agent at the address that examples name."""

    def __init__(self):
        super().__init__("1.0")

    def card(self):
        skills = [{"id": each, "name": each, "description": each, "tags": []} for each in ("forecast", "booking")]
        return {**super().card(), "name": "Concierge", "skills": skills}

    async def _work(self, task, word, rest, parts):
        await asyncio.sleep(0)
        if word == "Book":
            task.set("input-required", "For how many?")
        else:
            task.add(0, ("text", f"Booked for {rest}." if word == "answer" else "Sun, then rain."))
            task.set("completed")

    def headers(self, name):
        return {request.headers.get(name) for request in self.seen}


@pytest.fixture
def concierge():
    with Concierge() as agent:
        yield agent


# The shape of the manual


def test_the_index_lists_each_page_once_in_four_groups():
    groups = re.findall("(?m)^## (.*)", read("README.md"))
    assert groups == ["Start", "Guides", "Reference", "Design"]
    pages = sorted(page.name for page in DOCS.glob("*.md") if page.name != "README.md")
    assert sorted(name for group in groups for name in listed(group)) == pages


@pytest.mark.parametrize("name", listed("Guides"))
def test_a_guide_opens_with_an_example_and_its_output(name):
    opening = read(name).partition("\n## ")[0]
    transcripts = [block.text for block in blocks(opening) if block.language == "console"]
    assert any(shown.strip("…\n") for transcript in transcripts for _, shown in commands(transcript))


def test_python_that_no_transcript_runs_has_a_test_below():
    found = [(page.name, block) for page in PAGES for block in blocks(page.read_text("utf-8"))]
    assert [name for name, block in found if block.language == "python" and not block.file] == ["models.md"]


def test_config_examples_are_valid():
    examples = [each.text for page in PAGES for each in blocks(page.read_text("utf-8")) if each.language == "json"]
    documents = [load_config(json.loads(example)).document for example in examples]
    assert documents and all(each.providers or each.models for each in documents)


def test_the_cli_reference_is_current():
    assert read("cli.md") == reference(), "run scripts/cli-reference"


# Links


def leads_somewhere(path, anchor):
    if not (anchor and path.is_file()):
        return path.exists()
    prose = re.sub(r"(?ms)^```.*?^```$", "", path.read_text("utf-8"))
    headings = re.findall("(?m)^#+ (.*)", prose)
    return anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "tests/peers/README.md"], ids=name_of)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    assert [link for link in links if not leads_somewhere(page.parent / link[0] if link[0] else page, link[1])] == []


def test_pages_that_the_source_names_exist():
    """That covers messages and `--help`, as well as comments."""
    folders = ("src", "scripts", "deploy", "examples", "benchmarks")
    files = [file for folder in folders for file in (ROOT / folder).rglob("*") if file.is_file()]
    text = "\n".join(file.read_text("utf-8", errors="replace") for file in files if file.suffix != ".pyc")
    links = re.findall(r"\b(docs/[\w-]+\.md)(?:#([\w-]+))?", text)
    assert links and [link for link in links if not leads_somewhere(ROOT / link[0], link[1])] == []


# Examples


@pytest.mark.parametrize(
    ("shown", "printed", "is_same"),
    [
        ("a  b\n", "a b", True),
        ("a\n", "a\nb\n", False),
        ("a\n", "ab\n", False),
        ("", "a warning\n", False),
        ("a…d\n", "abcd\n", True),
        ("a…d\n", "ab\ncd\n", False),
        ("a\n…\nd\n", "a\nb\nc\nd\n", True),
        ("a\n…\nd\n", "a\nd\n", True),
        ("a\n…\nd\n", "a\nb\n", False),
    ],
)
def test_shown_output_must_be_all_that_is_printed(shown, printed, is_same):
    assert (compare(shown, printed) is not None) == is_same


@pytest.mark.process
@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```console" in page.read_text("utf-8") and page.name not in SET_UP], ids=name_of
)
def test_a_page_prints_what_it_shows(page, tmp_path, concierge):
    with Shell(tmp_path, {AGENT: concierge.url}, ["curl", "openssl"]) as shell:
        shell.follow(page.read_text("utf-8"))
    assert concierge.seen == []  # The one example here that names it has a scripted agent in its place.


@pytest.mark.process
def test_the_credentials_example_sends_its_token(tmp_path, concierge):
    with Shell(tmp_path, {AGENT: concierge.url}) as shell:
        shell.follow(read("auth.md"))
    assert concierge.headers("Authorization") == {"Bearer your-token"}


@pytest.mark.process
def test_the_coding_example_asks_before_it_writes(tmp_path):
    with Shell(tmp_path) as shell:
        (shell.bin / "gemini").write_text(f"#!/bin/sh\nexec {sys.executable} {ROOT}/tests/agents/acp_agent.py\n")
        (shell.bin / "gemini").chmod(0o755)
        shell.follow(read("coding-agents.md"))


@pytest.mark.heavy
@pytest.mark.process
def test_the_graph_example_outlives_its_gateway(tmp_path):
    with Shell(tmp_path, **QUIET) as shell:
        shell.follow(read("frameworks.md"))


@pytest.mark.heavy
@pytest.mark.process
@pytest.mark.parametrize("moving", [False, True], ids=["the guide", "moving over"])
def test_the_hivemind_examples_are_heard(tmp_path, moving):
    with Shell(tmp_path, path=[installed("hivemind-4") / "bin"]) as shell:
        shell.save(next(block for block in blocks(read("hivemind.md")) if block.file == "satellite.py"))
        shell.follow(section(read("moving.md"), "The HiveMind plugin") if moving else read("hivemind.md"))


def test_moving_over_has_a_section_for_each_test_of_it():
    tools = ["Night Owls", "PromptKit", "A2A Bridge", "Upstreet", "The HiveMind plugin"]
    assert re.findall("(?m)^## (.*)", read("moving.md")) == tools
    assert all("```console" in section(read("moving.md"), tool) for tool in tools)


@pytest.mark.process
def test_moving_over_from_night_owls(tmp_path, concierge):
    with Shell(tmp_path, {AGENT: concierge.url}) as shell:
        shell.follow(section(read("moving.md"), "Night Owls"))
    assert concierge.headers("Authorization") == {"Bearer your-token"}


@pytest.mark.process
def test_moving_over_from_promptkit(tmp_path, concierge):
    def report(messages):
        return f"Yes. The forecast says: {results(messages)[0].splitlines()[0]}"

    with (
        ScriptedModel(call("a2a__concierge__forecast", query="Will it rain?"), report) as model,
        Shell(tmp_path, {AGENT: concierge.url, MODEL: model.base_url}) as shell,
    ):
        shell.follow(section(read("moving.md"), "PromptKit"))
    assert (concierge.headers("Authorization"), concierge.headers("X-Team")) == ({"Bearer your-token"}, {"ops"})


@pytest.mark.process
def test_moving_over_from_a2a_bridge(tmp_path):
    with Kibana() as kibana, Shell(tmp_path, {KIBANA: kibana.url, "your-api-key": kibana.KEY}) as shell:
        shell.follow(section(read("moving.md"), "A2A Bridge"))
    entry = json.loads((tmp_path / ".claude.json").read_text())["mcpServers"]["anya2a"]
    assert str(shell.folder / "agents.json") in entry["args"]


@pytest.mark.process
def test_moving_over_from_upstreet(tmp_path):
    with ScriptedModel("Maps of every coast.") as model, Shell(tmp_path, {MODEL: model.base_url}, ["node"]) as shell:
        (scope := shell.folder / "node_modules/@a2a-js").mkdir(parents=True)
        (scope / "sdk").symlink_to(installed("js") / "node_modules/a2a-js-0.3")
        shell.follow(section(read("moving.md"), "Upstreet"))
    assert "You sell maps." in model.requests[0]["messages"][0]["content"]


@pytest.mark.process
def test_the_client_example_shows_a_rewrite_and_a_question(tmp_path):
    events = [task(), chunk("Sun"), chunk("Rain", False), status("input-required", "Where?")]
    with Script(stream=[[task("completed", "Booked.")], events]) as script:
        code = python_block("python.md", "starts_over").replace("http://127.0.0.1:3008/", script.url)
        printed = run_python(code, tmp_path)
    assert printed == "completed Booked.\nSun\n[The agent rewrote its answer.]\nRain\nWhere?\n\n"


@pytest.mark.process
def test_the_conversation_example_gives_its_model_the_agent_and_the_function(concierge, tmp_path):
    def report(messages):
        return " ".join(result.splitlines()[0] for result in results(messages))

    both = [call("a2a__concierge__forecast", query="In stock?"), call("shipping_days", country="Norway")]
    code = python_block("models.md", "shipping_days").replace(AGENT, concierge.url)
    with ScriptedModel(both, report, call("shipping_days", country="Norway", express=True), report) as model:
        assert run_python(code, tmp_path, OPENAI_BASE_URL=model.base_url) == "Sun, then rain. 6\n2"


@pytest.mark.process
def test_the_fan_out_example_publishes_once_it_is_approved(tmp_path):
    with Gateway(tmp_path, f"{ROOT}/examples/fan_out.py:release") as gateway:
        caller = Caller(gateway.url, "1.0")
        asked = caller.send("v2")
        assert (asked.say, asked.text.count("of v2: fine")) == ("Publish it?", 3)
        assert caller.send("yes", task=asked.id).text.endswith("Published v2.")
        assert gateway.output.count("Publishing v2") == 1
