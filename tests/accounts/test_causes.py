"""What a failed task keeps for its operator."""

import sys

import pytest

import anya2a
from tests.support.databases import sql


async def cause_of(agent, db):
    async with anya2a.connect(agent, db=db) as connection:
        reply = await connection.ask("go")
    [(cause,)] = sql(db, "SELECT cause FROM tasks")
    return reply, cause


@pytest.mark.process
async def test_a_commands_cause_is_the_end_of_its_stderr(tmp_path):
    command = [sys.executable, "-c", "raise SystemExit('private detail')"]
    reply, cause = await cause_of({"type": "command", "name": "c", "command": command}, tmp_path / "log.db")
    assert reply.reason == "The command exited with status 1."
    assert cause == "The command exited with status 1. Its stderr ended:\nprivate detail\n"


async def test_a_cause_ends_in_the_error_that_a_function_let_out(tmp_path):
    async def lost(turn):
        await turn.call("nobody", "hi")

    reply, cause = await cause_of(lost, tmp_path / "log.db")
    assert "nobody" not in reply.reason and "nobody" in cause.splitlines()[-1]
