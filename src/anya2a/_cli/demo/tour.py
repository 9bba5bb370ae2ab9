"""`demo`: a gateway on sample agents, and a tour that calls them."""

import socket
import sys
import tempfile
from pathlib import Path

from anya2a._cli.demo.agents import analyst, booking, countdown, deployer, poet
from anya2a._cli.output.text import write
from anya2a._cli.serve import announce_agents
from anya2a._config.files import database_path, load_config, no_config
from anya2a._config.schema import A2AProvider, CommandProvider
from anya2a._fronts.a2a.cards import agent_base
from anya2a._model.answer import Reply
from anya2a._model.errors import Error, UsageError
from anya2a._model.task import State
from anya2a._serve.process import address_of, listen, run_server
from anya2a._serve.server import GatewayServer
from anya2a._wiring.agents import host, host_function
from anya2a._wiring.connect import connect
from anya2a._wiring.gateway import Gateway

_CALLERS = ("1.0", "1.0-rest", "0.3", "0.3-rest", "0.1")
_COUNT_WORDS = "import sys; print(len(sys.stdin.buffer.read().split()), 'words')"


def run(once: bool, port: int | None, db: str | None) -> None:
    listener = _listen(once, port)
    url = address_of(listener)
    providers = (
        # The poet again, but reached over HTTP through the routes that speak nothing except A2A 0.1.
        A2AProvider(name="legacy", base_url=f"{agent_base(url, 'poet')}0.1/"),
        CommandProvider(name="count", command=[sys.executable, "-c", _COUNT_WORDS], description="Counts words."),
    )
    agents = [
        *(host_function(each.__name__, each) for each in (analyst, poet, booking, deployer, countdown)),
        *(host(p, no_config()) for p in providers),
    ]

    async def tour() -> bool:
        await announce_agents(gateway, url, url, write)
        await _tour(url)
        stays = " (only while the demo is up: run `anya2a demo` without --once)" if once else ""
        write(f"\nThe console is at {url}/console{stays}\n")
        if not once:
            write("\nTry it from another terminal. Ctrl-C here stops the demo.\n")
            write(f'  anya2a send {agent_base(url, "poet")} "the sea"\n')
        return not once

    with tempfile.TemporaryDirectory(prefix="anya2a-demo-") as folder:
        gateway = Gateway(
            agents, load_config({"server": {"default": "poet"}}), database_path(db or Path(folder) / "demo.db")
        )
        run_server(GatewayServer(gateway, gateway), listener, tour)


def _listen(once: bool, port: int | None) -> socket.socket:
    if port is not None:
        return listen("127.0.0.1", port)
    try:
        return listen("127.0.0.1", 0 if once else 3008)
    except UsageError:
        return listen("127.0.0.1", 0)


async def _tour(url: str) -> None:
    write("\nCallers of five dialects stream from an agent that speaks only A2A 0.1:\n")
    for dialect in _CALLERS:
        write(f"  {dialect:<9}")
        async with connect(agent_base(url, "legacy"), dialect=dialect) as agent:
            stream = agent.stream(f"a {dialect} caller")
            async for event in stream:
                write(event.text)
            write("\n")
            _expect(stream.reply, State.COMPLETED)

    write("\nA question that is asked in one dialect can be answered in another:\n")
    async with connect(agent_base(url, "booking"), dialect="1.0") as agent:
        asked = _expect(await agent.ask("Book a table"), State.INPUT_REQUIRED)
        write(f"  1.0      Book a table -> {asked.question}\n")
    async with connect(agent_base(url, "booking"), dialect="0.3-rest") as agent:
        booked = _expect(await agent.ask("two", task=asked.task_id), State.COMPLETED)
        write(f"  0.3-rest two -> {booked.text}\n")

    write("\nAny program is an agent, with the message on its stdin:\n")
    async with connect(agent_base(url, "count")) as agent:
        write(f"  one two three -> {_expect(await agent.ask('one two three'), State.COMPLETED).text.strip()}\n")


def _expect(reply: Reply, state: State) -> Reply:
    if reply.state is not state:
        raise Error(f"The demo's task is {reply.state}, not {state}: {reply.text}")
    return reply
