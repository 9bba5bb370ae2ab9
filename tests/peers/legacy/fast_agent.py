"""An agent on fasta2a, which cannot stream. It knows `ask`, `fail` and `mirror`, and shouts anything else back."""

import base64
from contextlib import asynccontextmanager

import script
from fasta2a import FastA2A, Worker
from fasta2a.broker import InMemoryBroker
from fasta2a.storage import InMemoryStorage
from serving import URL, serve


class Shouter(Worker):
    async def run_task(self, params):
        first, *others = params["message"]["parts"]
        text, task_id = first["text"], params["id"]
        script.hear(text)
        if text == "fail":
            raise ValueError("It broke.")
        if text == "ask":
            question = {"role": "agent", "parts": [{"type": "text", "text": "Which city?"}]}
            await self.storage.update_task(task_id, "input-required", question)
            return
        is_answer = (await self.storage.load_task(task_id))["status"]["state"] == "input-required"
        said = {"type": "text", "text": f"Sunny in {text}." if is_answer else text.upper()}
        parts = [mirrored(part) for part in others] if text == "mirror" else [said]
        await self.storage.update_task(task_id, "completed", artifacts=self.build_artifacts(parts))

    async def cancel_task(self, params):
        await self.storage.update_task(params["id"], "canceled")

    def build_message_history(self, task_history):
        return task_history

    def build_artifacts(self, result):
        return [{"index": 0, "parts": result}]


def mirrored(part):
    if part["type"] != "file":
        return part
    content = base64.b64encode(base64.b64decode(part["file"]["data"])[::-1]).decode()
    return {**part, "file": {**part["file"], "data": content}}


@asynccontextmanager
async def lifespan(app):
    async with app.task_manager, Shouter(broker, storage).run():
        yield


broker, storage = InMemoryBroker(), InMemoryStorage()
serve(FastA2A(storage=storage, broker=broker, name="Shouter", url=URL, lifespan=lifespan))
