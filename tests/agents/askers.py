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


async def _count_words():
    turn = anya2a.current_turn()
    await turn.usage(input_tokens=1200, output_tokens=30)
    with open(f"{turn.text}.counted", "a") as file:
        file.write("once\n")


def _read(path):
    with open(path) as file:
        return file.read()


@anya2a.durable
async def fragile(turn):
    """Takes a step that reports usage, and then fails unless the file that it is told exists."""
    await turn.step(_count_words)
    return f"{await turn.step(_read, turn.text)} {turn.groups}"


@anya2a.durable
async def wide(turn):
    """Takes as many steps as it is told, and then asks."""
    for number in range(int(turn.text)):
        await turn.step(str, number)
    return (await turn.ask("Go on?")).text


@anya2a.durable
async def relay(turn):
    """Calls the agent that its first word names, and passes on that one's questions."""
    name, _, text = turn.text.partition(" ")
    return (await turn.call(name, text, forward_questions=True)).text
