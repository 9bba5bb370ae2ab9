"""Real Chromium on the console. A test fails on any script error, and on anything that the page's policy blocks."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.peers import installed
from tests.support.processes import missing
from tests.support.quick import announce_process

#: Milliseconds. Waits end as soon as they are met, so this costs nothing on an idle machine.
PATIENCE = 45_000
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium():
    announce_process()
    program = shutil.which("chromium") or shutil.which("chromium-browser") or missing("chromium on PATH")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=_QUIET) as browser:
        yield browser


@contextmanager
def tab(browser):
    with browser.new_context(locale="en-US", permissions=["clipboard-read", "clipboard-write"]) as context:
        context.set_default_timeout(PATIENCE)
        page = context.new_page()
        page.faults, page.requested = [], []
        page.on("pageerror", lambda error: page.faults.append(error.stack or str(error)))
        page.on("console", lambda line: "Content Security Policy" in line.text and page.faults.append(line.text))
        context.on("request", lambda request: page.requested.append(request.url))
        yield page
        assert not page.faults


def visit(page, server, place=""):
    page.goto(f"{server.url}console#/{place}")


def say(page, text):
    page.get_by_role("textbox", name="Message").fill(text)
    page.keyboard.press("Enter")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def expect_state(page, state, tasks=1):
    """The chat shows so many tasks, and the last is in this state."""
    expect(page.locator(".state .badge").nth(tasks - 1)).to_have_text(state)
    expect(page.locator(".task")).to_have_count(tasks)


def element_count(page):
    return page.locator("main *").count()


def message_box(page):
    return page.get_by_role("textbox", name="Message")


def open_tab(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()


def sign_in(page, server, key, place):
    visit(page, server, place)
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def tab_to(page, target, key="Tab"):
    """Move the focus to it, and press Enter."""
    element = target.element_handle()
    for _ in range(80):
        if element.evaluate("element => element === document.activeElement"):
            return page.keyboard.press("Enter")
        page.keyboard.press(key)
    pytest.fail(f"{target} cannot be reached")


_SERIOUS = """async () => (await axe.run({ resultTypes: ["violations"] })).violations
  .filter(({ impact }) => impact === "serious" || impact === "critical")
  .flatMap(({ nodes }) => nodes.map((node) => `${node.html}: ${node.failureSummary}`))"""


def check_accessible(page):
    """By axe-core's rules."""
    if not page.evaluate("() => 'axe' in window"):
        page.evaluate((installed("axe") / "node_modules/axe-core/axe.min.js").read_text("utf-8"))
    assert page.evaluate(_SERIOUS) == [], page.url
