"""The console's inbox, and a task's tree."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import message_box, open_tab, press, say, visit
from tests.support.caller import Caller, fetch
from tests.support.hubs import SCRIPTED
from tests.support.processes import Gateway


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
    expect(cards.last.get_by_role("button", name="Approve")).to_be_visible()
    heights = "cards => cards.map((card) => card.offsetHeight)"
    before = cards.evaluate_all(heights)
    assert max(before) < 700
    message_box(cards.nth(1)).fill("the older")
    page.keyboard.press("Enter")
    expect(cards.nth(1)).to_contain_text("You chose the older.")
    expect(cards.nth(1).locator(".task")).to_be_focused()
    for title, choice in {"First": "Deny", "Second": "Approve"}.items():
        cards.locator(".question", has_text=title).get_by_role("button", name=choice).click()
    expect(cards.last).to_contain_text("Verdicts: [False, True]")
    expect(cards.last.locator(".task")).to_be_focused()
    expect(cards.locator(".state .badge")).to_have_text(["input-required", "completed", "completed"])
    expect(cards.last.locator(".state")).to_be_in_viewport()
    expect(page.get_by_text("1 task waiting")).to_be_visible()
    assert cards.evaluate_all(heights) == before


def test_a_forwarded_question_has_one_card_and_its_child_leads_to_the_parent(page, gateway):
    before = fetch(f"{gateway.url}console/api/tasks?state=waiting").json["total"]
    parent = Caller(gateway.base("relay"), "1.0").send("twice go").id
    child = fetch(f"{gateway.url}console/api/tasks?agent=twice/default").json["tasks"][0]
    visit(page, gateway, "inbox")
    expect(page.get_by_text(re.compile(f"^{before + 1} tasks? waiting"))).to_be_visible()
    expect(page.locator("article h2", has_text=re.compile("relay|twice"))).to_have_text(["relay"])
    for place in (f"chat?agent=twice&context={child['context']}", f"tasks?id={child['id']}"):
        visit(page, gateway, place)
        expect(page.get_by_text("This question goes to the task that called this one.")).to_be_visible()
        expect(message_box(page).or_(page.get_by_role("button", name="Approve"))).to_have_count(0)
        page.get_by_role("link", name="Open that task").click()
        expect(page.locator("dl")).to_contain_text(f"Task{parent}")
    expect(page.locator(".tree li").first).not_to_contain_text("for an answer")
    press(page, "Approve")
    expect(page.locator(".question").last).to_contain_text("Second")
    press(page, "Cancel task")
    expect(page.locator("h1 :focus")).to_have_text("canceled")
    for agent, marks in {"twice": 1, "relay": 0}.items():
        visit(page, gateway, f"tasks?agent={agent}/default&state=canceled")
        expect(page.locator("tbody tr")).to_contain_text([agent])
        expect(page.get_by_role("img", name="Called by another task")).to_have_count(marks)


def test_a_working_task_says_what_it_waits_on_and_a_long_tree_scrolls_by_keyboard(page, gateway):
    relay = Caller(gateway.base("relay"), "1.0")
    held = relay.send("scripted hold", wait=False).id
    visit(page, gateway, f"tasks?id={held}")
    expect(page.locator(".tree li").first).to_contain_text("working on 1 call")
    relay.cancel(held)
    visit(page, gateway, f"tasks?id={Caller(gateway.base('wide'), '1.0').send('40').id}")
    last = page.locator(".tree li").nth(41)
    expect(last).not_to_be_in_viewport()
    page.get_by_role("group", name="Waterfall").press("End")
    expect(last).to_be_in_viewport()
    assert page.locator(".waterfall").bounding_box()["height"] < 600
    press(page, "Cancel task")
    expect(page.locator("h1 .badge")).to_have_text("canceled")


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

    visit(page, gateway, f"tasks?id={boss.send('again').id}")
    say(page, "in place")
    expect(page.locator(".agent").last).to_have_text("in place")
    expect(page.locator(".task")).to_be_focused()
    expect(page.locator(".timeline .badge", has_text="completed")).to_have_count(1)
    expect(message_box(page)).to_be_hidden()


@pytest.mark.heavy
def test_a_tree_of_1000_nodes_folds_and_keeps_its_rows_as_it_changes(page, gateway):
    wide = Caller(gateway.base("wide"), "1.0")
    asked = wide.send("998")
    visit(page, gateway, f"tasks?id={asked.id}")
    rows = page.locator(".tree li")
    expect(rows).to_have_count(1000)
    assert page.evaluate("() => document.documentElement.scrollHeight") < 2000
    middle = rows.nth(500).locator(".badge").element_handle()
    for count in (1, 1000):
        rows.first.locator("button").press("Enter")
        expect(rows).to_have_count(count)
    wide.send("yes", task=asked.id)
    expect(rows.last.locator(".badge")).to_have_text("completed")
    assert middle.evaluate("badge => badge.isConnected")


def test_without_auth_a_cause_is_shown_on_loopback_and_not_through_a_proxy(page, gateway, tmp_path):
    def cause(server, task, **headers):
        return fetch(f"{server.url}console/api/tasks/{task}/tree", headers=headers).json["cause"]

    failed = Caller(gateway.base("scripted"), "1.0").send("crash").id
    visit(page, gateway, f"tasks?id={failed}")
    expect(page.locator(".cause p")).to_have_text("RuntimeError: the password is hunter2")
    expect(page.get_by_label("Traceback")).to_contain_text("samples.py")
    assert (
        cause(gateway, failed, Host="agents.test") is cause(gateway, failed, **{"X-Forwarded-For": "10.0.0.1"}) is None
    )
    assert fetch(f"{gateway.url}api/tasks/{failed}").json["cause"] is None
    assert [fetch(f"{gateway.url}console/api/{path}").status for path in ("replicas", "tasks?owner=*")] == [403, 403]
    with Gateway(tmp_path, f"x={SCRIPTED}", "--insecure") as exposed:
        assert cause(exposed, Caller(exposed.base("x"), "1.0").send("crash").id) is None
