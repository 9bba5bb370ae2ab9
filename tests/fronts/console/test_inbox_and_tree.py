"""The console's inbox, and a task's tree."""

import re

from playwright.sync_api import expect

from tests.support.browser import message_box, open_tab, visit
from tests.support.caller import Caller


def test_the_inbox_answers_any_open_question_in_place_and_its_cards_stay_put(page, gateway):
    for _ in range(2):
        Caller(gateway.base("scripted"), "1.0").send("ask", context="one")
    page.set_viewport_size({"width": 360, "height": 700})
    visit(page, gateway)
    open_tab(page, "Inbox")
    cards = page.locator("article")
    expect(cards).to_contain_text([re.compile("Waiting for .*Which one?")] * 2)
    Caller(gateway.base("twice"), "1.0").send("go")
    expect(cards.locator("h2")).to_have_text(["scripted", "scripted", "twice"])
    assert page.evaluate("() => document.documentElement.scrollWidth") == 360
    message_box(cards.nth(1)).fill("the older")
    page.keyboard.press("Enter")
    expect(cards.nth(1)).to_contain_text("You chose the older.")
    for title, choice in {"First": "Deny", "Second": "Approve"}.items():
        cards.locator(".question", has_text=title).get_by_role("button", name=choice).click()
    expect(cards.last).to_contain_text("Verdicts: [False, True]")
    expect(cards.locator(".state .badge")).to_have_text(["input-required", "completed", "completed"])
    expect(page.get_by_text("1 task waiting")).to_be_visible()


def test_a_task_shows_its_steps_and_calls_as_they_go(page, gateway):
    boss = Caller(gateway.base("boss"), "1.0")
    asked = boss.send("hello")
    visit(page, gateway, f"tasks?id={asked.id}")
    rows = page.locator(".tree li")
    expect(rows).to_contain_text(["boss", "upper", "scripted", re.compile("Go on.*waiting for an answer")])
    child = rows.get_by_role("link", name="scripted")
    child.focus()
    boss.send("yes", task=asked.id)
    expect(rows.locator(".badge")).to_have_text(["completed"] * 4)
    expect(child).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("dl")).to_contain_text(f"Called by{asked.id}")
    expect(page.get_by_role("heading", name="Steps and calls")).to_be_hidden()
