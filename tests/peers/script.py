"""What every SDK agent does with a message, whichever SDK carries it. `js/script.js` is the same script.

count N NAME  streams "1 2 ... N " a number at a time, and waits after K while the file NAME.K exists
mirror        returns the message's other parts, with each file's bytes reversed
ask           asks which city, and reports the weather in whatever comes back
fail          fails the task
greet         replies with a message and no task
"""

import asyncio
from pathlib import Path

GREETING = "Hello."


def hear(text):
    print(f"heard: {text}", flush=True)


async def perform(text, is_answer, write, mirror, status):
    """`write(text, append)` and `mirror()` make the artifact, and `status(state, note)` reports a state."""
    verb, *arguments = text.split()
    await status("working", None)
    if is_answer:
        await write(f"Sunny in {text}.", False)
    elif verb == "ask":
        return await status("input-required", "Which city?")
    elif verb == "fail":
        return await status("failed", "It broke.")
    elif verb == "mirror":
        await mirror()
    else:
        total, name = arguments
        for number in range(1, int(total) + 1):
            await write(f"{number} ", number > 1)
            await asyncio.sleep(0.001)
            while Path(f"{name}.{number}").exists():
                await asyncio.sleep(0.01)
    return await status("completed", None)
