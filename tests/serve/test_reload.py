"""SIGHUP: a new config, or the end of a terminal."""

import asyncio
import os
import pty
import re
import signal
import subprocess
import sys
from functools import partial

import pytest

from anya2a._backends.function.agent import FunctionAgent
from anya2a._hub.scheduler import Options
from anya2a._model.interfaces import Traits
from anya2a._wiring.hub import open_hub
from tests.agents import samples
from tests.support.accounts import signed_in
from tests.support.caller import Caller, Outcome, fetch
from tests.support.clouds import Kibana
from tests.support.configs import configure, remote, scripted
from tests.support.hubs import say, source, tasks_of
from tests.support.model import ScriptedModel
from tests.support.operator import Scrape, reload
from tests.support.processes import ANYA2A, Gateway, eventually, scratch_env
from tests.support.standin import StandIn


def served(gateway, headers=None):
    return {
        each["id"].removesuffix("/default")
        for each in fetch(f"{gateway.url}api/agents", headers=headers).json["agents"]
    }


def test_agents_are_added_changed_and_removed_under_running_tasks(tmp_path):
    with StandIn("1.0") as kept, StandIn("1.0") as old, StandIn("0.3") as new:
        configure(tmp_path, remote(kept, "kept"), remote(old, "moved"), scripted("gone"))
        with Gateway(tmp_path) as gateway:
            callers = {name: Caller(gateway.base(name), "1.0") for name in ("kept", "moved", "gone")}
            callers["kept"].send("hi")
            streams = [callers["moved"].stream("hold"), callers["gone"].stream(f"hold {tmp_path / 'go'}")]
            firsts = [next(stream) for stream in streams]
            eventually(lambda: old.received)

            configure(tmp_path, remote(kept, "kept"), remote(new, "moved"), scripted("added"), default="added")
            assert reload(gateway) == "info: The config was reloaded.\n"
            callers["kept"].send("hi")
            assert [request.method for request in kept.seen] == ["GET", "POST", "POST"]  # It is not discovered again.
            assert served(gateway) == {"kept", "moved", "added"}
            assert Caller(gateway.url, "1.0").send("at the root").text == "at the root"
            assert callers["moved"].send("there").text == "there"
            assert (len(old.received), len(new.received)) == (1, 1)

            old.release(), (tmp_path / "go").touch()
            assert [Outcome(stream).text for stream in streams] == ["first second"] * 2
            assert callers["moved"].get(firsts[0]["id"]).state == "completed"


class Closable(FunctionAgent):
    def __init__(self):
        super().__init__(samples.scripted)
        self.closed = asyncio.Event()

    async def close(self):
        self.closed.set()


async def test_an_old_agent_is_closed_once_its_turns_have_ended(tmp_path):
    busy, idle, kept = agents = Closable(), Closable(), Closable()
    sources = [source(name, partial(agents.__getitem__, at), Traits(), name) for at, name in enumerate("abc")]
    async with open_hub(tmp_path / "log.db", sources, Options(recover=False)) as hub:
        await asyncio.gather(*(tasks_of(hub, name).card() for name in "abc"))
        tasks = tasks_of(hub, "a")
        task = await tasks.send(say(f"hold {tmp_path / 'go'}", wait=False))
        hub.serve(sources[2:])
        await idle.closed.wait()
        assert not busy.closed.is_set()
        (tmp_path / "go").touch()
        await busy.closed.wait()
        assert (await tasks.get(task.id)).status.state == "completed"
        assert not kept.closed.is_set()
    assert kept.closed.is_set()


def test_owners_models_and_variables_change(tmp_path):
    def write(owner, model):
        (tmp_path / ".env").touch(0o600)
        (tmp_path / ".env").write_text(f"OWNER={owner}\nMODEL={model.base_url}\n")

    with ScriptedModel("One.", "One.") as one, ScriptedModel("Two.", "Two.") as two:
        providers = scripted(owner="${OWNER}"), {"type": "persona", "name": "ann"}
        models = {"m": {"baseUrl": "${MODEL}", "name": "m"}}
        configure(tmp_path, *providers, models=models, auth={"apiKeys": True})
        write("alice", one)
        alice, bob = signed_in(tmp_path, "alice"), signed_in(tmp_path, "bob")
        with Gateway(tmp_path) as gateway:
            made = fetch(f"{gateway.url}api/personas", "POST", {"name": "Bea"}, alice).json
            personas = [Caller(url, "1.0", headers=alice) for url in (gateway.base("ann"), made["url"])]
            assert [each.send("hi").text for each in personas] == ["One."] * 2
            assert ("scripted" in served(gateway, alice), "scripted" in served(gateway, bob)) == (True, False)
            write("bob", two)
            configure(tmp_path, *providers, models=models | {"n": models["m"]}, auth={"apiKeys": True})
            reload(gateway)
            assert [each.send("hi").text for each in personas] == ["Two."] * 2
            assert ("scripted" in served(gateway, alice), "scripted" in served(gateway, bob)) == (False, True)
            assert fetch(f"{gateway.url}api/personas", headers=bob).json["models"] == ["m", "n"]


def test_a_provider_of_many_agents_comes_and_goes(tmp_path):
    with Kibana() as kibana, Gateway(configure(tmp_path, scripted()), env={"ELASTIC_API_KEY": Kibana.KEY}) as gateway:
        elastic = {"type": "elastic", "name": "elastic", "baseUrl": kibana.url}
        configure(tmp_path, scripted(), elastic)
        reload(gateway)
        assert served(gateway) == {"scripted", "elastic/dev_assistant", "elastic/ops"}
        assert Caller(gateway.base("elastic~ops"), "1.0").send("hi").text == "ops says hi"
        eventually(lambda: Scrape(gateway)("anya2a_turns_total", agent="elastic/ops"))
        configure(tmp_path, scripted())
        reload(gateway)
        assert (served(gateway), fetch(gateway.base("elastic~ops")).status) == ({"scripted"}, 404)


def test_a_config_that_cannot_be_served_leaves_the_old_one(tmp_path):
    auth, program = {"apiKeys": True}, {"type": "command", "name": "count", "command": ["wc"]}
    key = signed_in(configure(tmp_path, scripted(), auth=auth), "alice")
    cases = [
        ([scripted("a", tiemout=1)], {"auth": auth}, "tiemout"),
        ([], {"auth": auth}, "no agent to serve"),
        ([scripted("a"), scripted(target="nowhere:agent")], {"auth": auth}, "nowhere"),
        ([scripted("a", owner="${NOT_SET}")], {"auth": auth}, "NOT_SET"),
        ([scripted("a")], {"auth": auth, "default": "b"}, "server.default"),
        ([scripted("a")], {"publicUrl": "https://a.test"}, "no authentication"),
        ([program], {"auth": auth}, "runs programs"),
        ([program], {}, "runs programs"),  # Auth is still in force.
    ]
    with Gateway(tmp_path) as gateway:
        for providers, server, why in cases:
            configure(tmp_path, *providers, **server)
            assert re.fullmatch(f"error: The config was not reloaded.*{why}.*", reload(gateway), re.DOTALL)
            assert served(gateway, key) == {"scripted"}
        configure(tmp_path, scripted("a"), heartbeat=1)
        assert "A change to server.heartbeat, server.auth needs a restart" in reload(gateway)
        assert (served(gateway, key), fetch(f"{gateway.url}api/agents").status) == ({"a"}, 401)
        assert "Traceback" not in gateway.output
        (tmp_path / "quitter.py").write_text("raise SystemExit(1)")
        configure(tmp_path, scripted(target="quitter:agent"), auth=auth)
        assert "not reloaded" in reload(gateway)
        assert served(gateway, key) == {"a"}


ON_A_TERMINAL = "import os, sys; os.login_tty(int(sys.argv[1])); os.execvp(sys.argv[2], sys.argv[2:])"


@pytest.mark.parametrize(("nohup", "workers"), [(False, 1), (False, 2), (True, 1)])
def test_on_a_terminal_sighup_reloads_and_closing_it_stops_all_but_nohup(tmp_path, nohup, workers):
    ours, theirs = pty.openpty()
    log = configure(tmp_path, scripted()) / "log"
    log.touch()
    shell = ["sh", "-c", f'exec {"nohup" * nohup} "$@" >log 2>&1 </dev/null', "sh"]
    command = [sys.executable, "-c", ON_A_TERMINAL, str(theirs), *shell, *ANYA2A, "serve", "--port", "0"]
    with subprocess.Popen(
        [*command, "--workers", str(workers)], cwd=tmp_path, env=scratch_env(tmp_path), pass_fds=[theirs]
    ) as process:
        try:
            url = eventually(lambda: re.search(r"listening on (\S+)\n", log.read_text()), 90)[1]
            process.send_signal(signal.SIGHUP)
            eventually(lambda: "was reloaded" in log.read_text())
            assert fetch(f"{url}readyz").status == 200
            os.close(theirs), os.close(ours)
            if nohup:
                eventually(lambda: log.read_text().count("was reloaded") == 2)
                assert fetch(f"{url}readyz").status == 200
            else:
                assert process.wait(60) == 0
        finally:
            process.kill()
