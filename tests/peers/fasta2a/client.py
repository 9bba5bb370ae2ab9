import asyncio
import uuid

from asking import run
from fasta2a.client import A2AClient


def message(text):
    return {"role": "user", "parts": [{"text": text}], "message_id": str(uuid.uuid4())}


def text_of(artifact):
    return "".join(part.get("text", "") for part in artifact["parts"])


async def send(url, text):
    client = A2AClient(url, fetch_card=True)
    task = (await client.send_message(message(text)))["result"]["task"]
    while (task := (await client.get_task(task["id"]))["result"])["status"]["state"] in ("submitted", "working"):
        await asyncio.sleep(0.05)
    return "".join(map(text_of, task["artifacts"]))


async def stream(url, text):
    texts = {}
    async for event in A2AClient(url, fetch_card=True).stream_message(message(text)):
        if update := event["result"].get("artifact_update"):
            key = update["artifact"]["artifact_id"]
            texts[key] = (texts.get(key, "") if update.get("append") else "") + text_of(update["artifact"])
    return "".join(texts.values())


run(send, stream)
