"""The console's figures and lists agree with each other, and with the log."""

import re
import time

from playwright.sync_api import expect

from tests.support.browser import expect_state, press, say, visit
from tests.support.caller import Caller, fetch
from tests.support.databases import sql
from tests.support.processes import Gateway
from tests.support.scripts import Script, card


def test_each_figure_opens_the_tasks_that_it_counts(page, gateway):
    sent = [Caller(gateway.base("picky"), "1.0").send(state) for state in ("failed", "rejected", "completed", "failed")]
    for each, hours in zip(sent[1:], (719, 719, 760), strict=True):
        sql(gateway.db, f"UPDATE tasks SET updated = {int(time.time() - hours * 3600) * 1000} WHERE id = '{each.id}'")
    every = ["completed", "failed", "rejected"]
    figures = {"2 failures": every[1:], "3 calls": every, "mean": every[:1]}
    for name, states in figures.items():
        visit(page, gateway, "overview?hours=720")
        page.locator("article", has_text="picky").get_by_role("link", name=name).click()
        expect(page.locator("tbody .badge")).to_have_count(len(states))
        assert sorted(page.locator("tbody .badge").all_text_contents()) == states
    visit(page, gateway, "overview?hours=720")
    in_all = page.get_by_role("link", name="calls in all")
    calls = in_all.text_content().split()[0]
    in_all.click()
    expect(page.locator(".figures")).to_have_text(f"{calls} tasks")


def test_an_agent_and_a_skill_are_found_by_any_of_their_words(page, tmp_path):
    skills = [{"id": f"s{n}", "name": f"Skill {n}", "description": "Other.", "tags": []} for n in range(30)]
    skills.append({"id": "last", "name": "Host", "description": "Books a table.", "tags": ["dining"]})
    with Script(card(skills=skills), get=[-32001]) as script, Gateway(tmp_path, f"x={script.url}") as gateway:
        visit(page, gateway)
        expect(page.locator("article")).to_contain_text("Speaks")
        for words, found in {"book a table": 1, "plumbing": 0, "DINING host": 1}.items():
            page.get_by_label("Find agents").fill(words)
            expect(page.locator("article")).to_have_count(found)
        visit(page, gateway, "agents?id=x")
        page.get_by_label("Find skills").fill("dining")
        expect(page.locator(".grid strong")).to_have_text(["Host"])


def test_a_long_conversation_hides_no_other_and_gets_turns_from_elsewhere(page, gateway):
    echo = Caller(gateway.base("echo"), "1.0")
    echo.send("older", context="older")
    for number in range(27):
        echo.send(f"m{number}", context="long")
    visit(page, gateway, "chat?agent=echo&context=older")
    expect(page.locator(".recent span")).to_have_text(["m0", "older"])
    echo.send("from elsewhere", context="older")
    expect_state(page, "completed", tasks=2)
    say(page, "from here")
    expect(page.locator(".agent")).to_have_text(["older", "from elsewhere", "from here"])


def test_a_deleted_persona_blocks_no_other_and_is_named_as_such(page, gateway):
    url = f"{gateway.url}api/personas"
    assert fetch(url, "POST", {"name": " \t"}).status == 400
    gone = fetch(url, "POST", {"name": "Gone"}).json["id"]
    caller = fetch(url, "POST", {"name": "Caller", "tools": [gone]}).json
    for _ in range(2):
        fetch(url, "POST", {"name": "Twin"})
    sent = Caller(gateway.base("scripted"), "1.0").send("hello")
    fetch(f"{url}/{gone}", "DELETE")
    assert fetch(f"{url}/{caller['id']}", "PUT", caller).status == 200
    sql(gateway.db, f"UPDATE tasks SET agent = 'personas/{gone}' WHERE id = '{sent.id}'")
    sql(gateway.db, f"INSERT INTO counts VALUES ('local', 'personas/{gone}', 0, 1)")
    visit(page, gateway, f"personas?id={caller['id']}")
    expect(page.get_by_role("button", name="Remove Deleted persona")).to_be_visible()
    options = page.get_by_label("Agent to call").locator("option").all_text_contents()
    assert len(set(options)) == len(options) and sum(each.startswith("Twin (") for each in options) == 2
    page.get_by_label("Description").fill("Still here.")
    press(page, "Save")
    expect(page.locator("article", has_text="Caller")).to_contain_text("Still here.")
    visit(page, gateway, f"tasks?id={sent.id}")
    expect(page.get_by_role("heading", level=1)).to_have_text(re.compile("^Deleted persona"))


def test_a_search_finds_a_running_task_with_its_age_and_an_interrupted_one_is_filtered(page, gateway):
    scripted = Caller(gateway.base("scripted"), "1.0")
    running, cut_off = scripted.send("hold quinces, boxes and policies", wait=False).id, scripted.send("ask quince").id
    sql(gateway.db, f"UPDATE tasks SET started = started - 300000 WHERE id = '{running}'")
    sql(gateway.db, f"UPDATE tasks SET holder = 'gone', definition = 'other', project = 'other' WHERE id = '{cut_off}'")
    visit(page, gateway, "tasks")
    page.route("**/*find=*", lambda route: route.fulfill(json=route.fetch().json() | {"whole": False}), times=1)
    page.get_by_label("Find tasks").fill("QUINCE")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Still indexing")).to_be_visible()
    expect(page.locator("tbody tr")).to_contain_text(["interrupted", re.compile("working.*running 5 min")])
    expect(page.get_by_label("Find tasks")).to_be_focused()
    expect(page.get_by_text("Still indexing")).to_be_hidden()
    page.get_by_label("State").select_option("interrupted")
    expect(page.locator("tbody a")).to_have_text(["ask quince"])
    visit(page, gateway, "tasks?find=box+policy")
    expect(page.locator("tbody a")).to_have_text(["hold quinces, boxes and policies"])
    page.get_by_label("Find tasks").fill(running.upper())
    page.keyboard.press("Enter")
    expect(page.locator("dl")).to_contain_text(f"Task{running}")
    scripted.cancel(running)


def test_a_live_list_does_not_move_under_the_pointer_and_its_rows_stay_current(page, gateway):
    scripted = Caller(gateway.base("scripted"), "1.0")
    asked = scripted.send("ask first", context="steady")
    visit(page, gateway, "tasks?context=steady")
    row = page.locator("tbody tr", has_text="ask first")
    row.hover()
    place = row.bounding_box()
    scripted.send("blue", task=asked.id)
    scripted.send("second", context="steady")
    expect(page.get_by_text("Paused while you are in the list.")).to_be_visible()
    expect(row).to_contain_text("completed")
    assert row.bounding_box() == place
    page.mouse.move(0, 0)
    expect(page.locator("tbody a")).to_have_text(["second", "ask first"])
    expect(page.get_by_text("Paused")).to_be_hidden()
