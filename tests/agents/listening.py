"""An agent whose replies show what its context has been sent."""

import json


async def listens(turn):
    """Asks after "pay", and again after "wait". "recall" and any other answer get all that it was sent, as JSON."""
    heard = [*turn.context_saved.get("heard", []), turn.text]
    await turn.save(context={"heard": heard})
    await turn.usage(input_tokens=7, output_tokens=5)
    word = turn.text.split()[-1]
    if word in ("pay", "wait"):
        return await turn.status("input-required", "<think>It costs.</think>**Pay** now?\n\nSay so.")
    if word == "hush":
        return None
    return json.dumps({"answered": turn.is_answer, "heard": heard}) if turn.is_answer or word == "recall" else "Noted."
