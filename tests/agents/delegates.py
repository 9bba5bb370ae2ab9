"""Function agents that call the agent which their message names, each in its own way. They return any error."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import anya2a

SHARED = {name: anya2a.connect(name) for name in ("hr", "nobody")}


def described(error):
    return f"{type(error).__name__}: {error}"


async def hr(turn):
    """Knows the salaries."""
    return f"The salaries, for {turn.owner}."


async def by_connect(turn):
    try:
        async with anya2a.connect(turn.text) as agent:
            return (await agent.ask("Tell me")).text
    except anya2a.Error as error:
        return described(error)


def by_connect_sync(turn):
    try:
        with anya2a.connect_sync(turn.text) as agent:
            return agent.ask("Tell me").text
    except anya2a.Error as error:
        return described(error)


async def by_shared_connection(turn):
    try:
        return (await SHARED[turn.text].ask("Tell me")).text
    except anya2a.Error as error:
        return described(error)


async def by_toolset(turn):
    try:
        async with anya2a.Toolset(turn.text) as tools:
            return (await tools.call(tools.definitions()[0]["function"]["name"], {"query": "Tell me"})).text
    except anya2a.Error as error:
        return described(error)


async def lists_tools(turn):
    async with anya2a.Toolset() as tools:
        return str(tools.definitions())


async def by_executor(turn):
    return await asyncio.get_running_loop().run_in_executor(None, by_connect_sync, turn)


def by_own_thread(turn):
    with ThreadPoolExecutor() as threads:
        return threads.submit(by_connect_sync, turn).result()
