"""The demo's sample agents. Between them they show all that the console can, with no model and no network."""

import asyncio
import re
from collections import Counter

from anya2a._backends.durable.marks import durable
from anya2a._backends.function.turn import Turn
from anya2a._model.approval import approves
from anya2a._model.content import FilePart
from anya2a._model.task import State


async def poet(turn: Turn) -> None:
    """Writes a line about anything, a word at a time."""
    await _type_out(turn, f"Whatever tongue it asks in, {turn.text} gets one whole answer. ")


async def booking(turn: Turn) -> str | None:
    """Books a table, after asking for how many."""
    if turn.is_answer:
        return f"Booked a table for {turn.text}."
    await turn.status(State.INPUT_REQUIRED, "For how many people?")
    return None


async def analyst(turn: Turn) -> None:
    """Reports on the words in a message and its files, with a table, a chart, a file and data."""
    files = [part.content for part in turn.message.parts if isinstance(part, FilePart) and part.content]
    text = " ".join([turn.text, *(content[:1_000_000].decode(errors="replace") for content in files)])
    counts = Counter(re.findall(r"[^\W_]{1,30}", text.lower()))
    if not counts:
        await turn.status(State.FAILED, "There are no words in that. Send some text, or a text file.")
        return
    top = counts.most_common(3)
    table = "".join(f"| `{word}` | {count} |\n" for word, count in top)
    summary = f"I read **{counts.total()} words**, {len(counts)} of them different."
    if counts.total() == 1:
        summary = "I read **1 word**."
    await _type_out(turn, f"## Word report\n\n{summary}\n\n| word | times |\n|---|--:|\n{table}")
    csv = "word,times\n" + "".join(f"{word},{count}\n" for word, count in counts.most_common())
    await turn.write(
        FilePart(_chart(top).encode(), media_type="image/svg+xml", filename="chart.svg"),
        FilePart(csv.encode(), media_type="text/csv", filename="words.csv"),
        {"words": counts.total(), "different": len(counts)},
    )


async def deployer(turn: Turn) -> str:
    """Pretends to deploy what you name, once you approve."""
    approval = {"tool": "deploy", "title": "Deploy to production", "input": {"service": turn.text}}
    answer = await turn.ask("May I deploy this?", {"approval": approval})
    return "Deployed, or so I pretend." if answer and approves(answer) else "Nothing was deployed."


async def countdown(turn: Turn) -> str:
    """Counts down for two minutes. Reload the page meanwhile, or cancel it."""
    for left in range(120, 0, -1):
        await turn.write(f"{left}… ")
        await asyncio.sleep(1)
    return "Lift-off."


@durable
async def editor(turn: Turn) -> str:
    """Has a line written and counted by other agents, and asks before it publishes. It survives a restart."""
    line, words = await asyncio.gather(turn.call("poet", turn.text), turn.call("count", turn.text))
    approval = {"tool": "publish", "title": "Publish the line", "input": {"line": line.text.strip()}}
    answer = await turn.ask(f"Publish a line on your {words.text.strip()}?", {"approval": approval})
    if not (answer and approves(answer)):
        return "Nothing was published."
    return await turn.once(_publish, line.text.strip())


def _publish(line: str) -> str:
    return f"Published: {line}"


async def _type_out(turn: Turn, text: str) -> None:
    for word in re.findall(r"\S+\s*", text):
        await turn.write(word)
        await asyncio.sleep(0.03)


def _chart(top: list[tuple[str, int]]) -> str:
    """The words hold only letters and digits, so they need no escaping."""
    bars = "".join(
        f'<text x="90" y="{row * 26 + 24}" text-anchor="end">{word[:11]}</text>'
        f'<rect x="100" y="{row * 26 + 10}" width="{200 * count // top[0][1]}" height="18" rx="3" fill="#4f6bed"/>'
        for row, (word, count) in enumerate(top)
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="320" height="{len(top) * 26 + 12}" font-family="sans-serif"'
        f' font-size="13"><rect width="100%" height="100%" fill="#f4f6fd"/>{bars}</svg>'
    )
