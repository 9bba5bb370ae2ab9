"""Groups, operators, the audit trail, and what is done to a whole account."""

import json
import time

import pytest

import anya2a
from anya2a._hub import audit as hub_audit
from anya2a._hub.audit import Actor
from anya2a._model.access import STRANGER, Principal
from anya2a._model.audit import AuditQuery
from anya2a._store.accounts import OF_ACCOUNT, OF_TASK
from anya2a._store.scripts import tables
from anya2a._wiring.backends import load_config
from tests.support.accounts import AUTH, SECRET, token_of
from tests.support.caller import Refusal, bearer, fetch
from tests.support.configs import configure, scripted
from tests.support.databases import sql
from tests.support.deployments import (
    STORES,
    Deployed,
    Job,
    function,
    holding,
    in_background,
    new_database,
    over_mcp,
    settled,
)
from tests.support.hubs import opened
from tests.support.processes import eventually, free_port, run_cli

PROVIDERS = [
    function("who", "teams", allow=["group:hr", "finance-bot"]),
    *(function(name, "teams") for name in ("deploy", "delegate", "broken")),
    function("pays"),
    scripted(),
]


def deployed(request, store, home, *providers, **limits):
    models = {"m": {"baseUrl": "http://127.0.0.1:9/v1", "name": "m"}}
    server = {"auth": AUTH | {"operators": ["group:platform"]}, "limits": {"requestsPerSecond": 1e6, **limits}}
    configure(home, *(providers or PROVIDERS), models=models, webhookHosts=["127.0.0.1"], **server)
    return Deployed(home, new_database(request, store, home))


@pytest.fixture(scope="module", params=STORES)
def gateway(request, tmp_path_factory):
    with deployed(request, request.param, tmp_path_factory.mktemp("teams")) as running:
        yield running


def key(gateway, owner, *groups):
    return gateway.cli("keys", "create", owner, *(word for group in groups for word in ("--group", group)))


def trail(gateway, *flags):
    return json.loads(gateway.cli("audit", "--json", *flags))[::-1]


def api(gateway, token, path, verb="GET", body=None):
    return fetch(f"{gateway.url}api/{path}", verb, body, bearer(token))


def test_an_agent_is_open_to_its_groups_and_accounts_also_through_another_agent(gateway):
    member, outsider = key(gateway, "ann", "hr", "group:all"), key(gateway, "bo", "sales")
    told = json.loads(gateway.caller("delegate", member).send("who hi").text or "null")
    assert told == {"owner": "ann", "groups": ["all", "hr"]}
    assert gateway.caller("who", token_of("finance-bot")).send("hi").state == "completed"
    assert gateway.caller("delegate", outsider).send("who hi").text == "not allowed"
    assert api(gateway, outsider, "a2a/who/").status == 404
    assert "all, hr" in gateway.cli("keys", "list")


@pytest.mark.parametrize(
    ("config", "why"),
    [
        ({"providers": [scripted(allow=["ann"], owner="bo")]}, "neither owner nor shared"),
        ({"providers": [scripted(allow=["Group:hr"])]}, "takes accounts and groups"),
        ({"providers": [scripted(allow=["group: hr"])]}, "takes accounts and groups"),
        ({"providers": [scripted(allow=["*"])]}, "takes accounts and groups"),
        ({"providers": [scripted(owner="group:hr")]}, "an owner is one account"),
        ({"providers": [scripted(allow="ann")]}, "allow"),
        ({"server": {"auth": {"operators": ["ann"]}}}, "no caller would be checked"),
        ({"server": {"limits": {"accounts": {"group:hr": {"tasks": 1}}}}}, "under groups"),
    ],
)
def test_a_rule_that_would_not_mean_what_it_seems_to_is_refused(config, why):
    with pytest.raises(anya2a.UsageError, match=why):
        load_config(config)


def test_the_trail_says_who_did_what_with_which_key_and_holds_no_content(gateway):
    cy, op = key(gateway, "cy"), key(gateway, "op", "platform")
    caller, key_id = gateway.caller("deploy", cy), cy.split("_")[1]
    approved, denied, canceled = (caller.send("top secret words").id for _ in range(3))
    caller.send("yes", task=approved), caller.send("top secret refusal", task=denied)
    assert [api(gateway, op, f"tasks/{approved}").json["message"] for _ in range(3)] == ["top secret words"] * 3
    assert api(gateway, op, f"tasks/{canceled}/cancel", "POST").json["state"] == "canceled"
    assert api(gateway, token_of("dee"), f"tasks/{approved}").status == api(gateway, cy, "a2a/who/").status == 404
    eventually(lambda: len(trail(gateway, "--account", "cy", "--refused")) == 2)
    gateway.cli("keys", "revoke", key_id)
    eventually(lambda: api(gateway, cy, "agents").status == 401)
    eventually(lambda: len(trail(gateway, "--account", "cy", "--refused")) == 3)

    lines = [each for each in trail(gateway, "--account", "cy") if each["owner"] != "*"]
    assert list(dict.fromkeys((each["account"], each["action"], each["task"], each["reason"]) for each in lines)) == [
        ("local", "create-key", None, None),
        *(("cy", "send", each, None) for each in (approved, denied, canceled)),
        ("cy", "approve", approved, None),
        ("cy", "deny", denied, None),
        ("op", "read", approved, None),
        ("op", "cancel", canceled, None),
        ("dee", "read", approved, "another account's task"),
        ("cy", "use", None, "not allowed"),
        ("local", "revoke-key", None, None),
        (None, "request", None, "revoked key"),
    ]
    assert sum(each["account"] == "op" and each["action"] == "read" for each in lines) <= 2  # A minute may turn.
    assert {(each["key"], each["address"]) for each in lines if each["account"] == "cy"} == {(key_id, "127.0.0.1")}
    assert lines[0]["ofKey"] == lines[-1]["ofKey"] == key_id
    assert [each["action"] for each in trail(gateway, "--task", denied, "--agent", "deploy")] == ["send", "deny"]
    assert "refused: not allowed" in gateway.cli("audit", "--action", "use", "--since", "1h")
    stored = repr(sql(gateway.db, "SELECT * FROM audit"))
    assert not any(each in stored for each in ("top secret", cy[-64:], op[-64:], SECRET))


async def test_a_flood_of_refusals_is_counted_in_few_rows_and_the_oldest_go(either_db, monkeypatch):
    async with opened(either_db) as tasks:
        audit, rows = tasks.hub.scheduler.audit, tasks.hub.log.audit
        minute = tasks.hub.log.now()
        monkeypatch.setattr(tasks.hub.log, "now", lambda: minute)
        await audit.allow(Actor(Principal("ann")), "cancel")
        for number in range(20_000):
            audit.refuse(Actor(STRANGER, f"10.0.{number // 256}.{number % 256}"), "request", "no token")
        audit.refuse(Actor(Principal("bo")), "use", "not allowed", "hr")
        await audit.store_refusals()
        found = await rows.read(AuditQuery(only_refused=True))
        assert (len(found), sum(each.times for each in found), found[0].agent) == (32, 20_001, "hr")

        monkeypatch.setattr(hub_audit, "MOST_REFUSALS", 50)
        for _ in range(40):
            minute += 60_000
            [audit.refuse(Actor(STRANGER, str(number)), "request", "no token") for number in range(30)]
            await audit.store_refusals()
        found = await rows.read(AuditQuery(limit=5000))
        assert len(found) < 300 and found[-1].action == "cancel"
        await rows.remove_before(int(time.time() * 1000) + 1000)
        assert await rows.read(AuditQuery()) == []


def test_whoever_holds_the_database_lists_reads_and_cancels_any_task(gateway):
    task_id = holding(gateway.caller("scripted", token_of("eve")))
    failed = gateway.caller("broken", token_of("eve")).send("hi").id

    def listed(*flags):
        return [(each["taskId"], each["owner"]) for each in json.loads(gateway.cli("tasks", "list", "--json", *flags))]

    assert listed("--owner", "eve") == listed("--all-owners", "--limit", "2") == [(failed, "eve"), (task_id, "eve")]
    assert (listed(), listed("--all-owners", "--agent", "scripted", "--state", "working")) == ([], [(task_id, "eve")])
    assert "*" in [each["owner"] for each in trail(gateway, "--account", "eve", "--action", "list")]
    assert gateway.cli("tasks", "get", task_id) == "first"
    assert "is canceled" in gateway.cli("tasks", "cancel", task_id)
    assert [each["action"] for each in trail(gateway, "--task", task_id)] == ["send", "read", "read", "cancel"]

    op = key(gateway, "op", "platform")
    assert "in-the-traceback" in api(gateway, op, f"tasks/{failed}").json["cause"]
    assert api(gateway, token_of("eve"), f"tasks/{failed}").json["cause"] is None


def test_a_caller_deletes_its_own_finished_task_with_those_that_it_called(gateway):
    fay = token_of("fay")
    done, running = gateway.caller("delegate", fay).send("scripted hello").id, holding(gateway.caller("scripted", fay))
    [child] = [each["id"] for each in api(gateway, fay, "tasks").json["tasks"] if each["parent"]]
    op = key(gateway, "op", "platform")
    tries = [(fay, running), (fay, child), (op, done), (fay, done), (fay, done), (fay, child)]
    statuses = [api(gateway, token, f"tasks/{task}", "DELETE").status for token, task in tries]
    assert (statuses, api(gateway, fay, "tasks").json["total"]) == ([409, 409, 404, 204, 404, 404], 1)


def test_every_table_is_exported_or_holds_nothing_of_an_accounts():
    assert {*tables()} == {"tasks", *OF_ACCOUNT, *OF_TASK, "leases", "counts"}


def test_an_account_is_exported_whole_and_erased_to_the_last_word(gateway, tmp_path):
    gus, other, word = key(gateway, "gus"), token_of("hal"), "zebrawood"
    kept = gateway.caller("scripted", other).send("keep me").id
    gateway.caller("delegate", gus, {"Idempotency-Key": word}).send(f"scripted {word * 3000}", context=f"{word}-talk")
    asked = gateway.caller("deploy", gus).send(word).id
    hook = {"url": f"http://127.0.0.1:{free_port()}/{word}"}
    assert api(gateway, gus, f"a2a/deploy/rest/tasks/{asked}/pushNotificationConfigs", "POST", hook).status == 200
    assert api(gateway, gus, "personas", "POST", {"name": word}).status == 201
    chat = {"model": "scripted", "messages": [{"role": "user", "content": word}]}
    assert fetch(f"{gateway.url}v1/chat/completions", "POST", chat, bearer(gus)).status == 200
    gateway.caller("pays", gus).send(f"{(job := Job(tmp_path))} {word}", wait=False)
    job.wait_for(1)
    eventually(lambda: fetch(f"{gateway.url}console/api/tasks?find={word}", headers=bearer(gus)).json["whole"])

    exported = json.loads(text := gateway.cli("accounts", "export", "gus"))
    assert len(exported["tasks"]) == 5 and all(exported[table] for table in OF_ACCOUNT)
    assert all(any(task[table] for task in exported["tasks"]) for table in {*OF_TASK} - {"inbox"})
    assert word * 3000 in text and "keep me" not in text and "hash" not in exported["api_keys"][0]

    assert "add --yes" in run_cli(gateway.cwd, "accounts", "erase", "gus", "--db", gateway.db).stderr
    assert gateway.cli("accounts", "erase", "gus", "--yes") == "Erased gus. Tasks: 5, personas: 1, keys: 1."
    job.release()
    assert api(gateway, gus, "agents").status == 401
    assert settled(gateway.caller("scripted", other), kept).text == "keep me"
    for table in tables():
        rows = repr(sql(gateway.db, f"SELECT * FROM {table}"))
        assert word not in rows and ("'gus'" not in rows or table == "audit")
    if not isinstance(gateway.db, str):
        assert not any(word.encode() in file.read_bytes() for file in gateway.db.parent.glob("log.db*"))
    assert {"export", "erase"} <= {each["action"] for each in trail(gateway, "--account", "gus")}


@pytest.mark.parametrize("store", STORES)
def test_limits_on_running_tasks_hold_across_replicas(request, store, tmp_path):
    limits = {"tasks": 3, "accounts": {"big": {"tasks": 5}}, "groups": {"hr": {"tasks": 4}}}
    providers = [scripted(), scripted("scarce", limits={"tasks": 2})]
    with deployed(request, store, tmp_path, *providers, **limits) as one, one.replica() as two:
        message = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "hold"}]}
        body = {"message": message, "configuration": {"returnImmediately": True}}

        def accepted(agent, *tokens):
            tries = [(each, token) for token in tokens for each in (one, two) * 6]
            path = f"a2a/{agent}/rest/message:send"
            sends = [in_background(api, each, token, path, "POST", body) for each, token in tries]
            replies = [each.result() for each in sends]
            refused = {(each.status, each.json["error"]["status"]) for each in replies if each.status != 200}
            assert refused == {(429, "RESOURCE_EXHAUSTED")}
            return [each.json["task"]["id"] for each in replies if each.status == 200]

        usual = accepted("scripted", token_of("ann"))
        assert (len(usual), len(accepted("scripted", token_of("big")))) == (3, 5)
        assert len(accepted("scripted", key(one, "bo", "hr"), key(one, "cy", "hr"))) == 4
        assert len(accepted("scarce", token_of("dee"), token_of("eve"))) == 2
        two.caller("scripted", token_of("ann")).cancel(usual[0])
        assert len(accepted("scripted", token_of("ann"))) == 1
        eventually(lambda: trail(one, "--account", "ann", "--refused"))


def test_an_account_and_a_group_have_rates_and_streams_of_their_own(request, tmp_path):
    slow = {"requestsPerSecond": 0.01}
    with deployed(request, "sqlite", tmp_path, scripted(), accounts={"ann": slow}, groups={"hr": slow}) as gateway:
        ann, bo, cy, dee = token_of("ann"), key(gateway, "bo", "hr"), key(gateway, "cy", "hr"), token_of("dee")
        replies = [api(gateway, token, "agents") for token in (ann, ann, bo, cy, dee, dee)]
    assert [each.status for each in replies] == [200, 429, 200, 429, 200, 200]
    assert replies[3].json["error"]["message"].startswith("Your group hr is over")


async def test_advice_is_in_its_fronts_own_words_and_only_for_one_who_can_take_it(gateway):
    jo, op = token_of("jo"), key(gateway, "op", "platform")
    caller = gateway.caller("scripted", jo)
    asked = caller.send("ask jo")
    told = [await over_mcp(gateway, token, "get_task", task_id=asked.id) for token in (jo, op)]
    assert [("[input-required]" in each, "To answer" in each) for each in told] == [(True, True), (True, False)]
    caller.send("red", task=asked.id)
    context = api(gateway, jo, f"tasks/{asked.id}").json["contextId"]
    late = await over_mcp(gateway, jo, "send_message", agent_id="scripted", message="blue", task_id=asked.id)
    assert f'leave out task_id and give context_id="{context}"' in late
    with pytest.raises(Refusal, match=f"leave out taskId and set contextId to {context}"):
        caller.send("blue", task=asked.id)


async def test_the_trail_has_the_address_of_an_mcp_client(gateway):
    await over_mcp(gateway, token_of("ida"), "send_message", agent_id="scripted", message="hello")
    assert [each["address"] for each in trail(gateway, "--account", "ida", "--action", "send")] == ["127.0.0.1"]


def test_a_slip_is_named_and_a_secret_in_a_variables_place_is_not_repeated(tmp_path):
    assert "its own --group" in run_cli(tmp_path, "keys", "create", "ann", "--group", "hr,finance").stderr
    configure(tmp_path, scripted(), auth={"jwt": {"secretEnvVar": SECRET, "audience": "a"}})
    told = run_cli(tmp_path, "serve", "--port", "0").stderr
    assert "secretEnvVar names" in told and SECRET not in told
