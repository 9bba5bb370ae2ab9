"""A program or a bridge on a gateway's log does not run the code of that gateway's callers."""

import asyncio

import pytest

import anya2a
from tests.support.bridges import Pipes
from tests.support.configs import configure
from tests.support.databases import sql
from tests.support.deployments import Deployed, settled
from tests.support.processes import eventually

LATER = """
import anya2a

def note(text):
    with open("notes", "a") as file:
        print(text, file=file)

@anya2a.durable
async def later(turn):
    await turn.sleep(1.5)
    await turn.once(note, turn.text)
"""


def through_a_bridge(config, db, folder):
    with Pipes(folder, "--config", str(config), "--db", str(db)) as bridge:
        bridge.call("send_message", agent_id="later", message="own")


def through_connect(config, db, folder):
    async def call():
        async with anya2a.connect("later", config=config, db=db) as agent:
            await agent.ask("own")

    asyncio.run(call())


@pytest.mark.process
@pytest.mark.parametrize("program", [through_a_bridge, through_connect])
def test_a_timer_of_a_gateways_caller_fires_only_in_a_gateway(tmp_path, program):
    (home := tmp_path / "gateway").mkdir()
    (home / "timed.py").write_text(LATER)
    configure(home, {"type": "python", "name": "later", "target": f"{home}/timed.py:later"})
    with Deployed(home, db := home / "log.db") as gateway:
        caller = gateway.caller("later")
        task = caller.send("theirs", wait=False).id
        eventually(lambda: sql(db, "SELECT 1 FROM steps"))
        gateway.stop()

        program(home / "agents.json", db, tmp_path)  # Its own timer is due later than the other.
        assert (tmp_path / "notes").read_text() == "own\n"

        gateway.start()
        assert settled(caller, task).state == "completed"
    assert (home / "notes").read_text() == "theirs\n"
