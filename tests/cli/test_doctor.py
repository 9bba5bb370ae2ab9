"""`anya2a doctor`."""

import json

import pytest

from tests.support.hubs import ECHO
from tests.support.processes import Gateway, free_port, run_cli
from tests.support.scripts import Script, card, message
from tests.support.standin import StandIn


def doctor(home, *arguments):
    done = run_cli(home, "doctor", *arguments, "--json")
    return done.returncode, json.loads(done.stdout)


def spoken(report):
    return {probe["dialect"] for probe in report["dialects"] if probe["speaks"] is not False}


def problems(report, level):
    assert all(finding["fix"] for finding in report["findings"])
    return " ".join(finding["problem"] for finding in report["findings"] if finding["level"] == level)


def test_a_healthy_gateway_speaks_everything_and_gets_no_message(tmp_path):
    with Gateway(tmp_path, ECHO) as gateway:
        status, report = doctor(tmp_path, gateway.url)
        assert (status, report["findings"], spoken(report)) == (0, [], {"1.0", "1.0-rest", "0.3", "0.3-rest", "0.1"})
        assert "No flaws found" in run_cli(tmp_path, "doctor", gateway.url).stdout
        assert run_cli(tmp_path, "tasks", "list", "--json", "--db", gateway.db).stdout == "[]\n"


def test_a_card_that_claims_too_much_gets_each_flaw_with_its_fix(tmp_path):
    interface = {"url": "http://0.0.0.0:1/", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
    claims = {"name": "A\x1b[2J", "supported_interfaces": [interface], "capabilities": {"streaming": "True"}}
    with Script(claims, send=[message("pong")], get=[-32001]) as script:
        status, report = doctor(tmp_path, script.url)
        assert (status, spoken(report), script.sent) == (0, {"0.3", "0.1"}, [])
        for flaw in ("snake_case", "not a boolean", "0.0.0.0", "claims 1.0"):
            assert flaw in problems(report, "warning")

        status, report = doctor(tmp_path, script.url, "--send", "ping")
        assert (status, report["sent"]["text"], set(report["timings"])) == (0, "pong", {"card", "firstText", "turn"})
        assert {probe["dialect"]: probe["speaks"] for probe in report["dialects"]}["0.3"] is True
        assert None not in [probe["speaks"] for probe in report["dialects"]]
        assert "refused a stream" in problems(report, "warning")
        shown = run_cli(tmp_path, "doctor", script.url).stdout
        assert ("Fix: Write them in camelCase" in shown, "\x1b" in shown) == (True, False)


def test_an_agent_that_cannot_be_called_is_an_error(tmp_path):
    status, report = doctor(tmp_path, f"http://127.0.0.1:{free_port()}")
    assert (status, report["ok"], "nothing is listening" in problems(report, "error")) == (4, False, True)
    with Script(card(securitySchemes={"jwt": {"type": "http", "scheme": "bearer"}}), get=[401]) as script:
        status, report = doctor(tmp_path, script.url)
    assert (status, "asks for jwt (bearer)" in report["findings"][0]["fix"], report["dialects"]) == (4, True, [])


@pytest.mark.parametrize(("text", "status"), [("hello", 0), ("ask", 0), ("fail", 1), ("refuse -32602", 1)])
def test_the_test_message_decides_the_status(tmp_path, text, status):
    with StandIn("0.3-rest") as agent:
        assert doctor(tmp_path, agent.url, "--send", text)[0] == status


def test_a_local_agent_is_tried_without_touching_the_log(tmp_path):
    (tmp_path / "agents.json").write_text(
        json.dumps({"providers": [{"type": "command", "name": "c", "command": ["cat"]}]})
    )
    assert doctor(tmp_path, "c", "--send", "hi")[1]["sent"]["text"] == "hi"
    assert not list(tmp_path.rglob("*.db"))
