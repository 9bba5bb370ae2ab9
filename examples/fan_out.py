"""A durable orchestrator: three reviewers at once, an approval, and a side effect that never runs twice.

    anya2a serve examples/fan_out.py:release
    anya2a chat http://127.0.0.1:3008/

Kill the gateway at any point, and start it again.
"""

import asyncio
from dataclasses import dataclass

import anya2a


@anya2a.durable
async def reviewer(turn: anya2a.Turn) -> str:
    """Stands in for any agent. `turn.call` also takes a name from agents.json, or a URL."""
    await turn.sleep(1)
    return f"{turn.text}: fine"


@dataclass
class Published:
    version: str
    #: What a real service would be given, to tell a repeat by.
    key: str


def publish(version: str) -> Published:
    print("Publishing", version, flush=True)
    return Published(version, anya2a.current_turn().step_key)


@anya2a.durable
async def release(turn: anya2a.Turn) -> str | None:
    """Has a version reviewed, and publishes it once you approve."""
    topics = ("security", "speed", "wording")
    reviews = await asyncio.gather(*(turn.call(reviewer, f"{topic} of {turn.text}") for topic in topics))
    if failed := [review.reason for review in reviews if review.state != "completed"]:
        await turn.status("failed", f"A review did not finish: {failed[0]}")
        return None
    await turn.write("".join(f"- {review.text}\n" for review in reviews))

    approval = {"approval": {"tool": "publish", "title": f"Publish {turn.text}"}}  # The console shows buttons for it.
    answer = await turn.ask("Publish it?", approval, timeout=7 * 24 * 3600)
    if answer is None or answer.text.lower() != "yes":
        return "Not published."
    try:
        published = await turn.once(publish, turn.text)
    except anya2a.OutcomeUnknown:
        return "The gateway died while publishing. Look whether it went through."
    return f"Published {published.version}."
