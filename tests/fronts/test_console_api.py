"""The console's routes, without a browser."""

import asyncio
import json
import subprocess
import sys
from contextlib import closing

import pytest

from anya2a import create_app
from anya2a._hub.scheduler import Options
from anya2a._model.content import FilePart, Message, TextPart
from anya2a._model.task import Send
from anya2a._store.records import Scope
from anya2a._wire.bindings.table import DIALECTS
from anya2a._wiring.agents import function_source
from anya2a._wiring.hub import open_hub
from tests.agents import samples
from tests.support.accounts import AUTH, configured, token_of
from tests.support.caller import Caller, bearer, fetch, open_url
from tests.support.configs import scripted
from tests.support.databases import sql
from tests.support.hubs import serving, tasks_of
from tests.support.processes import eventually, free_port, scratch_env
from tests.support.scripts import Script, card
from tests.support.site import rpc_error

# The store


async def test_tallies_and_gists_on_either_database(either_db):
    async with open_hub(either_db, [function_source("s", samples.scripted)], Options(recover=False)) as hub:

        async def send(text, *more, owner="ann"):
            return (await tasks_of(hub, "s/default", owner).send(Send(Message((TextPart(text), *more), "user")))).id

        hour, since = 3_600_000, 1_700_000_000_000
        times = [("a", 0, 100), ("b", hour - 1, 300), ("fail", 5, 9), ("ask", 2 * hour, 9), ("c", -1, 9)]
        for text, at, took in [*times, ("d", 24 * hour, 9)]:
            task = await send(text)
            sql(
                either_db, f"UPDATE tasks SET updated = {since + at}, started = {since + at - took} WHERE id = '{task}'"
            )
        large = await send("large", FilePart(bytes(300_000)), owner="bo")
        sql(either_db, f"UPDATE tasks SET updated = {since} WHERE owner = 'bo'")

        activity = hub.log.activity
        tallies = sorted(await activity.tallies(Scope("ann", None), since, hour, 24), key=lambda each: each.period)
        figures = [(t.agent, t.period, t.calls, t.failures, t.completed, t.spent, t.slowest) for t in tallies]
        assert figures == [("s/default", 0, 3, 1, 2, 400, 300), ("s/default", 2, 1, 0, 0, 0, 0)]
        recent = await activity.conversations(Scope("ann", "s/default"), 2)
        assert [first.text for _, _, first in recent] == ["d", "ask"]
        assert [await activity.agents(owner) for owner in ("ann", "cy")] == [["s/default"], []]
        assert {key: each.text for key, each in (await activity.first_messages([task, large])).items()} == {task: "d"}
        assert sum(each.calls for each in await activity.tallies(Scope(None), since, hour, 24)) == 5


# The routes

SECRET = "inner-secret"


@pytest.fixture(scope="module")
def flawed():
    async def get(request):
        return rpc_error(-32603, f"cannot open /srv/{SECRET}/tasks.db")

    claims = card(url=f"http://0.0.0.0:1/{SECRET}?key={SECRET}", capabilities={"streaming": "yes"})
    claims["additionalInterfaces"] = [{"url": f'it\'s "{SECRET}"', "transport": "HTTP+JSON"}]
    with Script(claims, get=[get]) as script:
        yield script


def providers(flawed):
    return [
        scripted(),
        scripted("anns", owner="ann"),
        {"type": "a2a", "name": "flawed", "baseUrl": flawed.url},
        {"type": "a2a", "name": "down", "baseUrl": f"http://127.0.0.1:{free_port()}/{SECRET}"},
        {"type": "python", "name": "broken", "target": f"{SECRET}.py:agent"},
    ]


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, flawed):
    limits = {"requestsPerSecond": 1e6, "streams": 2}
    with configured(tmp_path_factory.mktemp("console"), providers(flawed), auth=AUTH, limits=limits) as gateway:
        yield gateway
        assert "Traceback" not in gateway.output


def ask(gateway, path, owner="ann"):
    method = "POST" if path.endswith(("/cancel", "/retry")) else "GET"
    return fetch(f"{gateway.url}console/api/{path}", method, headers=bearer(owner and token_of(owner)))


def send(gateway, text, owner="ann"):
    return Caller(gateway.base("scripted"), "1.0", token_of(owner)).send(text)


def test_the_files_need_no_account_and_come_under_a_strict_policy(gateway):
    for path in ("console", "console/static/app.js", "console/static/console.css"):
        response = fetch(gateway.url + path)
        policy = response.headers["Content-Security-Policy"]
        assert (response.status, "default-src 'none'" in policy) == (200, True)
        assert not any(word in policy for word in ("unsafe", "*", "http"))
        assert fetch(gateway.url + path, headers={"If-None-Match": response.headers["ETag"]}).status == 304
    for path in ("nothing.js", "index.html", "..%2Fpages.py", "../api.py"):
        assert fetch(f"{gateway.url}console/static/{path}").status in (401, 404)


def test_another_owners_things_do_not_exist(gateway):
    sent = send(gateway, "ask")
    tails = ("", "/events/1", "/transcript?follow=false", "/cancel")
    for path, real in [("agents/{}", "anns"), *((f"tasks/{{}}{tail}", sent.id) for tail in tails)]:
        theirs, made_up = (ask(gateway, path.format(name), "bo") for name in (real, "nothing"))
        assert (theirs.status, theirs.json) == (404, made_up.json)
        assert [ask(gateway, path.format(real), owner).status for owner in (None, "ann")] == [401, 200]
    for path, mark in {
        "agents": "anns",
        "agents/scripted": sent.id,
        "tasks": sent.id,
        f"tasks?context={sent.context}": sent.id,
        "conversations?agent=scripted/default": sent.context,
        "overview": "scripted",
    }.items():
        assert [mark in str(ask(gateway, path, owner).json) for owner in ("ann", "bo")] == [True, False]
    assert ask(gateway, "agents", "bo").json["logged"] == []


def test_only_a_gateway_without_accounts_shows_where_an_agent_is(gateway, flawed, tmp_path):
    with configured(tmp_path, providers(flawed)) as own:
        for name in ("flawed", "down", "broken"):
            told, hidden = (ask(each, f"agents/{name}").json for each in (own, gateway))
            assert SECRET in str(told)
            assert [each["level"] for each in hidden["findings"]] == [each["level"] for each in told["findings"]] != []
            text = str({**hidden, "url": None})
            assert not any(word in text for word in (SECRET, "127.0.0.1", "0.0.0.0", str(gateway.cwd))), text
            assert SECRET not in str(ask(gateway, "agents").json)


def test_callers_share_one_examination_of_an_agent(tmp_path):
    with (
        Script(get=[-32001]) as script,
        configured(tmp_path, [{"type": "a2a", "name": "a", "baseUrl": script.url}]) as gateway,
    ):
        checks = [ask(gateway, "agents/a").json["checked"] for _ in range(10)]
        assert len(set(checks)) < 10
        script.close()
        eventually(lambda: "error" in [each["level"] for each in ask(gateway, "agents/a").json["findings"]])


def test_a_transcript_counts_as_one_of_the_callers_streams(gateway):
    path = f"tasks/{send(gateway, 'ask', 'cy').id}/transcript"
    (one, first), (two, second) = (
        open_url(f"{gateway.url}console/api/{path}", headers=bearer(token_of("cy"))) for _ in range(2)
    )
    with closing(one), closing(two):
        assert (first.status, second.status, ask(gateway, f"{path}?follow=false", "cy").status) == (200, 200, 429)
    eventually(lambda: ask(gateway, f"{path}?follow=false", "cy").status == 200)


def test_every_event_can_be_read_back_in_every_dialect(gateway):
    task = send(gateway, "file notes.txt").id
    assert ask(gateway, "session").json["dialects"] == list(DIALECTS)
    for name, dialect in DIALECTS.items():
        events = [json.loads(ask(gateway, f"tasks/{task}/events/{n}?dialect={name}").json["json"]) for n in range(1, 6)]
        codec = dialect.codec.fresh()
        assert codec.read_message(events[0]["message"]).text == "file notes.txt"
        submitted, working, file, completed = map(codec.read_event, events[1:])
        assert [each.status.state for each in (submitted, working, completed)] == ["submitted", "working", "completed"]
        assert file.artifact.parts[0].content == b"content"


def test_a_task_whose_process_died_is_shown_as_interrupted_and_can_be_canceled(gateway):
    task = send(gateway, "ask", "di").id
    sql(
        gateway.db, f"UPDATE tasks SET holder = 'gone', definition = 'another', project = 'another' WHERE id = '{task}'"
    )
    assert [each["state"] for each in ask(gateway, "tasks", "di").json["tasks"]] == ["interrupted"]
    connection, response = open_url(f"{gateway.url}console/api/tasks/{task}/transcript", headers=bearer(token_of("di")))
    with closing(connection):
        assert json.loads(response.read().rpartition(b"data: ")[2])["steps"][-1]["state"] == "interrupted"
    assert ask(gateway, f"tasks/{task}/cancel", "di").json == {"state": "canceled"}


def test_bad_input_gets_a_plain_reason(gateway):
    task = f"tasks/{send(gateway, 'hello').id}"
    queries = ["state=odd", "hours=0", "hours=1e99", "page=x", "page=1_%00", "context=%00", f"agent={'a' * 2000}"]
    queries += ["find=%00", f"find={'+'.join(map(str, range(33)))}", f"page={'9' * 14}_a"]
    for status, paths in {
        409: [f"{task}/retry"],
        400: [
            *(f"tasks?{query}" for query in queries),
            *(task + tail for tail in ("?after=-1", f"?after={'9' * 30}", "/events/1?dialect=2", "/cancel")),
            f"{task}/transcript?follow=maybe",
            "overview?hours=x",
        ],
        404: [*(f"{task}/events/{n}" for n in (0, 99, "x", "%C2%B2", "9" * 5000)), "tasks/%00", "agents/%00%ff"],
    }.items():
        for path in paths:
            response = ask(gateway, path)
            assert (response.status, bool(response.json["error"]["message"])) == (status, True), path


def test_a_gateway_starts_without_the_consoles_heavy_modules(tmp_path):
    code = "import sys, anya2a; anya2a.create_app({'a': lambda turn: ''}, db='db'); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], env=scratch_env(tmp_path), capture_output=True, text=True)
    assert {"anya2a._wiring.doctor", "markdown_it", "anya2a._client.discovery.doctor"} & set(done.stdout.split()) == {
        "anya2a._wiring.doctor"
    }


async def test_listing_the_tasks_of_made_up_agents_leaves_nothing_behind(tmp_path):
    kibana = {"type": "elastic", "name": "k", "baseUrl": f"http://127.0.0.1:{free_port()}", "auth": {"scheme": "none"}}
    app = create_app(config={"providers": [kibana]}, db=tmp_path / "log.db")
    async with serving(app) as url:
        listed = await asyncio.to_thread(fetch, f"{url}console/api/tasks?agent=k/made-up")
    assert listed.json == {"tasks": [], "next": "", "total": 0, "exact": True, "whole": True}
    assert [source.agents for source in app.served.sources] == [{}]
