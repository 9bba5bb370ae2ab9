"""Function agents whose side effects a test can count. A message starts with the path of a `Job`."""

import asyncio
import time
from pathlib import Path

import anya2a


def note(job, text):
    with open(job, "a") as notes:
        print(text, file=notes)


def released(job):
    return Path(job).with_suffix(".gate").exists()


async def until_released(job):
    while not released(job):
        await asyncio.sleep(0.02)


async def pays(turn):
    job = turn.text.split()[0]
    note(job, "paid")
    await turn.write("first ")
    await until_released(job)
    return "second"


def pays_in_a_thread(turn):
    note(turn.text, "paid")
    while not released(turn.text):
        time.sleep(0.02)
    return "done"


async def blocks_its_loop(turn):
    note(turn.text, "blocking")
    while not released(turn.text):
        time.sleep(0.05)
    beside_the_host = any(task.get_name() == "the host's own" for task in asyncio.all_tasks())
    return "on the host's loop" if beside_the_host else "done"


async def appends(turn):
    """Adds the second word to the context's list, or with "ask" only waits for an answer."""
    job, item = turn.text.split()
    if item == "ask":
        return (await turn.ask("May I?")).text
    items = [*turn.context_saved.get("items", []), item]
    note(job, item)
    await until_released(job)
    await turn.save(context={"items": items})
    return " ".join(items)


async def reports_while_asking(turn):
    asking = asyncio.create_task(turn.ask("May I?"))
    await until_released(turn.text)
    await turn.status("working", "Still here.")
    await turn.save({"reported": True})  # It returns once the status is committed too.
    note(turn.text, "reported")
    return f"You said {(await asking).text}."


async def asks_twice_alive(turn):
    for question in ("Run ls?", "Delete the branch?"):
        note(turn.text, f"{question} {(await turn.ask(question)).text}")
    return "done"


async def asks_twice_by_status(turn):
    if not turn.is_answer:
        job, left = turn.text, ["Run ls?", "Delete the branch?"]
    else:
        job, (asked, *left) = turn.saved["job"], turn.saved["left"]
        note(job, f"{asked} {turn.text}")
    if not left:
        return "done"
    await turn.save({"job": job, "left": left})
    return await turn.status("input-required", left[0])


async def confirms(turn):
    """Charges once it is answered. Then it calls any URL that followed the job, with a message to refuse."""
    if not turn.is_answer:
        await turn.save({"words": turn.text.split()})
        return await turn.status("input-required", "Charge?")
    job, *urls = turn.saved["words"]
    note(job, f"charged {turn.text}")
    for url in urls:
        async with anya2a.connect(url) as agent:
            await agent.ask("refuse -32602")
    return f"Charged: {turn.text}."


async def forwards(turn):
    """Sends its message to the agent that the second word names."""
    job, target = turn.text.split()
    note(job, "called")
    if len(Path(job).read_text().split()) > 20:
        return "Nothing stopped it."
    try:
        async with anya2a.connect(target) as agent:
            return (await agent.ask(turn.text)).text
    except anya2a.Error as error:
        return error.message


async def raises(turn):
    if turn.text == "CancelledError":
        raise asyncio.CancelledError
    raise getattr(anya2a, turn.text)("/srv/private/x")
