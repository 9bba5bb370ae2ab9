"""What callers ask and what the upstream agent answers. No two questions are alike, so a mixed-up reply shows."""

import itertools
from typing import Any

_serials = itertools.count()


class WrongReply(Exception):
    pass


def card(url: str) -> dict[str, Any]:
    return {
        "name": "Benchmark",
        "description": "Answers at once.",
        "version": "1.0.0",
        "supportedInterfaces": [{"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}],
        "capabilities": {"streaming": True},
        "defaultInputModes": ["text/plain"],
        "defaultOutputModes": ["text/plain"],
        "skills": [{"id": "answer", "name": "Answer", "description": "Answers at once.", "tags": ["benchmark"]}],
    }


def question(chunks: int = 1) -> str:
    return f"{chunks} chunks for call {next(_serials)}"


def answer(text: str) -> list[str]:
    chunks, *_, serial = text.split()
    return [f"{serial:>08}:{index:06} " for index in range(int(chunks))]


def check(text: str, completed: bool, reply: str) -> None:
    if not completed or reply != "".join(answer(text)):
        raise WrongReply(f"{text!r} {'got' if completed else 'did not complete, and got'} {reply[:200]!r}")
