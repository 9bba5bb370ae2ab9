"""Function agents for tests."""

import asyncio
import itertools
import time
from pathlib import Path

from anya2a import FilePart


async def echo(turn):
    """Says it back."""
    await turn.write(*turn.message.parts)


async def scripted(turn):
    """Does what the first word of its message says."""
    word, _, rest = turn.text.partition(" ")
    if turn.is_answer:
        return f"You chose {turn.text}."
    if word == "count":
        count, _, pause = rest.partition(" ")
        for number in range(int(count)):
            await turn.write(f"{number} ")
            if pause:
                await asyncio.sleep(float(pause))
    elif word == "hold":
        await turn.write("first ")
        while not (rest and Path(rest).exists()):
            await asyncio.sleep(0.01)
        return "second"
    elif word == "ask":
        await turn.status("input-required", "Which one?")
    elif word == "wait-for-answer":
        answer = await turn.ask("May I?", timeout=float(rest or 60))
        return f"You said {answer.text}." if answer else "No answer."
    elif word == "fail":
        await turn.status("failed", "quota spent")
    elif word == "crash":
        raise RuntimeError("the password is hunter2")
    elif word == "file":
        return FilePart(b"content", filename=rest, media_type="text/plain")
    elif word == "big":
        for _ in range(int(rest)):
            await turn.write("x" * 65536)
    elif word == "endless":
        for _ in itertools.count():
            await turn.write("x" * 4096)
    elif word == "progress":
        print("printed")
        await turn.status("working", rest)
        return "done"
    elif word == "history":
        return " | ".join(f"{message.role}: {message.text}" for message in await turn.history())
    else:
        return turn.text
    return None


async def two_turns(turn):
    """Repeats itself, then asks, and is slow to answer until the file that it is sent exists."""
    if turn.is_answer:
        while not Path(turn.text).exists():
            await asyncio.sleep(0.01)
        return "second"
    await turn.write({"turn": 1})
    for _ in range(300):
        await turn.write(".")
        await asyncio.sleep(0.002)
    await turn.status("input-required", "More?")
    return None


def plain(turn):
    """A plain def, which runs in a thread."""
    turn.write("from ")
    time.sleep(0.01)
    return "a thread"
