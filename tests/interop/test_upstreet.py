"""Upstreet's quick start, with the real JavaScript SDK, against a persona."""

import json
import subprocess

import pytest

from tests.support.accounts import AUTH, configured, new_key
from tests.support.caller import bearer, fetch
from tests.support.model import ScriptedModel, local_model
from tests.support.peers import _command
from tests.support.processes import scratch_env

ANSWER = "The capital of France is Paris."


@pytest.fixture(params=["scripted", pytest.param("real", marks=pytest.mark.heavy)])
def base_url(request, tmp_path):
    with ScriptedModel(ANSWER) if request.param == "scripted" else local_model(tmp_path) as model:
        yield f"{model.url}v1"


def quick_start(home, url, key):
    command = _command("js", "quickstart.js", url, key, "What is the capital of France?")
    return subprocess.run(command, env=scratch_env(home), capture_output=True, text=True, timeout=150)


def test_the_quick_start_gets_a_reply_from_a_persona(tmp_path, base_url):
    models = {"smol": {"baseUrl": base_url, "name": "smol", "options": {"temperature": 0, "max_tokens": 12}}}
    with configured(tmp_path, [], models, auth=AUTH) as gateway:
        key = new_key(gateway, "studio")
        npc = fetch(f"{gateway.url}api/personas", "POST", {"name": "Guide"}, bearer(key)).json["id"]
        base = f"{gateway.url}api/a2a/{npc}"

        done = quick_start(tmp_path, f"{base}/", key)
        assert done.returncode == 0, done.stderr
        reply = json.loads(done.stdout)
        assert (reply["kind"], reply["role"], reply["parts"]) == (
            "message",
            "agent",
            [{"kind": "text", "text": ANSWER}],
        )

        # With no closing slash, the SDK drops the id.
        dropped = f"{gateway.url}api/a2a/.well-known/agent-card.json"
        assert f"{dropped}: 404" in quick_start(tmp_path, base, key).stderr
        for response in (fetch(dropped), fetch(dropped, headers=bearer(key))):
            assert response.status == 404 and "closing slash" in response.json["error"]["message"]

        card = fetch(f"{base}/.well-known/agent-card.json", headers=bearer(key)).json
    expected = {
        "name": "Guide",
        "description": "Talk with Guide.",
        "protocolVersion": "0.3.0",
        "url": f"{base}/jsonrpc",
        "preferredTransport": "JSONRPC",
        "defaultInputModes": ["text/plain"],
        "defaultOutputModes": ["text/plain"],
        "security": [{"bearerAuth": []}],
    }
    assert {key: card[key] for key in expected} == expected
    assert (card["skills"][0]["id"], card["securitySchemes"]["bearerAuth"]["bearerFormat"]) == ("chat", "JWT")
    assert card["capabilities"]["streaming"] and card["capabilities"]["pushNotifications"]
