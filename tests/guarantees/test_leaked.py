"""No caller gets an agent, a task or a detail that is not theirs."""

import json
import re
import time
from concurrent.futures import wait

import pytest

import anya2a
from tests.support.accounts import token_of
from tests.support.caller import Outcome, Refusal, fetch
from tests.support.configs import configure, scripted
from tests.support.deployments import (
    STORES,
    Deployed,
    Job,
    function,
    in_background,
    new_account,
    new_database,
    settled,
    with_accounts,
)
from tests.support.fronts import FRONTS, mcp_call
from tests.support.processes import eventually, run_cli
from tests.support.standin import StandIn

DELEGATES = ("by_connect", "by_connect_sync", "by_shared_connection", "by_toolset", "by_executor")
#: Seconds in which a credential that is to expire must open its calls.
LIFETIME = 5


@pytest.fixture(scope="module")
def gateways(request, tmp_path_factory):
    providers = [function(name, "delegates") for name in (*DELEGATES, "lists_tools", "by_own_thread")]
    providers += [function("hr", "delegates", owner="ann"), function("pays"), function("raises")]

    def started(store):
        home = tmp_path_factory.mktemp("accounts")
        return with_accounts(home, new_database(request, store, home), *providers, tasks=100, grpcPort=0)

    with started("sqlite") as sqlite, started("postgres") as postgres:
        yield {"sqlite": sqlite, "postgres": postgres}


@pytest.fixture
def gateway(gateways):
    return gateways["sqlite"]


@pytest.mark.parametrize("name", DELEGATES)
def test_a_function_calls_other_agents_with_its_callers_rights(gateway, name):
    allowed = gateway.caller(name, token_of("ann")).send("hr").text
    private, absent = (gateway.caller(name, token_of("bo")).send(target).text for target in ("hr", "nobody"))
    assert "salaries" not in private
    assert re.sub(r"\bhr\b", "nobody", private) == absent
    assert allowed.startswith("The salaries, for ann.")


def test_a_thread_that_keeps_no_caller_can_use_no_agent(gateway):
    assert "no known caller" in gateway.caller("by_own_thread", token_of("bo")).send("by_connect").text


def test_a_functions_call_is_a_task_of_its_caller_in_the_gateways_log(gateway):
    gateway.caller("by_connect", token_of("ann")).send("hr")
    assert gateway.caller("hr", token_of("ann")).list()["tasks"]


def test_a_toolset_of_all_agents_has_only_those_of_the_caller(gateway):
    listed = [gateway.caller("lists_tools", token_of(owner)).send("list").text for owner in ("ann", "bo")]
    assert [("salaries" in tools, "pays" in tools) for tools in listed] == [(True, True), (False, True)]


@pytest.mark.parametrize(
    ("store", "ending"),
    [("sqlite", "revoked"), ("postgres", "revoked"), ("sqlite", "key expired"), ("sqlite", "token expired")],
)
def test_calls_end_with_their_credential_and_their_tasks_go_on(gateways, tmp_path, store, ending):
    gateway, job, owner = gateways[store], Job(tmp_path), ending.replace(" ", "-")
    mcp_call(gateway, token_of(owner), "list_agents", {})  # The first call to /mcp is slow.
    if ending == "token expired":
        token = token_of(owner, exp=time.time() + LIFETIME)
    else:
        token = gateway.cli("keys", "create", owner, *(["--expires", f"{LIFETIME}s"] if ending != "revoked" else []))
    calls = {name: in_background(send, gateway, "pays", token, str(job)) for name, send in FRONTS.items()}
    watcher = gateway.caller("pays", token)
    calls["subscribe"] = in_background(Outcome, watcher.subscribe(watcher.send(str(job), wait=False).id))
    job.wait_for(len(calls))
    lasting = gateway.caller("pays", token_of(owner))
    tasks = [task["id"] for task in lasting.list()["tasks"]]
    unaffected = in_background(Outcome, lasting.subscribe(tasks[0]))
    if ending == "revoked":
        assert not any(call.done() for call in calls.values())
        [key] = [each for each in json.loads(gateway.cli("keys", "list", "--json")) if each["owner"] == owner]
        gateway.cli("keys", "revoke", key["id"])

    wait(calls.values(), LIFETIME + 6)
    still_open = [name for name, call in calls.items() if not call.done()]
    job.release()
    assert not still_open
    assert "in ASGI application" not in gateway.output
    assert [settled(lasting, task).text for task in tasks] == ["first second"] * len(calls)
    assert unaffected.result(30).text == "first second"


def shown_by(gateway, task_id):
    """The places where a gateway without auth shows a task."""
    listed = json.dumps(gateway.caller("scripted").list())
    places = {
        "console's list": task_id in json.dumps(fetch(f"{gateway.url}console/api/tasks").json),
        "console's task": fetch(f"{gateway.url}console/api/tasks/{task_id}").status == 200,
        "console's event": fetch(f"{gateway.url}console/api/tasks/{task_id}/events/1").status == 200,
        "get_task": not mcp_call(gateway, None, "get_task", {"task_id": task_id}).get("isError"),
        "ListTasks": task_id in listed,
    }
    return [place for place, shown in places.items() if shown]


@pytest.mark.parametrize("store", ["default", *STORES])
def test_a_gateway_without_auth_shows_only_the_tasks_of_its_own_agents(request, tmp_path, store):
    db = None if store == "default" else new_database(request, store, tmp_path)
    flags = ["--db", db] if db else []
    with StandIn("1.0") as agent:
        run_cli(tmp_path, "send", agent.url, "A private matter", *flags)
    (project := tmp_path / "project").mkdir()
    with Deployed(tmp_path, db, cwd=configure(project, scripted())) as gateway:
        own = gateway.caller("scripted").send("hello").id
        listed = run_cli(tmp_path, "tasks", "list", "--json", *flags).stdout
        [private] = {task["taskId"] for task in json.loads(listed)} - {own}
        assert (len(shown_by(gateway, own)), shown_by(gateway, private)) == (5, [])


def test_on_the_default_database_it_hides_another_projects_agent_of_the_same_name(tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    for project in (ours, theirs):
        project.mkdir()
        configure(project, scripted())
    with anya2a.connect_sync("scripted", config=theirs / "agents.json") as client:
        private = client.ask("A private matter", context="shared").task_id
    with anya2a.connect_sync("scripted", config=ours / "agents.json") as client:
        own = client.ask("hello").task_id
    with Deployed(tmp_path, None, cwd=ours) as gateway:
        caller = gateway.caller("scripted")
        assert (len(shown_by(gateway, own)), shown_by(gateway, private)) == (5, [])
        with pytest.raises(Refusal, match="-32001"):
            caller.get(private)
        assert caller.list()["totalSize"] == 1
        assert "private" not in caller.send("history", context="shared").text
        assert private in gateway.cli("tasks", "list", "--json")


@pytest.mark.parametrize("error", ["TaskNotFound", "AgentError", "StorageError", "Error", "CancelledError"])
def test_an_error_in_a_function_fails_its_task_and_is_told_only_to_the_operator(gateway, error):
    caller, before = gateway.caller("raises", new_account()), len(gateway.output)
    task = caller.send(error)
    assert task.state == "failed"
    assert task.say == "The agent failed with an error. The details went to the stderr of the process that runs it."
    assert "/srv/private" not in json.dumps(caller.list())
    eventually(lambda: error in gateway.output[before:], 5, "the error on stderr")
