"""In the console, a failure leads to its cure."""

import re

from playwright.sync_api import expect

from tests.support.accounts import configured
from tests.support.browser import say, visit
from tests.support.caller import Caller, fetch
from tests.support.configs import remote
from tests.support.model import ScriptedModel, failure
from tests.support.processes import Gateway, eventually
from tests.support.scripts import Script
from tests.support.site import rpc_error


def test_the_advice_on_credentials_works_as_written(tmp_path):
    async def get(request):
        return rpc_error(-32001) if request.headers.get("Authorization") == "Bearer right" else 401

    def fixes(*named):
        with Gateway(tmp_path, *named) as gateway:
            findings = fetch(f"{gateway.url}console/api/agents/tok").json["findings"]
        return "".join(each["fix"] for each in findings if each["level"] == "error")

    with Script(get=[get]) as script:
        (tmp_path / "agents.json").write_text(re.search(r"\{.*\}", fixes(f"tok={script.url}"))[0])
        assert fixes().startswith("Set AGENT_TOKEN in the file .env")
        (tmp_path / ".env").write_text("AGENT_TOKEN=right")
        assert fixes() == ""


def test_a_failure_names_its_cause_and_a_chat_links_to_the_findings(page, tmp_path):
    with Script(get=[500], send=[500]) as script, ScriptedModel(failure(401, "no")) as model:
        command = {"type": "command", "name": "broken", "command": ["sh", "-c", "exit 3"]}
        providers = [remote(script), command, {"type": "persona", "name": "actor"}]
        with configured(tmp_path, providers, {"m": {"baseUrl": model.base_url, "name": "m"}}) as gateway:
            visit(page, gateway)
            expect(page.locator("article", has_text="remote")).to_contain_text(re.compile("down.*HTTP 500"))
            visit(page, gateway, "chat?agent=actor")
            say(page, "hello")
            expect(page.locator(".reason")).to_contain_text("model refused its key")
            page.get_by_role("link", name="Check the agent").click()
            expect(page.get_by_role("heading", name="Doctor")).to_be_visible()
            sent = Caller(gateway.base("broken"), "1.0").send("go")
            eventually(lambda: f"(agent broken, task {sent.id})" in gateway.output)
