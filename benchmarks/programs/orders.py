"""How a client under test is driven: each line on stdin is a number of calls, and a line on stdout ends them."""

import sys
from collections.abc import Awaitable, Callable

from benchmarks.programs.script import WrongReply, check, question

DONE = "done"


async def obey(ask: Callable[[str], Awaitable[tuple[bool, str]]]) -> None:
    """`ask` returns whether the task completed, and its text."""
    for line in sys.stdin:
        try:
            for _ in range(int(line)):
                text = question()
                check(text, *await ask(text))
        except WrongReply as error:
            print(error, flush=True)
        else:
            print(DONE, flush=True)
