"""Nothing that is typed into the console is lost, and a draft stays where it belongs."""

import re

from playwright.sync_api import expect

from tests.support.accounts import AUTH, configured, token_of
from tests.support.browser import expect_state, message_box, open_tab, press, say, visit
from tests.support.configs import scripted


def test_a_reload_keeps_files_and_the_edit_of_an_example(page, gateway):
    visit(page, gateway, "chat?agent=echo&say=example")
    expect(message_box(page)).to_have_value("example")
    message_box(page).fill("edited")
    page.locator("[type=file]").set_input_files({"name": "a.txt", "mimeType": "text/plain", "buffer": b"abc"})
    expect(page.get_by_role("button", name="Remove a.txt")).to_be_visible()
    page.reload()
    press(page, "Send")
    expect(page.locator(".user")).to_have_text(re.compile("^editeda.txt3 bytes"))
    page.get_by_role("link", name="New conversation").click()
    expect(page.get_by_text("Say something to echo.")).to_be_visible()
    expect(message_box(page)).to_have_value("")
    expect(page.get_by_role("button", name="Remove a.txt")).to_have_count(0)


def test_an_answer_stays_in_its_conversation_which_the_chat_tab_returns_to(page, gateway):
    visit(page, gateway, "chat?agent=scripted")
    say(page, "ask")
    expect_state(page, "input-required")
    message_box(page).fill("blue")
    open_tab(page, "Agents")
    page.get_by_label("Find agents").fill("echo")
    page.get_by_role("link", name="echo", exact=True).click()
    expect(page.get_by_role("heading", name="Call it")).to_be_visible()
    page.go_back()
    expect(page.get_by_label("Find agents")).to_have_value("echo")
    expect(page.locator("article")).to_have_count(1)
    open_tab(page, "Chat")
    expect_state(page, "input-required")
    expect(message_box(page)).to_have_value("blue")
    page.get_by_role("link", name="New conversation").click()
    expect(page.get_by_text("Say something to scripted.")).to_be_visible()
    expect(message_box(page)).to_have_value("")


def test_a_personas_text_outlives_its_page_and_a_key_but_not_its_account(page, tmp_path):
    def sign_in(owner):
        page.get_by_label("API key").fill(token_of(owner))
        page.keyboard.press("Enter")

    def lose_the_key():
        page.route("**/api/personas", lambda route: route.fulfill(status=401), times=1)
        press(page, "Save")

    models = {"m": {"baseUrl": "http://127.0.0.1:9/v1", "name": "m"}}
    with configured(tmp_path, [scripted()], models, auth=AUTH) as gateway:
        name = page.get_by_label("Name", exact=True)
        visit(page, gateway, "personas?id=new")
        sign_in("ann")
        name.fill("Unsaved")
        press(page, "Add agent")
        open_tab(page, "Tasks")
        expect(page.get_by_role("heading", name="Tasks")).to_be_visible()
        page.go_back()
        lose_the_key()
        sign_in("ann")
        expect(name).to_have_value("Unsaved")
        expect(page.get_by_role("button", name="Remove scripted")).to_be_visible()
        lose_the_key()
        sign_in("bo")
        expect(name).to_have_value("")
        assert "Unsaved" not in page.evaluate("() => JSON.stringify(sessionStorage)")


def test_files_too_large_for_the_tabs_storage_outlive_a_page_and_are_sent(page, gateway, tmp_path):
    (tmp_path / "big.bin").write_bytes(bytes(4_500_000))
    visit(page, gateway, "chat?agent=scripted&context=large")
    page.locator("[type=file]").set_input_files(tmp_path / "big.bin")
    expect(page.get_by_text("These files are too large to outlive a reload.")).to_be_visible()
    leaves = "() => dispatchEvent(new Event('beforeunload', { cancelable: true }))"
    assert not page.evaluate(leaves)
    open_tab(page, "Inbox")
    expect(page.get_by_role("heading", name="Inbox")).to_be_visible()
    open_tab(page, "Chat")
    expect(page.get_by_role("button", name="Remove big.bin")).to_be_visible()
    say(page, "here")
    expect(page.locator(".user")).to_contain_text("big.bin")
    assert page.evaluate(leaves)
