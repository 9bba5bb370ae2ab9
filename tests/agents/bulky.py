"""Function agents whose message says how much to produce."""

import asyncio


async def rows(turn):
    return tuple({"row": number} for number in range(int(turn.text)))


async def tokens_as_statuses(turn):
    await turn.write("The answer.")
    for number in range(int(turn.text)):
        await turn.status("working", f"token {number}")


async def measures(turn):
    return len(turn.text)


async def writes_and_idles(turn):
    await turn.write("x" * int(turn.text))
    await turn.status("working", "idle")
    await asyncio.Event().wait()
