"""A function agent, which no other replica can resume. It notes each message in a file that outlives it."""

import os

from tests.agents.samples import scripted


async def agent(turn):
    """Counts, or asks."""
    with open(os.environ["LEDGER"], "a") as ledger:
        ledger.write(f"{turn.text}\n")
    return await scripted(turn)
