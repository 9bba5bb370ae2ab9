"""A gateway on sample agents, and a tour that calls them."""

import sys

from anya2a._cli.demo.agents import analyst, booking, countdown, deployer, editor, poet
from anya2a._cli.output.text import write
from anya2a._fronts.a2a.cards import agent_base
from anya2a._model.answer import Reply
from anya2a._model.errors import Error
from anya2a._model.task import State
from anya2a._serve.process import announcement
from anya2a._wiring.agents import function_source
from anya2a._wiring.backends import load_config
from anya2a._wiring.connect import connect
from anya2a._wiring.gateway import Gateway
from anya2a._wiring.served import Flags, Served

_CALLERS = ("1.0", "1.0-rest", "0.3", "0.3-rest", "0.1")
_COUNT_WORDS = [sys.executable, "-c", "import sys; print(len(sys.stdin.buffer.read().split()), 'words')"]


def sample_gateway(url: str, db: str) -> Gateway:
    providers = [
        # The poet again, but reached over HTTP through the routes that speak nothing except A2A 0.1.
        {"type": "a2a", "name": "legacy", "baseUrl": f"{agent_base(url, 'poet')}0.1/"},
        {"type": "command", "name": "count", "command": _COUNT_WORDS, "description": "Counts words."},
    ]
    agents = (analyst, poet, booking, deployer, countdown, editor)
    functions = [function_source(each.__name__, each) for each in agents]
    config = load_config({"providers": providers, "server": {"default": "poet"}})
    return Gateway(Served(Flags(db=db), config, functions=functions))


async def tour(gateway: Gateway, url: str, *, stays_up: bool, keeps: bool) -> bool:
    write((await announcement(gateway, url)).partition("The console")[0])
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

    write("\nA durable agent calls two others and asks. Its steps are in the log, so it needs no process to wait:\n")
    async with connect(agent_base(url, "editor")) as agent:
        asked = _expect(await agent.ask("the open sea"), State.INPUT_REQUIRED)
        write(f"  the open sea -> {asked.question}\n")
        write(f"  yes -> {_expect(await agent.ask('yes', task=asked.task_id), State.COMPLETED).text}\n")

    remark = "" if stays_up else " (only while the demo is up: run `anya2a demo` without --once)"
    write(f"\nThe console is at {url}/console{remark}\n")
    if stays_up and not keeps:
        write("Its chats and tasks are deleted when the demo stops. To keep them, add --db FILE or set ANYA2A_DB.\n")
    if stays_up:
        write("\nTry it from another terminal. Ctrl-C here stops the demo.\n")
        write(f'  anya2a send {agent_base(url, "poet")} "the sea"\n')
    return stays_up


def _expect(reply: Reply, state: State) -> Reply:
    if reply.state is not state:
        raise Error(f"The demo's task is {reply.state}, not {state}: {reply.text}")
    return reply
