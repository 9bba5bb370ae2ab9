"""The official SDK's client."""

import argparse
import asyncio

from a2a.client import ClientConfig, create_client
from a2a.helpers import get_artifact_text, new_text_message
from a2a.types import Role, SendMessageRequest, TaskState

from benchmarks.programs.orders import obey


async def main(url: str, tuned: bool) -> None:
    async with await create_client(url, ClientConfig(streaming=not tuned)) as client:

        async def ask(text: str) -> tuple[bool, str]:
            state, artifacts = None, []
            async for event in client.send_message(
                SendMessageRequest(message=new_text_message(text, role=Role.ROLE_USER))
            ):
                match event.WhichOneof("payload"):
                    case "task":
                        state, artifacts = event.task.status.state, list(event.task.artifacts)
                    case "status_update":
                        state = event.status_update.status.state
                    case "artifact_update":
                        artifacts.append(event.artifact_update.artifact)
            return state == TaskState.TASK_STATE_COMPLETED, "".join(map(get_artifact_text, artifacts))

        await obey(ask)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("--tuned", action="store_true", help="ask for no stream")
    asyncio.run(main(**vars(parser.parse_args())))
