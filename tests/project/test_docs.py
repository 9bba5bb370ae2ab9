"""The manual's examples run, its links lead somewhere, and its generated page is current."""

import json
import re
import subprocess
import sys

import pytest

from anya2a._wiring.backends import load_config
from tests.support.cli_reference import reference
from tests.support.processes import ROOT, Gateway, run_cli, scratch_env
from tests.support.standin import StandIn

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def run_python(code, home):
    done = subprocess.run([sys.executable, "-c", code], cwd=home, env=scratch_env(home), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_readme_works_as_written(tmp_path):
    agent, client = blocks(PAGES[0], "python")
    (tmp_path / "greeter.py").write_text(agent)
    with Gateway(tmp_path, "greeter:agent") as gateway:
        assert run_cli(tmp_path, "send", gateway.url, "world").stdout == "Hello, world\n"
        assert run_python(client.replace("http://127.0.0.1:3008/", gateway.url), tmp_path) == "Hello, world\n"


@pytest.mark.parametrize("page", [page for page in PAGES[1:] if blocks(page, "python")], ids=lambda page: page.name)
def test_python_examples_run(page, tmp_path):
    with StandIn("1.0") as agent:
        for code in blocks(page, "python"):
            run_python(code.replace("https://agent.example.com", agent.url).replace("Book a table", "ask"), tmp_path)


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
