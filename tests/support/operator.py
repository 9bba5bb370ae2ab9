"""What an operator does to a gateway: writes its config, reloads it and reads its metrics."""

import json
import os
import signal
import subprocess
from contextlib import closing

from prometheus_client.parser import text_string_to_metric_families

from tests.support.caller import Caller, open_url
from tests.support.hubs import SCRIPTED
from tests.support.processes import eventually, run_cli


def scripted(name="scripted", **keys):
    return {"type": "python", "name": name, "target": SCRIPTED, **keys}


def remote(name, agent, **keys):
    return {"type": "a2a", "name": name, "baseUrl": agent.url, **keys}


def configure(home, *providers, models=None, **server):
    (home / "agents.json").write_text(json.dumps({"providers": providers, "models": models, "server": server}))
    return home


def reload(gateway):
    """What the gateway logs for one SIGHUP."""
    before = len(gateway.output)
    gateway.process.send_signal(signal.SIGHUP)
    eventually(lambda: "reloaded" in gateway.output[before:], what="a reload")
    return gateway.output[before:]


def bearer(home, owner):
    key = run_cli(home, "keys", "create", owner, "--db", home / "gateway.db").stdout.strip()
    return {"Authorization": f"Bearer {key}"}


class CallerWith(Caller):
    """Adds headers to each call."""

    def __init__(self, base, headers):
        super().__init__(base, "1.0")
        self._headers = headers

    def request(self, op, params):
        *rest, headers = super().request(op, params)
        return *rest, headers | self._headers


class Scrape:
    """Called with a sample's name and some labels, it gives the sum of the samples that match."""

    def __init__(self, gateway, headers=None):
        connection, response = open_url(f"{gateway.url}metrics", headers=headers)
        with closing(connection):
            assert response.status == 200
            self.text = response.read().decode()
        self.samples = [sample for family in text_string_to_metric_families(self.text) for sample in family.samples]

    def __call__(self, name, **labels):
        return sum(each.value for each in self.samples if each.name == name and labels.items() <= each.labels.items())


def children(pid):
    listing = subprocess.run(["ps", "-A", "-o", "pid=,ppid=,stat="], capture_output=True, text=True).stdout
    rows = map(str.split, listing.splitlines())
    return {int(child) for child, parent, state in rows if int(parent) == pid and state[0] != "Z"}


def alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and state[0] != "Z"


def end(pid):
    if alive(pid):
        os.kill(pid, signal.SIGKILL)
