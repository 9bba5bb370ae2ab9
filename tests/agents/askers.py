"""Function agents that ask things of the console's user."""

import anya2a
from anya2a._model.approval import approves


async def twice(turn):
    """Asks for two approvals in a row, below enough text to fill a pane."""
    await turn.write("line\n\n" * 60)
    verdicts = []
    for title in ("First", "Second"):
        answer = await turn.ask("May I?", {"approval": {"tool": "run", "title": title, "input": {"n": 1}}})
        verdicts.append(approves(answer))
    return f"Verdicts: {verdicts}"


async def picky(turn):
    """Ends in the state that it is told."""
    await turn.status(turn.text, "As told.")


@anya2a.durable
async def boss(turn):
    """Takes a step, calls another agent, and asks."""
    await turn.step(str.upper, turn.text)
    await turn.call("scripted", turn.text)
    return (await turn.ask("Go on?")).text
