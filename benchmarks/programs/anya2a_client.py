"""anya2a's client, with its defaults."""

import asyncio
import sys

import anya2a
from benchmarks.programs.orders import obey


async def main(url: str) -> None:
    async with anya2a.connect(url) as agent:

        async def ask(text: str) -> tuple[bool, str]:
            reply = await agent.ask(text)
            return reply.state == "completed", reply.text

        await obey(ask)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
