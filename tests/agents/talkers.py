"""Function agents that say awkward things to the console."""

import asyncio
from pathlib import Path

from anya2a._model.content import Artifact, TextPart
from anya2a._model.task import ArtifactUpdate


async def flood(turn):
    """Writes 20,000 chunks in the shape that it is told, and waits halfway for a file."""
    shape, _, gate = turn.text.partition(" ")
    for number in range(20_000):
        await turn.write(f"**w{number}**\n\n" if shape == "paragraphs" and number % 50 == 49 else f"w{number} ")
        while number == 10_000 and gate and not Path(gate).exists():
            await asyncio.sleep(0.01)


async def rewriter(turn):
    """Takes back what it said."""
    await turn.emit(ArtifactUpdate(Artifact("a", (TextPart("A first draft."),))))
    while not Path(turn.text).exists():
        await asyncio.sleep(0.01)
    await turn.emit(ArtifactUpdate(Artifact("a", (TextPart("The *final* word."),))))


async def fidget(turn):
    """Reports progress 450 times."""
    for number in range(450):
        await turn.status("working", f"step {number}")
