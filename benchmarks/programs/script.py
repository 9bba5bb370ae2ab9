"""What callers ask and what the upstream agent answers. No two questions are alike, so a mixed-up reply shows."""

import itertools
from typing import Any

#: A GET of this path lets the held replies go on.
RELEASE = "release"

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


def question(chunks: int = 1, *, width: int = 16, pause: int = 0, held: bool = False) -> str:
    """Asks for chunks of `width` characters, `pause` ms apart. A `held` reply waits after its first chunk."""
    return f"chunks={chunks} width={width} pause={pause} held={held:d} call={next(_serials)}"


def terms(text: str) -> dict[str, int]:
    return {name: int(value) for name, value in (term.split("=") for term in text.split())}


def answer(text: str) -> list[str]:
    asked = terms(text)
    return [f"{asked['call']:08}:{index:06}".ljust(asked["width"]) for index in range(asked["chunks"])]


def check(text: str, completed: bool, reply: str) -> None:
    if not completed or reply != "".join(answer(text)):
        raise WrongReply(f"{text!r} {'got' if completed else 'did not complete, and got'} {reply[:200]!r}")
