"""In the console, an action happens once, and its result stays."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from tests.support.browser import expect_state, message_box, press, say, visit
from tests.support.caller import Caller, fetch
from tests.support.databases import sql
from tests.support.processes import Gateway
from tests.support.scripts import Script, task
from tests.support.site import rpc_error


def test_the_second_click_of_a_double_click_leaves_the_next_approval_open(page, gateway):
    visit(page, gateway, "chat?agent=twice")
    say(page, "go")
    press(page, "Approve")
    second = page.locator(".question", has_text="Second").get_by_role("button", name="Approve")
    second.hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    press(page, "Deny")
    expect(page.locator(".agent").last).to_have_text("Verdicts: [True, False]")


def test_a_typed_answer_to_an_approval_shows_how_it_was_taken(page, gateway):
    visit(page, gateway, "chat?agent=twice")
    say(page, "go")
    for title, answer in {"First": "ok", "Second": "Yes"}.items():
        expect(page.locator(".question").last).to_contain_text(title)
        expect(message_box(page)).to_have_value("")
        say(page, answer)
    told = ["go", re.compile("^okTaken as a denial"), "YesTaken as an approval."]
    expect(page.locator(".user")).to_have_text(told)
    expect(page.locator(".agent").last).to_have_text("Verdicts: [False, True]")


@pytest.mark.parametrize("reloads", [False, True])
def test_a_message_and_an_answer_whose_replies_are_lost_run_once(page, gateway, reloads):
    def lose_reply(route):
        route.fetch()
        route.abort()

    def total():
        return fetch(f"{gateway.url}console/api/tasks").json["total"]

    before = total()
    visit(page, gateway, "chat?agent=scripted")
    for text, state in {"ask": "input-required", "blue": "completed"}.items():
        page.route("**/jsonrpc", lose_reply, times=1)
        say(page, text)
        expect(page.get_by_text("The gateway does not answer.")).to_be_visible()
        if reloads:
            page.reload()
        if text == "blue":
            expect_state(page, state)  # A new message would now begin a task.
        message_box(page).press("Enter")
        expect(message_box(page)).to_have_value("")
        expect_state(page, state)
    expect(page.locator(".user, .agent")).to_have_text(["ask", "Which one?", "blue", "You chose blue."])
    assert total() == before + 1


def test_a_cancel_shows_progress_and_then_a_refusal_that_stays(page, tmp_path):
    async def refuse(request):
        while not (tmp_path / "go").exists():
            await asyncio.sleep(0.01)
        return rpc_error(-32002)

    with Script(send=[task()], get=[task()], cancel=[refuse]) as script, Gateway(tmp_path, f"x={script.url}") as own:
        visit(page, own, f"tasks?id={Caller(own.base('x'), '1.0').send('go', wait=False).id}")
        expect(page.get_by_role("heading", level=1)).to_have_text("x working")
        expect(page.locator("dl")).to_contain_text(f"Remote task{task()['id']}")
        press(page, "Cancel task")
        expect(page.get_by_text("Canceling.")).to_be_visible()
        (tmp_path / "go").touch()
        expect(page.get_by_text("would not stop")).to_be_visible()
        for _ in range(2):
            page.wait_for_event("response", lambda response: response.url.endswith("/tree"))
        expect(page.get_by_text("would not stop")).to_be_visible()
        expect(page.get_by_text("Canceling.")).to_be_hidden()

        script.close()
        press(page, "Cancel task")
        expect(page.locator(".reason")).to_contain_text("did not confirm that it stopped")
        expect(page.get_by_text("would not stop")).to_be_hidden()


def test_a_canceled_task_that_was_interrupted_has_one_state(page, gateway):
    sent = Caller(gateway.base("scripted"), "1.0").send("ask")
    sql(gateway.db, f"UPDATE tasks SET holder = 'gone', definition = 'other', project = 'other' WHERE id = '{sent.id}'")
    visit(page, gateway, f"tasks?id={sent.id}")
    badges = page.locator("h1 .badge, .state .badge")
    expect(badges).to_have_text(["interrupted"] * 2)
    press(page, "Cancel task")
    expect(badges).to_have_text(["canceled"] * 2)


def test_a_persona_keeps_a_change_from_elsewhere_or_shows_the_conflict(page, gateway):
    made = fetch(f"{gateway.url}api/personas", "POST", {"name": "Cook"}).json["id"]
    url = f"{gateway.url}api/personas/{made}"
    visit(page, gateway, f"personas?id={made}")
    page.get_by_label("Description").fill("mine")
    fetch(url, "PATCH", {"instructions": "theirs", "description": "also theirs"})
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("Its description changed elsewhere")
    expect(page.get_by_label("Saved description")).to_have_text("also theirs")
    press(page, "Save")
    expect(page.get_by_role("link", name="Edit: Cook")).to_be_visible()
    assert [fetch(url).json[key] for key in ("description", "instructions")] == ["mine", "theirs"]


def test_of_saves_at_one_instant_those_of_one_field_conflict_and_those_of_others_are_all_kept(gateway):
    url = f"{gateway.url}api/personas/" + fetch(f"{gateway.url}api/personas", "POST", {"name": "Raced"}).json["id"]
    saves = [{"description": str(n), "expected": {"description": ""}} for n in range(6)]
    with ThreadPoolExecutor(8) as pool:
        replies = pool.map(lambda save: fetch(url, "PATCH", save), [*saves, {"name": "N"}, {"instructions": "I"}])
    statuses, now = [each.status for each in replies], fetch(url).json
    assert (sorted(statuses[:6]), statuses[6:]) == ([200] + [409] * 5, [200, 200])
    assert [now[key] for key in ("description", "name", "instructions")] == [str(statuses.index(200)), "N", "I"]
    assert {fetch(url, "PATCH", {"expected": odd}).status for odd in ([], None, {"colour": 1})} == {400}


@pytest.mark.heavy
def test_a_cancel_that_the_agent_never_answers_shows_progress_and_then_a_true_result(page, tmp_path):
    async def hang(request):
        await asyncio.Event().wait()

    with Script(send=[task()], get=[task()], cancel=[hang]) as script, Gateway(tmp_path, f"x={script.url}") as own:
        caller = Caller(own.base("x"), "1.0")
        sent = caller.send("go", wait=False)
        visit(page, own, f"tasks?id={sent.id}")
        press(page, "Cancel task")
        expect(page.get_by_text("Canceling.")).to_be_visible()
        expect(page.get_by_text("did not answer. The task goes on.")).to_be_visible()
        expect(page.get_by_text("Canceling.")).to_be_hidden()
        expect(page.get_by_role("heading", level=1)).to_have_text("x working")
        assert (caller.get(sent.id).state, len(script.calls("tasks/cancel"))) == ("working", 1)
