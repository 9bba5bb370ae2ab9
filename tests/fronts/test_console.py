"""The console's flows, in Chromium."""

import base64
import json
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.accounts import configured, new_key, office
from tests.support.bridges import Pipes
from tests.support.browser import check_accessible, element_count, expect_state, press, say, tab_to, visit
from tests.support.caller import Caller, fetch
from tests.support.configs import scripted
from tests.support.hubs import ECHO, SCRIPTED
from tests.support.many import add_personas, add_tasks
from tests.support.model import ScriptedModel
from tests.support.processes import ANYA2A, ROOT, Gateway, Server, eventually, run_cli, scratch_env
from tests.support.scripts import Script, card, chunk, status, task
from tests.support.site import Site

TALKERS = ROOT / "tests/agents/talkers.py"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    home = tmp_path_factory.mktemp("demo")
    with Server([*ANYA2A, "demo", "--port", "0"], home, {"ANYA2A_DB": str(home / "demo.db")}) as demo:
        demo.db = home / "demo.db"
        eventually(lambda: f"The console is at {demo.url}console\n" in demo.output, 90)
        yield demo
        assert "Traceback" not in demo.output


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    talkers = [f"{name}={TALKERS}:{name}" for name in ("flood", "rewriter", "fidget")]
    with Gateway(tmp_path_factory.mktemp("gateway"), f"scripted={SCRIPTED}", f"echo={ECHO}", *talkers) as gateway:
        yield gateway
        assert "Traceback" not in gateway.output


def snippets(page):
    names = ("curl", "Python", "MCP client", "Chat client")
    return {name: page.get_by_label(f"{name} snippet").text_content() for name in names}


def check_snippets(page, home, answer, **env):
    """Each one is run as it is shown."""
    shown = snippets(page)
    server = json.loads(shown.pop("MCP client"))["mcpServers"]["anya2a"]
    for name, code in shown.items():
        command = [sys.executable if name == "Python" else "sh", "-c", code]
        done = subprocess.run(command, env=scratch_env(home, **env), capture_output=True, text=True)
        assert answer in done.stdout, (name, done)
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    headers = {k: v.replace("YOUR_KEY", env["ANYA2A_KEY"]) for k, v in server.get("headers", {}).items()}
    headers["Accept"] = "application/json, text/event-stream"
    call = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
    assert fetch(server["url"], "POST", call, headers).headers["Mcp-Session-Id"]


# Agents


def test_an_agent_shows_what_it_really_speaks_and_how_to_call_it(page, demo, tmp_path):
    visit(page, demo)
    legacy = page.locator("article", has_text="legacy")
    expect(legacy).to_contain_text(re.compile(r"healthy.*SpeaksA2A 0\.1Skillspoet"))
    expect(page.locator("article", has_text="Books a table")).to_contain_text("ready")
    legacy.get_by_role("heading").get_by_role("link").click()
    expect(page.locator("tbody tr")).to_have_text([re.compile(each) for each in ("0.3no", "1.0no", "0.1yes")])
    expect(page.locator("main")).to_contain_text("Fix: State protocolVersion.")
    check_snippets(page, tmp_path, "Hello gets one whole answer")
    page.get_by_role("button", name="Copy").nth(1).click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("() => navigator.clipboard.readText()") == snippets(page)["Python"]
    assert all(url.startswith(demo.url) for url in page.requested)


# Chat


def test_a_reply_has_markdown_an_image_a_file_and_data_about_an_upload(page, demo):
    visit(page, demo, "chat?agent=analyst")
    with page.expect_file_chooser() as choosing:
        press(page, "Attach")
    uploads = {"fruit.txt": b"pear pear fig", "unwanted.txt": b"plum"}
    choosing.value.set_files([{"name": k, "mimeType": "text/plain", "buffer": v} for k, v in uploads.items()])
    press(page, "Remove unwanted.txt")
    say(page, "pear")
    for _ in ("as it streamed", "after a reload"):
        expect_state(page, "completed")
        expect(page.locator(".user")).to_contain_text(re.compile("pear.*fruit.txt13 bytes"))
        expect(page.get_by_role("heading", name="Word report")).to_be_visible()
        expect(page.locator(".prose strong")).to_have_text("4 words")
        expect(page.locator(".prose td")).to_have_text(["pear", "3", "fig", "1"])
        expect(page.get_by_role("img", name="chart.svg")).to_have_js_property("naturalWidth", 320)
        assert json.loads(page.get_by_label("Data").text_content()) == {"words": 4, "different": 2}
        with page.expect_download() as saving:
            press(page, "Download words.csv")
        assert Path(saving.value.path()).read_text() == "word,times\npear,3\nfig,1\n"
        page.reload()
    say(page, "!!!")
    expect_state(page, "failed", tasks=2)
    expect(page.locator(".reason")).to_contain_text("There are no words in that.")


def test_a_question_is_answered_on_its_task_and_the_conversation_is_kept(page, demo):
    visit(page, demo, "chat?agent=booking")
    say(page, "A table for tonight")
    expect(page.locator(".question")).to_have_text("For how many people?")
    page.get_by_role("textbox", name="Message").fill("five")
    page.reload()  # The draft is kept too.
    press(page, "Answer")
    expect_state(page, "completed")
    page.get_by_role("link", name="New conversation").click()
    expect(page.get_by_text("Say something to booking.")).to_be_visible()
    page.get_by_role("link", name="A table for tonight").click()
    said = ["A table for tonight", "For how many people?", "five", "Booked a table for five."]
    expect(page.locator(".user, .agent")).to_have_text(said)


@pytest.mark.parametrize(
    ("choice", "said"),
    [("Approve", ["Approved", "Deployed, or so I pretend."]), ("Deny", ["Denied", "Nothing was deployed."])],
)
def test_an_approval_is_answered_with_a_button(page, demo, choice, said):
    visit(page, demo, "chat?agent=deployer")
    say(page, "billing")
    expect(page.locator(".question")).to_contain_text(re.compile('Deploy to production.*"service": "billing"', re.S))
    page.reload()
    press(page, choice)
    expect_state(page, "completed")
    assert page.locator(".user, .agent").all_text_contents()[2:] == said
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)


def test_a_reload_in_mid_answer_loses_nothing_and_the_task_can_be_canceled(page, demo):
    visit(page, demo, "chat?agent=countdown")
    say(page, "go")
    expect(page.locator(".prose")).to_contain_text("120…")
    page.reload()
    expect_state(page, "working")
    say(page, "too soon")
    expect(page.get_by_role("alert").filter(has_text="still working")).to_be_visible()
    seen = len(page.locator(".prose").text_content().split())
    expect(page.locator(".prose")).to_contain_text(f"{120 - seen}…")
    press(page, "Cancel task")
    expect_state(page, "canceled")
    numbers = page.locator(".prose").text_content().split()
    assert numbers == [f"{120 - at}…" for at in range(len(numbers))]


def test_a_hidden_tab_gives_up_its_connection_and_catches_up_later(page, demo):
    hide = """(value) => {
      Object.defineProperty(document, "hidden", { value, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"));
    }"""
    booking = Caller(f"{demo.url}api/a2a/booking/", "1.0")
    asked = booking.send("A table")
    visit(page, demo, f"chat?agent=booking&context={asked.context}")
    expect_state(page, "input-required")
    with page.expect_event("requestfailed", lambda request: "/transcript" in request.url):
        page.evaluate(hide, True)
    booking.send("nine", task=asked.id)
    page.evaluate(hide, False)
    expect(page.locator(".user, .agent").last).to_have_text("Booked a table for nine.")


def test_text_that_an_agent_takes_back_is_replaced_and_data_is_shown_once_and_exactly(page, gateway, tmp_path):
    visit(page, gateway, "chat?agent=rewriter")
    say(page, str(tmp_path / "go"))
    expect(page.locator(".agent")).to_have_text("A first draft.")
    (tmp_path / "go").touch()
    expect(page.locator(".agent")).to_have_text("The final word.")

    message = {"messageId": "m", "role": "ROLE_USER", "parts": [{"data": {"n": 2**64 + 1}}]}
    sent = fetch(f"{gateway.base('echo')}rest/message:send", "POST", {"message": message}).json["task"]
    visit(page, gateway, f"tasks?id={sent['id']}")
    expect(page.locator(".agent")).to_have_text(f'{{ "n": {2**64 + 1} }}Copy')


def test_a_long_conversation_loads_a_page_at_a_time_in_order(page, gateway):
    for number in range(27):
        Caller(gateway.base("echo"), "1.0").send(f"m{number}", context="long")
    visit(page, gateway, "chat?agent=echo&context=long")
    expect(page.locator(".user")).to_have_text([f"m{number}" for number in range(2, 27)])
    press(page, "Show earlier messages")
    expect(page.locator(".agent")).to_have_text([f"m{number}" for number in range(27)])


def test_each_state_says_what_to_do_and_a_chat_outlives_its_gateway(page, tmp_path):
    with configured(tmp_path, [scripted()], limits={"body": 4000}) as gateway:
        for place, advice in {
            "tasks": "There are no tasks yet.Send a message",
            "tasks?state=failed": "Clear the filters",
            "tasks?id=nothing": "Task not foundBack to tasks",
            "tasks?page=bad": "not one of ours.Back to tasks",
            "overview": "There were no calls in this time.Send a message",
            "agents?id=nobody": "There is no such agent.Back to agents",
            "chat?agent=nobody": "Choose another",
            "personas": "Personas need a model",
            "chat": "Say something to scripted.",
        }.items():
            visit(page, gateway, place)
            expect(page.locator("main")).to_contain_text(advice, use_inner_text=False)
        page.locator("[type=file]").set_input_files({"name": "big", "mimeType": "", "buffer": b"x" * 3001})
        expect(page.get_by_text("The gateway takes 3,000 bytes of files")).to_be_visible()
        say(page, "ask")
        expect_state(page, "input-required")

        gateway.kill()
        expect(page.get_by_text("Nothing is lost. Trying again…")).to_be_visible()
        say(page, "blue")
        expect(page.get_by_text("The gateway does not answer. Check that it is running.")).to_be_visible()
        gateway.start()
        press(page, "Answer")
        expect(page.locator(".user, .agent")).to_have_text(["ask", "Which one?", "blue", "You chose blue."])
        expect(page.locator(".alert:visible")).to_have_count(0)

        gateway.kill()
        page.get_by_role("link", name="Tasks").click()
        expect(page.get_by_role("button", name="Try again")).to_be_visible()
        gateway.start()
        gateway.process.send_signal(signal.SIGSTOP)
        press(page, "Try again")
        expect(page.get_by_role("status")).to_contain_text("If this stays, check that the gateway is running")
        gateway.process.send_signal(signal.SIGCONT)
        expect(page.locator("tbody tr")).to_have_count(1)


# Tasks and the overview

#: All of the HiveMind plugin but its bus.
SATELLITE = """
import asyncio, contextlib, sys
from anya2a._wiring.voice import voice_for
from anya2a._fronts.voice.voice import Utterance

async def main():
    async with contextlib.aclosing(voice_for({"agent_url": sys.argv[1]}, None)) as voice:
        await voice.answer(Utterance("spoken to HiveMind", "en-GB", "kitchen", "session"), asyncio.Queue().put)

asyncio.run(main())
"""


def test_the_list_shows_other_processes_tasks_as_they_come_and_filters_them(page, demo, tmp_path):
    (tmp_path / "agents.json").write_text(json.dumps({"providers": [scripted("countdown")]}))
    visit(page, demo, "tasks")
    rows = page.locator("tbody tr")
    expect(rows.first).to_be_visible()
    assert run_cli(tmp_path, "send", "countdown", "fail from the CLI", "--db", demo.db).returncode == 1
    expect(rows.first).to_contain_text("failedcountdownfail from the CLI")
    env = scratch_env(tmp_path, ANYA2A_DB=str(demo.db))
    subprocess.run([sys.executable, "-c", SATELLITE, f"{demo.url}api/a2a/count/"], env=env, check=True)
    expect(rows.filter(has_text="spoken to HiveMind")).to_have_count(1)  # The plugin's own is of no agent here.
    with Pipes(tmp_path, "--db", demo.db) as bridge:
        bridge.start("send_message", agent_id="countdown", message="hold")
        expect(rows.first).to_contain_text("workingcountdownhold")

        page.reload()
        page.get_by_label("Agent", exact=True).select_option(label="countdown")
        expect(rows.filter(has_not_text="countdown")).to_have_count(0)
        expect(rows.filter(has_text="fail from the CLI")).to_have_count(1)
        page.get_by_label("State").select_option("working")
        expect(rows).to_have_count(1)
        rows.get_by_role("link").click()
        expect(page.locator(".agent")).to_have_text("first")
        press(page, "Cancel task")
        expect(page.get_by_role("heading", level=1)).to_have_text("countdown canceled")
        expect(page.locator(".timeline .badge").last).to_have_text("canceled")


def test_a_task_opens_as_a_timeline_with_each_event_in_any_dialect(page, demo):
    sent = Caller(f"{demo.url}api/a2a/poet/", "0.3").send("the sea")
    visit(page, demo, "tasks")
    page.get_by_label("Find tasks").fill(sent.id)
    page.keyboard.press("Enter")
    expect(page.locator(".timeline .badge")).to_have_text(["user", "submitted", "working", "text", "completed"])
    run = page.locator(".timeline li").nth(3)
    expect(run).to_contain_text(re.compile(r"^\+[\d.]+ m?stextWhatever tongue.*12 chunks, [\d.]+ m?s"))
    run.locator("summary").click()
    shown = run.get_by_label("Event as JSON")
    expect(shown).to_contain_text(re.compile('"artifactUpdate".*"Whatever "', re.S))
    run.get_by_label("Event", exact=True).fill("5")
    page.keyboard.press("Enter")
    for dialect, mark in {"0.3": '"kind": "artifact-update"', "0.1": '"index": 0'}.items():
        run.get_by_role("combobox").select_option(dialect)
        expect(shown).to_contain_text(mark)
        assert json.loads(shown.text_content())["artifact"]["parts"][0]["text"] == "tongue "
    page.get_by_role("link", name="Open in chat").click()
    expect(page.locator(".chat .agent")).to_contain_text("the sea gets one whole answer.")


def test_a_long_timeline_comes_in_pages(page, gateway):
    visit(page, gateway, f"tasks?id={Caller(gateway.base('fidget'), '1.0').send('go').id}")
    for rows in (200, 400):
        expect(page.locator(".timeline li")).to_have_count(rows)
        press(page, "Show later events")
    expect(page.locator(".timeline li")).to_have_count(454)
    expect(page.get_by_role("button", name="Show later events")).to_be_hidden()


def test_the_overview_charts_calls_failures_and_latency(page, demo):
    def figures():
        text = page.locator("article", has=page.get_by_role("heading", name="analyst")).all_text_contents()
        return [int(found[1]) if (found := re.search(rf"(\d+) {noun}", str(text))) else 0 for noun in ("call", "fail")]

    visit(page, demo, "overview?hours=24")
    expect(page.locator("article", has_text="legacy")).to_contain_text(re.compile(r"[\d.]+ m?s mean, [\d.]+ m?s max"))
    calls, failures = figures()
    for text in ("words", "!", "?"):
        Caller(f"{demo.url}api/a2a/analyst/", "1.0").send(text)
    analyst = page.locator("article", has_text="analyst")
    expect(analyst).to_contain_text(f"{calls + 3} calls")
    assert figures() == [calls + 3, failures + 2]
    for chart in ("calls", "failures", "latency"):
        assert analyst.locator(f".{chart} i[title]").last.bounding_box()["height"] > 2
    analyst.get_by_role("link", name="failures").click()
    expect(page.locator("tbody .badge")).to_have_text(["failed"] * (failures + 2))


# Personas and accounts


def test_an_account_signs_in_and_makes_edits_and_deletes_a_persona(page, tmp_path):
    with ScriptedModel("Welcome, *traveller*.", "We are closed.") as model:
        models = {name: {"baseUrl": model.base_url, "name": name} for name in ("small", "large")}
        providers = [scripted(), scripted("bos", owner="bo")]
        with configured(tmp_path, providers, models, auth={"apiKeys": True}) as gateway:
            key = new_key(gateway, "ann")
            visit(page, gateway, "personas")
            for typed, told in {"clé": "That is not a key.", key + "0": "That key was refused.", key: "ann"}.items():
                page.get_by_label("API key").fill(typed)
                page.keyboard.press("Enter")
                expect(page.locator("body")).to_contain_text(told)
            expect(page.get_by_text("You have no personas yet.")).to_be_visible()

            page.get_by_role("link", name="New persona").click()
            page.get_by_label("Name", exact=True).fill("Innkeeper")
            page.get_by_label("Instructions").fill("You keep the inn.")
            page.get_by_role("combobox", name="Model").select_option("large")
            press(page, "Add a skill")
            page.keyboard.type("r" * 301)
            expect(page.get_by_label("Agent to call").locator("option")).to_have_text(["scripted"])
            press(page, "Add agent")
            press(page, "Save")
            expect(page.get_by_role("alert")).to_contain_text("This is not a valid persona")
            page.get_by_label("Skill id").fill("rooms")
            press(page, "Save")
            page.get_by_role("link", name="Chat: Innkeeper").click()
            say(page, "Hello")
            expect(page.locator(".agent em")).to_have_text("traveller")
            chat = page.url

            visit(page, gateway, "personas")
            page.get_by_role("link", name="Edit: Innkeeper").click()
            expect(page.get_by_label("Skill id")).to_have_value("rooms")
            page.get_by_label("Instructions").fill("The inn is shut.")
            press(page, "Remove scripted")
            press(page, "Save")
            expect(page.get_by_role("link", name="New persona")).to_be_visible()
            page.goto(chat)
            page.reload()
            expect_state(page, "completed")
            say(page, "A room?")
            expect(page.locator(".agent").last).to_have_text("We are closed.")
            asked = [(each["model"], each["messages"][0]["content"], "tools" in each) for each in model.requests]
            assert asked == [("large", "You keep the inn.", True), ("large", "The inn is shut.", False)]

            visit(page, gateway, "agents?id=scripted")
            assert key not in str(snippets(page))
            check_snippets(page, tmp_path, "Hello", ANYA2A_KEY=key)

            visit(page, gateway, "personas")
            page.get_by_role("link", name="Edit: Innkeeper").click()
            page.once("dialog", lambda dialog: dialog.accept())
            press(page, "Delete")
            expect(page.get_by_text("You have no personas yet.")).to_be_visible()
            press(page, "Sign out")
            expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
            assert page.evaluate("() => sessionStorage.length + localStorage.length") == 0

            visit(page, gateway, "tasks")
            page.reload()
            page.get_by_label("API key").fill(key)
            page.keyboard.press("Enter")
            expect(page.locator("tbody tr")).to_have_count(5)  # Two chats, and three snippets.
            office(gateway, "keys", "revoke", key)
            expect(page.get_by_text("That key was refused.")).to_be_visible()
            assert not any(key in url for url in page.requested)


# What must stay inert


def test_nothing_that_an_agent_says_runs_or_loads(page, tmp_path):
    async def anything(request):
        return 204

    with Site(anything) as outside:
        url = outside.url
        markup = f"<img src='{url}tag' onerror='document.title=1'><script>document.title=1</script>"
        svg = f'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9" onload="fetch(\'{url}svg\')">'
        svg += f'<image href="{url}nested" width="9" height="9"/></svg>'
        text = (
            f"{markup}\n\n<link rel=prefetch href={url}link><style>@import '{url}css';</style>\n\n"
            "[a](javascript:alert(1)) [b](JaVaScRiPt&#58;alert(1)) <javascript:alert(1)> [c](data:text/html,x)"
            f" [d](//127.0.0.1:{outside.port}/) [e](/api/agents) [f](ssh://127.0.0.1) [page]({url}page)\n\n"
            f"![pixel]({url}pixel.png) ![by reference][r]\n\n[r]: {url}reference.png"
        )
        files = [
            {"name": markup, "mimeType": "image/svg+xml", "bytes": base64.b64encode(svg.encode()).decode()},
            {"name": "page.html", "mimeType": "text/html", "bytes": base64.b64encode(markup.encode()).decode()},
            {"name": "odd", "mimeType": f"image/png,{url}type", "bytes": "AAAA"},
            {"name": "far.png", "mimeType": "image/png", "uri": f"{url}far.png"},
            {"name": "script", "uri": "javascript:alert(1)"},
        ]
        parts = [*({"kind": "file", "file": file} for file in files), {"kind": "data", "data": {markup: markup}}]
        attached = chunk("", False) | {"artifact": {"artifactId": markup, "parts": parts}}
        asks = status("input-required", markup)
        approval = {"tool": markup, "title": markup, "input": markup}
        asks["status"]["message"]["parts"].append({"kind": "data", "data": {"approval": approval}})
        skill = {"id": markup, "name": markup, "description": markup, "examples": [markup, "'; touch pwned; '"]}
        claims = card(name=markup, description=markup, skills=[skill], iconUrl=f"{url}icon", preferredTransport=markup)
        claims["additionalInterfaces"] = [{"url": "/", "transport": "JSONRPC"}]
        reply = [task(), status("working", markup), chunk(text, False), attached, asks]
        with Script(claims, stream=[reply], get=[-32001]) as script, Gateway(tmp_path, f"x={script.url}") as gateway:

            def check_inert():
                expect(page.locator("main")).to_contain_text(markup[:40])
                assert not page.locator("main :is(script, style, link, iframe, svg, [onerror])").count()
                assert all(src.startswith("data:") for src in page.eval_on_selector_all("[src]:not(script)", _SRC))
                links = set(page.eval_on_selector_all("main a", "all => all.map(each => each.href)"))
                return {each.removeprefix(url) for each in links if not each.startswith(f"{gateway.url}console#/")}

            visit(page, gateway, "chat?agent=x")
            say(page, markup)
            expect_state(page, "input-required")
            expect(page.locator(".agent img")).to_have_js_property("naturalWidth", 9)
            offered = {"page", "pixel.png", "reference.png", "far.png", "tag", "link", "css"}
            assert check_inert() == offered
            with page.expect_download():
                press(page, "Download page.html")
            page.get_by_role("link", name="Timeline").click()
            page.locator(".timeline summary").nth(-2).click()
            expect(page.get_by_label("Event as JSON")).to_contain_text("onerror")
            expect_state(page, "input-required")
            assert check_inert() == offered
            for place, drawn in {"tasks": "tbody", "agents": "dl", "agents?id=x": ".snippet"}.items():
                visit(page, gateway, place)
                expect(page.locator(drawn).first).to_be_visible()
                assert check_inert() == set()
            assert not re.search("pwned|onerror", str(snippets(page)))
            assert page.title().startswith(markup)
            assert outside.seen == []
            assert all(each.startswith((gateway.url, "blob:")) for each in page.requested)

            # Should the page's own code ever slip, the policy still holds.
            assert "TrustedHTML" in page.evaluate(_SLIP, url)
            eventually(lambda: page.wait_for_timeout(20) or page.faults)
            page.faults.clear()
            assert outside.seen == []

            page.go_back(), page.go_back(), page.go_back()
            with page.context.expect_event("request", lambda request: request.url == f"{url}page"):
                page.get_by_role("link", name="page", exact=True).click()
            [asked] = eventually(lambda: page.wait_for_timeout(20) or outside.seen)
            assert (asked.path, asked.headers.get("Referer")) == ("/page", None)


_SRC = "all => all.map(each => each.src)"
_SLIP = """async (url) => {
  const image = Object.assign(new Image(), { src: url + "slip" });
  await new Promise((resolve) => (image.onerror = image.onload = resolve));
  try { document.body.innerHTML = "<b>" } catch (error) { return error.message }
}"""


# Size


@pytest.mark.parametrize(("shape", "most_elements"), [("paragraphs", 900), ("one-line", 100)])
def test_a_reply_of_20000_chunks_is_drawn_whole_in_few_elements(page, gateway, tmp_path, shape, most_elements):
    visit(page, gateway, "chat?agent=flood")
    say(page, f"{shape} {tmp_path / 'go'}")
    expect(page.locator(".prose")).to_contain_text("w10000")
    first = page.locator(".prose > p").first.element_handle()
    page.keyboard.type("typed meanwhile")
    (tmp_path / "go").touch()
    expect_state(page, "completed")
    assert re.findall(r"w\d+", page.locator(".prose").inner_text()) == [f"w{number}" for number in range(20_000)]
    assert first.evaluate("block => block.isConnected") == (shape == "paragraphs")  # Finished blocks are left alone.
    assert element_count(page) < most_elements
    expect(page.get_by_role("textbox", name="Message")).to_have_value("typed meanwhile")
    expect(page.locator(".state")).to_be_in_viewport()
    page.get_by_role("link", name="Timeline").click()
    expect(page.locator(".timeline li")).to_have_count(5)
    expect(page.locator(".timeline")).to_contain_text("20,001 chunks")


@pytest.mark.heavy
def test_100000_tasks_and_1000_personas_are_shown_a_page_at_a_time(page, tmp_path):
    with configured(
        tmp_path, [scripted(f"a{n}") for n in range(4)], {"m": {"baseUrl": "http://127.0.0.1:9/v1", "name": "m"}}
    ) as gateway:
        add_tasks(gateway.db, 100_000, int(time.time() * 1000))
        add_personas(gateway.db, 1000)
        gists = page.locator("tbody a")
        visit(page, gateway, "tasks")
        expect(gists).to_have_text([f"job {number}" for number in range(25)])
        expect(page.get_by_text("100,000 tasks")).to_be_visible()
        press(page, "Older")
        expect(gists).to_have_text([f"job {number}" for number in range(25, 50)])
        page.get_by_label("State").select_option("failed")
        expect(gists).to_have_text([f"job {number}" for number in range(0, 250, 10)])
        expect(page.get_by_text("More than 1,000 tasks")).to_be_visible()
        visit(page, gateway, "overview?hours=168")
        expect(page.locator("article")).to_contain_text(["25,000 calls"] * 4)
        assert element_count(page) < 500
        for place in ("personas", "agents"):
            page.requested.clear()
            visit(page, gateway, place)
            page.get_by_label(f"Find {place}").wait_for()
            expect(page.locator("article")).to_have_count(24)
            press(page, "Show more")
            expect(page.locator("article")).to_have_count(48)
            page.get_by_label(f"Find {place}").fill("extra 999")
            expect(page.locator("article")).to_contain_text(["ready" if place == "agents" else "Extra 999"])
            assert len(page.requested) < 60


# Ways in


def test_a_keyboard_alone_reaches_an_approval_and_its_events(page, demo):
    visit(page, demo)
    tab_to(page, page.get_by_role("link", name="Chat: deployer"))
    expect(page.get_by_role("textbox", name="Message")).to_be_focused()
    page.keyboard.type("keys\n")
    tab_to(page, page.get_by_role("button", name="Approve"), "Shift+Tab")
    expect_state(page, "completed")
    tab_to(page, page.get_by_role("link", name="Tasks"), "Shift+Tab")
    row = page.get_by_role("link", name="keys", exact=True)
    row.focus()
    Caller(f"{demo.url}api/a2a/count/", "1.0").send("a newer task")
    expect(page.get_by_text("Paused while you are in the list.")).to_be_visible()
    expect(row).to_be_focused()
    page.keyboard.press("Enter")
    tab_to(page, page.locator(".timeline summary").first)
    expect(page.get_by_label("Event as JSON")).to_contain_text('"keys"')


_CONTRAST = """() => {
  const paint = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const light = (...colours) => {
    for (const colour of colours) Object.assign(paint, { fillStyle: colour }).fillRect(0, 0, 1, 1);
    const [r, g, b] = [...paint.getImageData(0, 0, 1, 1).data].map((value) => (value / 255) ** 2.2);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (each) => each ? [...behind(each.parentElement), getComputedStyle(each).backgroundColor] : [];
  const texts = [...document.querySelectorAll("body *")].filter((each) => each.firstChild?.nodeType === 3);
  const ratios = texts.map((each) => light(...behind(each)) / light(getComputedStyle(each).color));
  return [light(...behind(document.body)) < 0.5, Math.min(...ratios.map((ratio) => Math.max(ratio, 1 / ratio)))];
}"""


@pytest.mark.parametrize("by_checker", [False, pytest.param(True, marks=pytest.mark.heavy)])
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_page_fits_a_phone_and_can_be_read_in_light_and_dark(page, demo, scheme, by_checker):
    sent = Caller(f"{demo.url}api/a2a/analyst/", "1.0").send("long" * 100)
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme=scheme)
    for place, drawn in {
        "agents": "article dl",
        "agents?id=legacy": ".snippet",
        f"chat?agent=analyst&context={sent.context}": ".chat figure",
        "inbox": "h1",
        "tasks": ".tasks",
        f"tasks?id={sent.id}": ".columns figure",
        "overview": ".bars",
        "personas": ".narrow",
    }.items():
        visit(page, demo, place)
        expect(page.locator(drawn).first).to_be_visible()
        assert page.evaluate("() => document.documentElement.scrollWidth") == 360, place
        dark, contrast = page.evaluate(_CONTRAST)
        assert (dark, contrast >= 4.5) == (scheme == "dark", True), (place, contrast)
        if by_checker:
            check_accessible(page)


MOUNTED = """
import socket, anya2a, uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount

gateway = anya2a.create_app({"shout": lambda turn: turn.text.upper()}, config={}, db="mounted.db")
listener = socket.create_server(("127.0.0.1", 0))
print(f"listening on http://127.0.0.1:{listener.getsockname()[1]}/")
uvicorn.Server(uvicorn.Config(Starlette(routes=[Mount("/it's/here", gateway)]))).run([listener])
"""


def test_it_works_under_a_prefix_with_or_without_a_closing_slash(page, tmp_path):
    with Server([sys.executable, "-c", MOUNTED], tmp_path) as server:
        for path in ("console", "console/"):
            page.goto(f"{server.url}it's/here/{path}#/chat")
            say(page, "hello")
            expect(page.locator(".agent")).to_have_text("HELLO")
        page.goto(f"{server.url}it's/here/console/#/agents?id=shout")
        check_snippets(page, tmp_path, "HELLO")
