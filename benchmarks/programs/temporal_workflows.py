"""A Temporal worker and its client. A step is an activity, since a local one is not committed before the next."""

import asyncio
import sys
import uuid
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from benchmarks.programs.workflows import obey


@activity.defn
async def add_one(count: int) -> int:
    return count + 1


@workflow.defn
class Steps:
    @workflow.run
    async def run(self, length: int) -> int:
        count = 0
        for _ in range(length):
            count = await workflow.execute_activity(add_one, count, start_to_close_timeout=timedelta(minutes=1))
        return count


async def main(address: str) -> None:
    client, runner = await Client.connect(address), UnsandboxedWorkflowRunner()
    async with Worker(client, task_queue="bench", workflows=[Steps], activities=[add_one], workflow_runner=runner):
        await obey(lambda length: client.execute_workflow(Steps.run, length, id=str(uuid.uuid4()), task_queue="bench"))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
