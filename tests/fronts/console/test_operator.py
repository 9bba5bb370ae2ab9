"""What an operator sees in the console, what no one else does, and a retry as an account makes it."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from tests.support.accounts import AUTH, configured, token_of
from tests.support.browser import check_accessible, open_tab, sign_in, tab_to, visit
from tests.support.caller import Caller, bearer, fetch
from tests.support.configs import scripted
from tests.support.deployments import function, holding, settled
from tests.support.processes import eventually, free_port
from tests.support.scripts import Script, task

DOWN = f"http://127.0.0.1:{free_port()}"


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    auth = {"jwt": AUTH["jwt"] | {"groupsClaim": "groups"}, "operators": ["op"]}
    with Script(get=[-32001], send=[task("completed", id="their-id")]) as script:
        pool = {"type": "a2a", "name": "pool", "baseUrl": [DOWN, script.url], "allow": ["group:hr"]}
        providers = [scripted(), function("fragile", "askers", allow=["group:hr"]), function("delegate", "teams"), pool]
        providers.append({"type": "a2a", "name": "gone", "baseUrl": DOWN})
        limits = {"tasks": 1, "requestsPerSecond": 1e6}
        with configured(tmp_path_factory.mktemp("operator"), providers, auth=auth, limits=limits) as gateway:
            yield gateway


def token(owner, *groups):
    return token_of(owner, groups=["hr", *groups])


def send(gateway, owner, agent, text):
    return Caller(gateway.base(agent), "1.0", token(owner)).send(str(text))


def ask(gateway, key, path):
    return fetch(f"{gateway.url}console/api/{path}", "POST" if path.endswith("/retry") else "GET", headers=bearer(key))


def trail(gateway, task):
    found = fetch(f"{gateway.url}api/audit?action=retry&task={task}", headers=bearer(token_of("op"))).json["entries"]
    return sorted((each["account"], each["reason"] or "") for each in found)


def test_retries_at_one_instant_make_one_task_with_the_rights_of_now(gateway, tmp_path):
    failed = send(gateway, "al", "fragile", tmp_path / "file").id
    (tmp_path / "file").write_text("mended")
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: ask(gateway, token("al", "new"), f"tasks/{failed}/retry"), range(4)))
    [made] = {each.json["id"] for each in replies}
    assert settled(Caller(gateway.base("fragile"), "1.0", token("al")), made).text == "mended ('hr', 'new')"
    assert (tmp_path / "file.counted").read_text() == "once\n"
    assert (ask(gateway, token("al"), "tasks").json["total"], trail(gateway, failed)) == (2, [("al", "")])


def test_a_retry_is_refused_without_the_agent_past_the_limit_and_to_anyone_else(gateway, tmp_path):
    failed = send(gateway, "bo", "fragile", tmp_path / "file").id
    path, busy = f"tasks/{failed}/retry", Caller(gateway.base("scripted"), "1.0", token("bo"))
    held = holding(busy)
    keys = [token_of("bo"), token("bo"), token("cy"), token("op")]
    assert [ask(gateway, key, path).status for key in keys] == [409, 429, 404, 404]
    others = [(who, "another account's task") for who in ("cy", "op")]
    expected = [("bo", "not allowed"), ("bo", "too many tasks running"), *others]
    eventually(lambda: trail(gateway, failed) == expected)
    busy.cancel(held)
    assert ask(gateway, token("bo"), path).status == 200


def test_a_task_that_another_called_is_retried_only_with_its_tree(gateway, tmp_path):
    root = send(gateway, "ida", "delegate", f"fragile {tmp_path / 'file'}").id
    [child] = ask(gateway, token("ida"), "tasks?agent=fragile/default").json["tasks"]
    refused = ask(gateway, token("ida"), f"tasks/{child['id']}/retry")
    assert (child["parent"], child["state"], refused.status) == (root, "failed", 409)
    assert "first task of its tree" in refused.json["error"]["message"]


def test_no_one_else_is_given_any_of_the_operators_view(gateway, tmp_path):
    failed = send(gateway, "di", "fragile", tmp_path / "file").id
    lists = [f"{route}?owner={owner}" for route in ("tasks", "overview", "agents") for owner in ("*", "al")]
    for path in ("accounts", "replicas", "tasks?owner=*&find=file", *lists):
        assert [ask(gateway, token(who), path).status for who in ("di", "op")] == [403, 200], path
    assert ask(gateway, token("di"), "tasks?owner=di").json["total"] == 1
    for path, mark in {f"tasks/{failed}/tree": "FileNotFoundError", "session": "'operator': True"}.items():
        assert [mark in str(ask(gateway, token(who), path).json) for who in ("di", "op")] == [False, True]
    tree = f"tasks/{send(gateway, 'di', 'pool', 'hello').id}/tree"
    assert [ask(gateway, token(who), tree).json["remoteId"] for who in ("di", "op")] == [None, "their-id"]
    pool = ask(gateway, token("di"), "agents/pool").json
    assert pool["remote"] and DOWN not in str(pool) and "replica" not in str(pool)


def test_an_owner_retries_from_the_tree_once_and_sees_usage_but_no_traceback(page, gateway, tmp_path):
    failed = send(gateway, "ed", "fragile", tmp_path / "file").id
    sign_in(page, gateway, token("ed"), f"tasks?id={failed}")
    expect(page.locator(".tree li").nth(1)).to_contain_text(re.compile("_count_words.*1,200 input tokens · 30 output"))
    expect(page.locator(".heading", has_text="Steps and calls")).to_contain_text("2 steps · 0 calls · 1,200 input")
    expect(page.locator("body")).not_to_contain_text(re.compile("FileNotFound|Operator|Audit"), use_inner_text=True)
    (tmp_path / "file").write_text("mended")
    page.get_by_role("button", name="Retry").dblclick()
    expect(page.get_by_role("link", name="Open the retry")).to_be_focused()
    page.reload()
    page.get_by_role("link", name="Open the retry").click()
    expect(page.locator(".agent")).to_contain_text("mended")
    expect(page.locator(".tree .badge")).to_have_text(["completed", "kept", "completed"])
    expect(page.get_by_role("heading", level=1)).to_have_text("fragile completed retry")
    page.get_by_role("link", name=failed).click()
    expect(page.get_by_role("heading", level=1)).to_have_text("fragile failed")
    assert ask(gateway, token("ed"), "tasks").json["total"] == 2
    visit(page, gateway, "operator")
    expect(page.get_by_role("alert")).to_contain_text("Only an operator")


def test_an_operator_goes_by_keyboard_from_an_account_to_a_traceback_a_cancel_and_the_trail(page, gateway, tmp_path):
    send(gateway, "fay", "fragile", tmp_path / "missing")
    asked = send(gateway, "fay", "scripted", "ask fay").id
    send(gateway, "gus", "scripted", "ask gus")
    sign_in(page, gateway, token_of("op"), "operator")
    expect(page.locator("tbody tr")).to_have_text([re.compile(f"^downpool{DOWN}.*[a-z]"), re.compile("^uppool")])
    page.get_by_label("Find accounts").fill("fay")
    tab_to(page, page.get_by_role("link", name="Overview: fay"))
    expect(page.locator("article")).to_contain_text(["1 call"] * 2)
    tab_to(page, page.get_by_role("link", name="1 failure"))
    expect(page.locator("tbody tr")).to_have_text([re.compile("^failedfayfragile")])
    tab_to(page, page.locator("tbody a"))
    expect(page.get_by_label("Traceback")).to_contain_text(re.compile("askers.py.*FileNotFoundError", re.S))
    expect(page.get_by_text("Only the task's own account can retry it.")).to_be_visible()
    traceback = page.get_by_label("Traceback").element_handle()
    eventually(lambda: traceback.evaluate("pre => pre.scrollHeight - pre.scrollTop - pre.clientHeight < 2"))
    visit(page, gateway, "agents?id=gone")
    expect(page.get_by_text("run this where the gateway runs: anya2a doctor gone")).to_be_visible()
    visit(page, gateway, "tasks?find=gus")
    tab_to(page, page.get_by_role("link", name="Look in all accounts"))
    expect(page.locator("tbody a")).to_have_text(["ask gus"])

    open_tab(page, "Inbox")
    expect(page.get_by_text("Nothing is waiting for you.")).to_be_visible()
    page.get_by_label("Account").select_option("*")
    expect(page.locator("article")).to_contain_text(["ask gus", "ask fay"])
    page.get_by_label("Account").select_option("fay")
    expect(page.locator("article")).to_contain_text([re.compile("ask fay.*Only fay can answer", re.S)])
    expect(page.get_by_role("textbox")).to_have_count(0)
    tab_to(page, page.get_by_role("button", name="Cancel task"))
    expect(page.locator(".state .badge")).to_have_text("canceled")
    expect(page.locator(".task")).to_be_focused()
    tab_to(page, page.get_by_role("link", name="Timeline"))
    tab_to(page, page.get_by_role("link", name="Audit trail"))
    expect(page.locator("tbody tr").last).to_contain_text(f"faysendtask …{asked[-8:]}")
    page.get_by_label("Action").select_option("cancel")
    expect(page.locator("tbody tr")).to_have_text([re.compile("opcanceltask.*account fayallowed")])


@pytest.mark.parametrize(("scheme", "width"), [("light", 360), pytest.param("dark", 1280, marks=pytest.mark.heavy)])
def test_the_new_pages_fit_and_the_checker_finds_nothing_serious(page, gateway, tmp_path, scheme, width):
    own, other = (send(gateway, who, "fragile", tmp_path / "missing").id for who in ("op", "hal"))
    for who in ("op", "hal"):
        send(gateway, who, "scripted", "ask " + "long" * 50)
    page.set_viewport_size({"width": width, "height": 700})
    page.emulate_media(color_scheme=scheme)
    sign_in(page, gateway, token("op"), "operator")
    for place, drawn in {
        "operator": "tbody .badge",
        f"audit?task={other}": ".audit .badge",
        "tasks?owner=*&find=missing": ".tasks .badge",
        "inbox?owner=*": "article:last-child .state .badge",
        "overview?owner=*": ".bars",
        f"tasks?id={own}": ".state .badge",
    }.items():
        visit(page, gateway, place)
        expect(page.locator(drawn).first).to_be_visible()
        assert page.evaluate("() => document.documentElement.scrollWidth") == width, place
        check_accessible(page)
