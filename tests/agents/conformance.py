"""The scripted agent that the official conformance kits expect. The start of a message's id picks the script."""

import asyncio

from anya2a import DataPart, FilePart

FILE = FilePart(b"tck", filename="output.txt", media_type="text/plain")
LINK = FilePart(url="https://example.com/output.txt", filename="output.txt", media_type="text/plain")

ARTIFACTS = {
    "tck-artifact-text": "Generated text content",
    "tck-artifact-file": FILE,
    "tck-artifact-file-url": LINK,
    "tck-artifact-data": DataPart({"key": "value", "count": 42}),
    "tck-stream-001": "Stream hello from TCK",
    "tck-stream-002": None,
    "tck-stream-003": "Stream task lifecycle",
    "tck-stream-ordering-001": "Ordered output",
    "tck-stream-artifact-text": "Streamed text content",
    "tck-stream-artifact-file": FILE,
}
ENDINGS = {
    "tck-complete-task": ("completed", "Hello from TCK"),
    "tck-input-required": ("input-required", "More input, please."),
    "tck-reject-task": ("rejected", "rejected"),
    "tck-": ("completed", "Done."),
    # The 0.3 kit continues or cancels the task of an ordinary message, so that task must stay open.
    "": ("input-required", "Anything else?"),
}
OTHERS = ("tck-message-response", "tck-stream-artifact-chunked", "test-resubscribe-message-id")


async def agent(turn):
    """Plays the scripts of the A2A conformance kits."""
    script = max((prefix for prefix in (*ARTIFACTS, *ENDINGS, *OTHERS) if turn.message.id.startswith(prefix)), key=len)
    if script in ARTIFACTS:
        return ARTIFACTS[script]
    if script in ENDINGS:
        await turn.status(*ENDINGS[script])
    elif script == "tck-message-response":
        await turn.reply("Direct message response")
    elif script == "tck-stream-artifact-chunked":
        await turn.write("chunk-1 ")
        return "chunk-2"
    else:
        await asyncio.sleep(4.5)
    return None
