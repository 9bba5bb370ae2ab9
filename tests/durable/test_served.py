"""Durable agents under `anya2a serve` and `create_app`, and the commands that an operator has for them."""

import asyncio
import json
import re
import shlex
import subprocess
import sys

import pytest

from tests.support.caller import Caller, fetch
from tests.support.configs import configure
from tests.support.databases import sql
from tests.support.deployments import STORES, Deployed, Job, new_database, over_mcp, persona, settled
from tests.support.deployments import function as effects
from tests.support.model import HANG, ScriptedModel, call, results
from tests.support.processes import ANYA2A, ROOT, Server, eventually, run_cli, scratch_env

pytestmark = pytest.mark.process

SHOP = """
import pathlib
import anya2a

async def price(turn, item):
    await turn.usage(input_tokens=1200)
    return len(item)

def charge(amount):
    with open("charges", "a") as file:
        file.write(f"{amount}\\n")
    return "ch_1"

def mail():
    return pathlib.Path("template").read_text()

def stock(turn):
    return "in stock"

@anya2a.durable
async def shop(turn):
    amount = await turn.step(price, turn, turn.text)
    await turn.call(stock, turn.text)
    answer = await turn.ask(f"Pay {amount}?")
    receipt = await turn.once(charge, amount)
    return f"{answer.text} {receipt}"
"""
WITH_MAIL = SHOP.replace('{receipt}"', '{receipt} {await turn.step(mail)}"')


@pytest.fixture
def home(tmp_path):
    (tmp_path / "app.py").write_text(SHOP)
    return tmp_path


def cli(home, *arguments):
    """Unlike `run_cli`, it lets a command print a task's traceback."""
    return subprocess.run([*ANYA2A, *arguments], capture_output=True, text=True, cwd=home, env=scratch_env(home))


@pytest.mark.parametrize("store", STORES)
def test_a_question_is_answered_after_a_deploy_that_adds_a_step_and_its_failure_is_retried(request, home, store):
    db = str(new_database(request, store, home))
    with Deployed(home, db, "app:shop") as gateway:
        caller = gateway.caller("shop")
        asked = caller.send("tea")
        assert asked.state == "input-required"
        gateway.stop()

        (home / "app.py").write_text(SHOP.replace("step(price, turn, turn.text)", "step(price, turn, 'coffee')"))
        broken = run_cli(home, "tasks", "check", "--db", db)
        assert broken.returncode == 1 and re.search(f"{asked.id} +shop +The step 'price' is in", broken.stdout)
        (home / "app.py").write_text(WITH_MAIL)
        assert json.loads(gateway.cli("tasks", "check", "--json")) == {"checked": 1, "broken": [], "notChecked": {}}
        assert not (home / "charges").exists()

        gateway.start()
        failed = caller.send("yes", task=asked.id)
        assert failed.state == "failed" and "template" not in repr(failed)
        told = cli(home, "tasks", "get", asked.id, "--db", db).stderr
        assert "FileNotFoundError" in told and "in mail" in told

        tree = json.loads(gateway.cli("tasks", "tree", asked.id, "--json"))
        assert [(each["kind"], each["name"], each["state"]) for each in tree["children"]] == [
            ("step", "price", "completed"),
            ("task", "stock", "completed"),
            ("ask", "Pay 3?", "completed"),
            ("once", "charge", "completed"),
            ("step", "mail", "failed"),
        ]
        assert tree["usage"] == tree["children"][0]["usage"] == {"input_tokens": 1200}
        shown = gateway.cli("tasks", "tree", asked.id)
        assert re.search(r"├─ step price +completed +\+\d+ ms +\d+ ms +input_tokens 1,200", shown), shown
        assert re.search(r"└─ step mail +failed .*FileNotFoundError", shown) and shown.endswith("input_tokens 1,200")

        (home / "template").write_text("Thanks.")
        assert gateway.cli("tasks", "retry", asked.id) == "yes ch_1 Thanks."
        again = fetch(f"{gateway.url}api/tasks/{asked.id}").json["retriedAs"]
        assert re.search(r"once charge .* kept\n└─ step mail .* ms\b(?!.*kept)", gateway.cli("tasks", "tree", again))
        retry = fetch(f"{gateway.url}api/tasks/{asked.id}").json["retriedAs"]
        assert caller.get(retry).state == "completed"
        told = asyncio.run(over_mcp(gateway, None, "get_task", task_id=asked.id))
        assert told.endswith(f'For the retry, call get_task with task_id="{retry}".')
    assert (home / "charges").read_text() == "3\n"


def test_a_function_is_sent_to_with_no_gateway_and_its_question_outlives_the_command(home):
    asked = run_cli(home, "send", "app:shop", "tea", "--json")
    task_id = json.loads(asked.stdout)["taskId"]
    assert (asked.returncode, run_cli(home, "send", "app:stock", "hi").stdout) == (3, "in stock\n")
    assert run_cli(home, "send", "app:shop", "yes", "--task", task_id).stdout == "yes ch_1\n"
    for arguments, why in [
        (("send", "app:nothing", "hi"), "has no function named nothing"),
        (("tasks", "retry", task_id), "this one is completed"),
        (("tasks", "retry", task_id, "--result", "charge=ch_1"), "Write --result as ONCE=JSON"),
        (("tasks", "tree", "nope"), "The log has no task 'nope'"),
    ]:
        assert why in run_cli(home, *arguments).stderr


def test_the_commands_that_a_retry_advises_work_as_written(home):
    (home / "app.py").write_text(
        "import anya2a\n@anya2a.durable\nasync def pay(turn):\n"
        "    return f\"{await turn.once(int, 'x')} {(await turn.ask('Sure?')).text}\""
    )
    db = ("--db", "my log.db")
    failed = json.loads(cli(home, "send", "app:pay", "go", "--json", *db).stdout)["taskId"]
    stopped = cli(home, "tasks", "retry", failed, *db)
    assert (stopped.returncode, "Traceback" in stopped.stderr) == (2, False)
    asked = cli(home, *shlex.split(re.findall("`anya2a (.+?)`", stopped.stderr)[1].replace("JSON", "7")))
    advised = re.search("Answer with anya2a (.+)", asked.stderr)[1].replace("AGENT ANSWER", "app:pay yes")
    answer = shlex.split(advised)
    assert (asked.returncode, cli(home, *answer).stdout) == (3, "7 yes\n")
    assert re.search(r"leave out --task and give --context [\w-]{36}\.", cli(home, *answer).stderr)
    assert cli(home, "tasks", "get", failed, *db).stderr.endswith(f"It was retried as {answer[-1]}.\n")


def test_check_says_which_tasks_it_has_no_code_for(home, tmp_path_factory):
    run_cli(home, "send", "app:shop", "tea", "--db", db := home / "log.db")
    elsewhere = tmp_path_factory.mktemp("checkout")
    (elsewhere / "app.py").write_text(SHOP.replace("Pay", "Spend"))
    assert "shop=module:function" in run_cli(elsewhere, "tasks", "check", "--db", db).stderr
    assert "The ask 'Pay 3?'" in run_cli(elsewhere, "tasks", "check", "app:shop", "--db", db).stdout


def test_a_killed_persona_pays_for_no_finished_model_call_again_and_calls_no_tool_twice(home):
    job, tool = Job(home).release(), "a2a__pays__pays"
    with ScriptedModel(["Paying.", call(tool, query=str(job))], ["A false start", HANG]) as model:
        configure(home, effects("pays"), persona(model, tools=["pays"]))
        with Deployed(home, home / "log.db") as gateway:
            caller = gateway.caller("persona")
            task_id = caller.send("Pay", wait=False).id
            eventually(lambda: "false start" in caller.get(task_id).text)
            gateway.kill()
            model.add(lambda messages: results(messages)[0].splitlines()[0])
            gateway.start()
            assert settled(caller, task_id).state == "completed"
            assert gateway.cli("tasks", "get", task_id) == "Paying.\n\nfirst second"
            tree = json.loads(gateway.cli("tasks", "tree", task_id, "--json"))
    assert (len(model.requests), job.notes) == (3, ["paid"])
    assert model.requests[1] == model.requests[2]
    assert [each["name"] for each in tree["children"]] == ["model", "pays", "model"]


def test_a_mounted_function_goes_on_after_its_host_is_killed(home):
    configure(home, {"type": "python", "name": "shop", "target": f"{home}/app.py:shop"})
    with Server([sys.executable, ROOT / "tests/agents/host_app.py", home / "log.db"], home) as host:
        asked = Caller(f"{host.url}agents/api/a2a/shop/", "1.0").send("tea")
        assert (asked.state, asked.say) == ("input-required", "Pay 3?")
        eventually(lambda: not sql(home / "log.db", "SELECT id FROM tasks WHERE holder IS NOT NULL"))
        host.kill()
        (home / "app.py").write_text(SHOP.replace("len(item)", "1000"))  # The stored price must stand.
        host.start()
        paid = Caller(f"{host.url}agents/api/a2a/shop/", "1.0").send("yes", task=asked.id)
    assert (paid.state, paid.text, (home / "charges").read_text()) == ("completed", "yes ch_1", "3\n")
    assert len(sql(home / "log.db", "SELECT id FROM tasks WHERE parent IS NOT NULL")) == 1
