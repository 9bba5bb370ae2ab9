"""The console's main paths, in Firefox."""

import pytest

from tests.support.accounts import AUTH, configured, token_of
from tests.support.caller import Caller
from tests.support.configs import scripted
from tests.support.deployments import function
from tests.support.firefox import ENTER, firefox

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    providers = [scripted(), *(function(name, "askers") for name in ("twice", "fragile"))]
    models = {"m": {"baseUrl": "http://127.0.0.1:9/v1", "name": "m"}}
    server = {"auth": AUTH | {"operators": ["op"]}, "limits": {"requestsPerSecond": 1e6}}
    with configured(tmp_path_factory.mktemp("gateway"), providers, models, **server) as gateway:
        yield gateway


@pytest.fixture(scope="module")
def window(tmp_path_factory, gateway):
    with firefox(tmp_path_factory.mktemp("firefox")) as window:
        window.visit(f"{gateway.url}console")
        window.type("[type=password]", token_of("op") + ENTER)
        window.find("article", "ready")
        yield window


def send(gateway, owner, agent, text):
    return Caller(gateway.base(agent), "1.0", token_of(owner)).send(str(text))


def test_a_chat_streams_markdown_outlives_a_reload_and_is_canceled(window, gateway):
    window.visit(f"{gateway.url}console#/agents")
    window.click("[aria-label='Chat: scripted']")
    window.type("textarea", f"**bold** words{ENTER}")
    window.find(".agent strong", "bold")
    window.find(".state .badge", "completed")
    window.type("textarea", f"hold{ENTER}")
    window.find(".agent", "first")
    window.reload()
    window.find(".agent", "first")
    window.click("button", "Cancel task")
    window.find(".state .badge", "canceled")


def test_approvals_and_a_question_are_answered_in_the_inbox(window, gateway):
    send(gateway, "op", "twice", "go")
    window.click("nav a", "Inbox")
    window.click("button", "Approve")
    window.find(".question", "Second")
    window.click("button", "Deny")
    window.find(".agent", "Verdicts: [True, False]")
    send(gateway, "op", "scripted", "ask")
    window.type("article textarea", f"blue{ENTER}")
    window.find(".agent", "You chose blue.")


def test_a_failed_task_is_found_read_and_retried(window, gateway, tmp_path):
    send(gateway, "op", "fragile", tmp_path / "quince")
    window.click("nav a", "Tasks")
    window.type("[aria-label='Find tasks']", f"quince{ENTER}")
    window.find(".figures", "1 task")
    window.click("tbody a", "quince")
    window.find(".cause pre", "FileNotFoundError")
    window.find(".tree li", "1,200 input tokens")
    assert window.run("return document.querySelector('.tree i').offsetWidth") > 100
    window.click(".timeline summary")
    window.find(".inspector pre", "quince")
    (tmp_path / "quince").write_text("mended")
    window.click("button", "Retry")
    window.click("a", "Open the retry")
    window.find(".agent", "mended")


def test_an_operator_reads_another_accounts_figures_and_trail(window, gateway):
    send(gateway, "ann", "scripted", "fail")
    window.click("nav a", "Operator")
    window.click("[aria-label='Overview: ann']")
    window.click("a", "1 failure")
    window.find("tbody .account-column", "ann")
    window.click("nav a", "Audit")
    window.find(".audit tr", "annsend")


def test_a_persona_is_made(window):
    window.click("nav a", "Personas")
    window.click("a", "New persona")
    window.type("input.first", f"Innkeeper{ENTER}")
    window.find("article h2", "Innkeeper")
