"""Config files as people really write them."""

import json
import os

import pytest

from anya2a import UsageError, connect, create_app
from anya2a._config.schema import A2AProvider, Document
from anya2a._config.server import Server
from anya2a._http.guard import Guard
from anya2a._wiring.agents import source_of
from anya2a._wiring.backends import load_config
from anya2a._wiring.words import provider_for
from tests.support.configs import configure

CLEAN = '{\n"providers": [{"type": "a2a", "name": "w", "baseUrl": "https://a.test", "timeout": 30}]\n}\n'
MEANT = Document(providers=[A2AProvider(name="w", base_url="https://a.test", timeout=30)])


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("agents.json", CLEAN.encode()),
        ("agents.json", CLEAN.replace("\n", "\r\n\r\n").encode("utf-8-sig")),
        ("agents.json", CLEAN.encode("utf-16")),
        ("agents.json", CLEAN.replace("baseUrl", "base_URL").replace("a2a", "A2A").replace('"type', '"Type').encode()),
        ("agents.json", CLEAN.replace("30", '"30", "dialect": null, "$comment": "x"').encode()),
        (
            "agents.toml",
            '[[providers]]\r\ntype="a2a"\r\nname="w"\r\nbaseUrl="https://a.test"\r\ntimeout=30'.encode("utf-8-sig"),
        ),
    ],
)
def test_the_same_config_however_it_was_saved(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert load_config().document == MEANT


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("baseUrl", "baseUri"), r"providers\[0\]: unknown key 'baseUri'. Did you mean 'baseUrl'"),
        (CLEAN.replace("a2a", "pyton"), "unknown type 'pyton'. Did you mean 'python'"),
        (CLEAN.replace('"type": "a2a", ', ""), "type is missing. Choose from"),
        (CLEAN.replace("30", "-1"), r"providers\[0\].timeout: .*> 0"),
        (CLEAN.replace('"w"', '"a b"'), "the name 'a b' must be"),
        (CLEAN.replace("30", '30, "timeout": 5'), r"'timeout' is given twice in one object\.$"),
        (CLEAN.replace("30", '30, "Timeout": 5'), "timeout is given twice"),
        (CLEAN.replace("30", "30,"), "not valid JSON.*line 2.*trailing commas"),
        (
            CLEAN.replace("30", '30, "auth": {"scheme": "baerer"}'),
            r"auth: unknown scheme 'baerer'. Did you mean 'bearer'",
        ),
        (
            CLEAN.replace("30", '30, "auth": {"scheme": "bearer", "env": "A"}'),
            "unknown key 'env'. Did you mean 'envVar'",
        ),
        (CLEAN.replace("30", '30, "auth": {"scheme": "bearer"}'), "auth: give exactly one of envVar"),
        (CLEAN.replace("30", '30, "retry": {"jitter": 2}'), "retry.jitter"),
        ("", "not valid JSON"),
        ("[]", "Expected `object`"),
        ("[" * 100_000, "not valid JSON"),
        ('{"server": {"auth": {"apiKey": true}}}', "Did you mean 'apiKeys'"),
        ('{"server": {"retention": "soon"}}', "retention takes seconds"),
        ('{"server": {"publicUrl": "a.test"}}', "publicUrl takes URLs"),
        ('{"server": {"publicUrl": "${NOT_SET}"}}', "NOT_SET is not set"),
        ('{"server": {"publicUrl": "https://a.test:port"}}', "publicUrl takes URLs"),
        ('{"server": {"trustedProxies": ["proxy"]}}', "trustedProxies takes"),
        ('{"server": {"trustedProxies": ["10.0.0.1:80"]}}', "trustedProxies takes"),
        ('{"server": {"allowedHosts": ["http://gw.test"]}}', "allowedHosts takes"),
        ('{"server": {"allowedHosts": ["gw.test/"]}}', "allowedHosts takes"),
        ('{"server": {"allowedHosts": ["*.gw.test"]}}', "allowedHosts takes"),
        ('{"server": {"allowedOrigins": ["app.test"]}}', "allowedOrigins takes"),
        ('{"server": {"allowedOrigins": [""]}}', "allowedOrigins takes"),
        ('{"server": {"allowedOrigins": ["https://app.test/chat"]}}', "allowedOrigins takes"),
        ('{"server": {"allowedOrigins": ["https://*.app.test"]}}', "allowedOrigins takes"),
        ('{"server": {"auth": {}}}', "server.auth: it is empty"),
        ('{"server": {"auth": {"jwt": null}}}', "server.auth: it is empty"),
        ('{"server": {"port": 8000}}', "server: 'port' is not set in the config. Use `anya2a serve --port`"),
        ('{"server": {"Host": "::"}}', "serve --host`"),
        ('{"workers": 2}', "serve --workers`"),
        ('{"models": {"big": {"baseUrl": "a.test", "name": "m"}}}', "models.big: write a model's baseUrl"),
        ('{"models": {"big": {"baseUrl": "https://a.test", "name": 1}}}', "models.big.name: Expected `str`"),
        (CLEAN.replace("30", '30, "headers": {"X-Team": []}'), r"providers\[0\].headers.X-Team: Expected `str`"),
        ('{"providers": [{"type": "command", "name": "c", "command": "wc -w"}]}', r"command: Expected `array`"),
        (json.dumps({"providers": json.loads(CLEAN)["providers"] * 2}), "two providers are named 'w'"),
    ],
    ids=lambda value: value[-40:],
)
def test_a_mistake_names_the_file_and_the_cause(tmp_path, content, message):
    (tmp_path / "agents.json").write_text(content)
    with pytest.raises(UsageError, match=rf"agents\.json.*{message}"):
        load_config()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"endpoint": "127.0.0.1:23051"}, "endpoint must be a URL"),
        ({"baseUrl": "a.test"}, "baseUrl must be a URL"),
        ({"baseUrl": "http://a.test"}, ".* needs https"),
        ({"dialect": "9"}, ".*dialect"),
    ],
)
def test_a_mistake_in_a_remote_agent_names_the_file_and_the_provider(tmp_path, keys, message):
    config = load_config(configure(tmp_path, json.loads(CLEAN)["providers"][0] | keys) / "agents.json")
    with pytest.raises(UsageError, match=rf"agents\.json: w: {message}"):
        source_of(config.document.providers[0], config).get("w/default").agent()


def test_a_wrong_default_lists_the_agents():
    with pytest.raises(UsageError, match=r"^server\.default: There is no agent 'x'.* The agents are: w\.$"):
        create_app(config=json.loads(CLEAN) | {"server": {"default": "x"}})


def test_hosts_origins_and_auth_as_they_may_be_written():
    stated = {
        "allowedHosts": ["GW.test:8443", "10.0.0.1", "::1", "[fd00::1]:80"],
        "allowedOrigins": ["https://App.test:443/", "http://localhost:5173"],
        "auth": {"apiKeys": False},
    }
    server = load_config({"server": stated}).document.server
    guard = Guard(
        public_url=None,
        allowed_hosts=server.allowed_hosts,
        allowed_origins=server.allowed_origins,
        trusted_proxies=[],
        max_body=1,
        max_depth=1,
    )
    assert (guard.origins, server.auth.on) == (["https://app.test", "http://localhost:5173"], False)


def test_where_the_config_is_looked_for(tmp_path):
    places = [
        tmp_path / "flag.json",
        tmp_path / "env.json",
        tmp_path / "agents.json",
        tmp_path / ".config/anya2a/agents.json",
    ]
    for place in places:
        place.parent.mkdir(parents=True, exist_ok=True)
        place.write_text("{}")
    os.environ["ANYA2A_CONFIG"] = str(places[1])
    found = [load_config(places[0]), load_config()]
    del os.environ["ANYA2A_CONFIG"]
    found.append(load_config())
    places[2].unlink()
    assert [config.source for config in (*found, load_config())] == list(map(str, places))


def test_the_env_file_beside_the_config_is_loaded_and_the_environment_wins(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/agents.json").write_text('{"server": {"allowedHosts": ["${FIRST}", "${SECOND}"]}}')
    (tmp_path / "sub/.env").write_bytes('FIRST="one"\r\n\r\nexport SECOND = lost\r\n'.encode("utf-8-sig"))
    os.environ["SECOND"] = "two"
    assert load_config("sub/agents.json").document.server.allowed_hosts == ["one", "two"]


@pytest.mark.parametrize(
    ("text", "seconds"), [(90, 90), ("90", 90), ("90m", 5400), ("12 Hours", 43200), ("30d", 2592000)]
)
def test_retention(text, seconds):
    assert Server(retention=text).retention_seconds() == seconds


@pytest.mark.parametrize(
    ("what", "name"),
    [
        ("https://u:secret@a.test:8/x/.well-known/agent.json?key=secret", "a.test-8-x"),
        ("https://a.test/?a=b", "a.test"),
        ("w=https://a.test/?a=b", "w"),
        ("pkg.greeter:agent", "greeter"),
        ("dir/bots.py:poet", "poet"),
        ("cmd:wc -w", "wc"),
    ],
)
def test_agents_named_on_the_command_line(what, name):
    [hosted] = source_of(provider_for(what), load_config()).agents.values()
    assert hosted.id == f"{name}/default"
    assert "secret" not in hosted.definition


@pytest.mark.parametrize(
    ("function", "name"), [("agent", "named"), ("main", "named"), ("run", "named"), ("poet", "poet"), ("bard", "bard")]
)
async def test_a_function_whose_name_says_nothing_has_its_modules_on_its_card(tmp_path, function, name):
    functions = "".join(f"def {each}(turn): ...\n" for each in ("agent", "main", "run", "poet"))
    (tmp_path / "named.py").write_text(functions + "bard = lambda turn: ''")
    [hosted] = source_of(provider_for(f"named.py:{function}"), load_config()).agents.values()
    card = await hosted.agent().card()
    assert (card.name, card.skills[0].id) == (name, name)


@pytest.mark.parametrize("model", ["m", {"baseUrl": "${MODEL_URL}", "name": "m"}])
def test_a_variable_that_holds_a_bad_setting_is_a_usage_error(model):
    os.environ["MODEL_URL"] = "localhost:8080"
    models = {"m": {"baseUrl": "${MODEL_URL}", "name": "m"}}
    config = load_config({"providers": [{"type": "persona", "name": "p", "model": model}], "models": models})
    with pytest.raises(UsageError, match=r"config: p: .*write a model's baseUrl"):
        source_of(config.document.providers[0], config).get("p/default").agent()


def test_a_function_cannot_take_the_name_of_the_personas():
    with pytest.raises(UsageError, match="is kept for the personas"):
        create_app({"personas": lambda turn: "hi"})


async def test_a_setting_that_does_not_apply_is_the_one_named():
    config = {"providers": [{"type": "command", "name": "c", "command": ["cat"]}]}
    with pytest.raises(UsageError, match=r"^timeout applies to remote agents"):
        await connect("c", config=config, allow_http=True, timeout=5).card()
