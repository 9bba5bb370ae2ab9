"""Personas, from the config and made at run time, on a scripted model."""

import json

import pytest

from tests.support.accounts import AUTH, configured, office, token_of
from tests.support.caller import Caller, bearer, fetch
from tests.support.configs import configure, scripted
from tests.support.model import ScriptedModel, call, delta, ending, failure, results
from tests.support.processes import Gateway, free_port, run_cli

ANN = token_of("ann")
CARD = ".well-known/agent-card.json"


@pytest.fixture(scope="module")
def model():
    with ScriptedModel() as running:
        yield running


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, model):
    settings = {"baseUrl": model.base_url, "name": "big"}
    models = {
        "big": settings,
        "small": settings | {"name": "small", "memory": 25, "options": {"temperature": 0, "top_k": 3}},
    }
    innkeeper = {"type": "persona", "name": "innkeeper", "instructions": "You keep the inn.", "tools": ["anns", "open"]}
    providers = [scripted("open"), scripted("anns", owner="ann", description="Ann's own.")]
    providers += [innkeeper | {"model": settings | {"envVar": "MODEL_KEY"}}]
    env = {"MODEL_KEY": "the-models-key", "OPENAI_API_KEY": "not-for-this-model"}
    with configured(
        tmp_path_factory.mktemp("personas"), providers, models, env, auth=AUTH, limits={"personas": 20}
    ) as running:
        yield running
        assert "Traceback" not in running.output


def api(gateway, verb, path="", body=None, token=ANN):
    return fetch(f"{gateway.url}api/personas{path}", verb, body, bearer(token))


def made(gateway, **fields):
    return Caller(api(gateway, "POST", body={"name": "Mira", **fields}).json["url"], "1.0", ANN)


def said(model):
    return [(each["role"], each["content"]) for each in model.requests[-1]["messages"]]


@pytest.mark.parametrize("dialect", ["1.0", "0.3"])
def test_a_blocking_send_gets_a_message_and_a_stream_gets_pieces(gateway, model, dialect):
    model.add("Welcome, traveller.", "Two coins a night.")
    caller = Caller(gateway.base("innkeeper"), dialect, ANN)
    first = caller.send("Hello")
    assert (first.events[0]["is"], first.text) == ("message", "Welcome, traveller.")
    assert model.seen[-1].headers["Authorization"] == "Bearer the-models-key"
    second = caller.send("How much?", context=first.context, streaming=True)
    assert second.text == "Two coins a night." and len(second.parts) >= 4
    assert said(model) == [
        ("system", "You keep the inn."),
        ("user", "Hello"),
        ("assistant", "Welcome, traveller."),
        ("user", "How much?"),
    ]


def test_a_persona_is_made_changed_and_deleted_with_no_restart(gateway, model):
    created = api(gateway, "POST", body={"name": "Mira", "instructions": "Be brief."})
    persona, path = created.json, f"/{created.json['id']}"
    assert (created.status, persona["owner"], persona["model"]) == (201, "ann", "big")
    assert persona in api(gateway, "GET").json["personas"]
    card = fetch(gateway.base(persona["id"]) + CARD, headers=bearer(ANN)).json
    assert (card["name"], [skill["id"] for skill in card["skills"]]) == ("Mira", ["chat"])

    assert api(gateway, "PATCH", path, {"model": "small"}).json == persona | {"model": "small"}
    model.add("Hi.")
    assert Caller(persona["url"], "0.1", ANN).send("Hello").text == "Hi."
    assert (model.requests[-1]["model"], model.requests[-1]["temperature"]) == ("small", 0)
    assert said(model)[0] == ("system", "Be brief.")
    assert model.requests[-1]["top_k"] == 3
    assert "Authorization" not in model.seen[-1].headers
    assert api(gateway, "PUT", path, {"name": "Oren"}).json == persona | {"name": "Oren", "instructions": ""}

    assert api(gateway, "DELETE", path).status == 204
    assert [api(gateway, "GET", path).status, fetch(persona["url"] + CARD, headers=bearer(ANN)).status] == [404, 404]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"model": {"baseUrl": "http://127.0.0.1:9/"}}, "$.model"),
        ({"model": "http://127.0.0.1:9/"}, "Choose from: big, small"),
        ({"envVar": "HOME"}, "unknown field `envVar`"),
        ({"command": ["true"]}, "unknown field `command`"),
        ({"tools": ["http://127.0.0.1:9/"]}, "There is no agent"),
        ({"name": ""}, "$.name"),
    ],
)
def test_an_account_supplies_no_url_variable_or_command(gateway, fields, cause):
    response = api(gateway, "POST", body={"name": "Mira", **fields})
    assert response.status == 400 and cause in response.json["error"]["message"]


def test_an_accounts_text_is_not_expanded(gateway, model):
    model.add("Hi.")
    made(gateway, instructions="${MODEL_KEY}").send("Hello")
    assert said(model)[0] == ("system", "${MODEL_KEY}")


def test_an_owner_has_a_limit(gateway):
    statuses = [api(gateway, "POST", body={"name": "A"}, token=token_of("many")).status for _ in range(21)]
    assert statuses == [201] * 20 + [409]


def test_memory_keeps_the_latest_whole_turns_that_fit(gateway, model):
    caller = made(gateway, model="small")
    model.add("one....", "two....", "three..", "four...")
    for text in ("1....", "2....", "3....", "4" * 500):
        caller.send(text, context="long")
    assert [text for _, text in said(model)] == ["2....", "two....", "3....", "three..", "4" * 500]


def test_tools_are_those_that_the_caller_may_use_and_keep_their_contexts(gateway, model):
    def offered(token):
        model.add("Hi.")
        Caller(gateway.base("innkeeper"), "1.0", token).send("Hello")
        return [tool["function"]["description"] for tool in model.requests[-1]["tools"]]

    assert [any("Ann's own" in each for each in offered(token)) for token in (ANN, token_of("bo"))] == [True, False]

    caller, tool = made(gateway, tools=["anns"]), "a2a__scripted__scripted"
    model.add(
        ["Asking.", call(tool, query="file map.txt")], "Here.", call(tool, query="history"), lambda m: results(m)[0]
    )
    reply = caller.send("A map?", context="tools")
    assert reply.text == "Asking.\n\nHere." and [part[0] for part in reply.parts] == ["text", "bytes"]
    assert "user: file map.txt" in caller.send("What did you ask?", context="tools").text


def test_a_persona_that_calls_itself_stops(gateway, model):
    persona = api(gateway, "POST", body={"name": "Echo"}).json
    api(gateway, "PATCH", f"/{persona['id']}", {"tools": [persona["id"]]})
    before = len(model.seen)
    model.add(*[call("a2a__echo__chat", query="again")] * 3, *["Enough."] * 4)
    assert Caller(persona["url"], "1.0", ANN).send("Go").text == "Enough."
    assert ["tools" in each for each in model.requests[before:]] == [True] * 3 + [False] + [True] * 3


@pytest.mark.parametrize("status", [400, 401, 503])
def test_a_models_failure_names_no_address(gateway, model, status):
    model.add(failure(status, "the detail"))
    task = made(gateway).send("Hello")
    assert task.state == "failed" and "127.0.0.1" not in task.say and "the detail" not in task.say


@pytest.mark.parametrize(
    ("response", "told"),
    [
        (lambda _: failure(400, "No."), [("user", "Hello\n\nAgain")]),
        (lambda _: failure(503, "Busy."), [("user", "Hello\n\nAgain")]),
        ([ending("content_filter")], [("user", "Hello\n\nAgain")]),
        (["It is", ending("length")], [("user", "Hello"), ("assistant", "It is"), ("user", "Again")]),
    ],
)
def test_why_a_turn_failed_is_not_sent_back_as_the_models_words(gateway, model, response, told):
    model.add(response, "Hi.")
    caller = made(gateway)
    assert caller.send("Hello", context="failed").state == "failed"
    assert (caller.send("Again", context="failed").text, said(model)) == ("Hi.", told)


def test_what_a_model_attached_goes_back_to_it_in_later_turns_and_to_no_other(gateway, model):
    persona = api(gateway, "POST", body={"name": "Mira"}).json
    caller = Caller(persona["url"], "1.0", ANN)
    model.add([delta(reasoning_content="Hm"), "One."], "Two.", "Three.", "Four.")
    first = caller.send("1")
    assert (first.events[0]["is"], first.text) == ("message", "One.")
    for text in "23":
        caller.send(text, context=first.context)
    assert [each.get("reasoning_content") for each in model.requests[-1]["messages"]] == [None, "Hm", None, None, None]
    api(gateway, "PATCH", f"/{persona['id']}", {"model": "small"})
    caller.send("4", context=first.context)
    assert model.requests[-1]["messages"][1] == {"role": "assistant", "content": "One."}


def test_a_persona_whose_model_is_itself_stops_at_the_depth_limit(tmp_path):
    def persona(url):
        return configure(tmp_path, {"type": "persona", "name": "p", "model": {"baseUrl": f"{url}v1", "name": "p"}})

    with Gateway(persona(f"http://127.0.0.1:{free_port()}/")) as looped:
        looped.stop()
        persona(looped.url)
        looped.start()
        assert Caller(looped.base("p"), "1.0").send("Hello").state == "failed"
        assert "passed through 8 agents" in looped.output
        assert run_cli(tmp_path, "tasks", "list", "--db", looped.db).stdout.count("Hello") == 8


def test_the_command_line_manages_and_calls_personas(gateway, model):
    flags = ["--owner", "ann", "--skill", "trade=Buys and sells.", "--tool", "anns"]
    persona = office(gateway, "personas", "create", "Oren", *flags).stdout.strip()
    assert office(gateway, "personas", "update", persona, "--description", "A trader.", "--tool", "").returncode == 0
    shown = json.loads(office(gateway, "personas", "get", persona).stdout)
    assert (shown["description"], shown["tools"], shown["skills"][0]["id"]) == ("A trader.", [], "trade")
    assert fetch(gateway.base(persona) + CARD, headers=bearer(ANN)).json["description"] == "A trader."
    assert persona in office(gateway, "personas", "list").stdout
    assert persona not in office(gateway, "personas", "list", "--owner", "bo").stdout
    refused = office(gateway, "personas", "create", "Thief", "--owner", "bo", "--tool", "anns")
    assert refused.returncode == 2 and "There is no agent 'anns'" in refused.stderr

    model.add("Good day.")
    assert office(gateway, "send", persona, "Hello").stdout == "Good day.\n"
    assert office(gateway, "tasks", "list", "--agent", persona).stdout.count("Hello") == 1
    assert [office(gateway, "personas", "delete", persona).returncode for _ in range(2)] == [0, 2]


def test_a_persona_has_its_tools_outside_a_gateway(tmp_path):
    with ScriptedModel(call("a2a__scripted__scripted", query="count 3"), lambda m: results(m)[0][:5]) as model:
        persona = {
            "type": "persona",
            "name": "p",
            "tools": ["scripted"],
            "model": {"baseUrl": model.base_url, "name": "m"},
        }
        (tmp_path / "agents.json").write_text(json.dumps({"providers": [scripted(), persona]}))
        assert run_cli(tmp_path, "send", "p", "Count").stdout == "0 1 2\n"


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (None, "needs a model"),
        ({"baseUrl": "http://model.example/v1", "name": "m"}, "allowHttp"),
        ({"baseUrl": "http://127.0.0.1:9/v1", "name": "m", "envVar": "UNSET"}, "UNSET"),
    ],
)
def test_a_mistake_in_a_model_is_found_at_start(tmp_path, model, cause):
    (tmp_path / "agents.json").write_text(json.dumps({"providers": [{"type": "persona", "name": "p", "model": model}]}))
    done = run_cli(tmp_path, "serve", "--port", "0")
    assert done.returncode == 2 and cause in done.stderr


@pytest.mark.parametrize("command", [("send", "p", "Hi"), ("send", "p", "Hi", "--json"), ("chat", "p")])
def test_a_command_that_runs_the_persona_shows_why_its_model_failed(tmp_path, command):
    with ScriptedModel(failure(404, "There is no model m.")) as model:
        persona = {"type": "persona", "name": "p", "model": {"baseUrl": model.base_url, "name": "m"}}
        done = run_cli(configure(tmp_path, persona), *command, stdin=b"Hi\n")
    assert done.returncode == 1 and "answered HTTP 404: There is no model m." in done.stderr
    assert "gateway" not in done.stderr
