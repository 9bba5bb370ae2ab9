"""Markdown as a tree of elements, for text that is still arriving.

A node is a string or `[tag, attributes, *children]`. The page makes elements from nodes and never parses HTML, so
there is no markup to sanitise. The work is linear in the text, however it is cut into chunks.
"""

import re
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

#: An open block longer than this is parsed again only once it has grown by a quarter.
_SHORT = 4000
#: Characters of one text that are parsed. The rest is shown as it is.
_MOST = 500_000
#: Levels of elements. The page draws them by recursion, and no real text nests so far.
_DEEPEST = 40
_LINE_END = re.compile(r"\r\n?|\n")


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    parser = MarkdownIt("js-default", {"html": False})
    parser.parse("A parser compiles its *rules* at first use, which threads must not share.")
    return parser


class Growing:
    """Each change says what to do to the page.

    `done` are blocks to add for good, after removing all earlier ones if `reset`. `open` are blocks that replace the
    last open ones. `raw` is text to show after those until it is parsed.
    """

    def __init__(self) -> None:
        self._done: list[str] = []
        self._open = ""
        self._size = self._parsed = 0
        self._has_references = False

    def add(self, text: str, *, last: bool = False) -> dict[str, Any]:
        room = max(_MOST - self._size, 0)
        self._size += len(text)
        if not room:
            return {"raw": text}
        self._open += text[:room]
        if len(text) >= room:
            return {**self._close(), "raw": text[room:]}
        if last:
            return self._close()
        if len(self._open) > max(_SHORT, self._parsed) and len(self._open) < self._parsed * 1.25:
            return {"raw": text}
        tokens = self._parse(self._open)
        starts = [0, *(match.end() for match in _LINE_END.finditer(self._open))]
        # A block is sure to be one, and so to have ended those before it, once two of its lines are whole.
        sure = [(at, each.map[0]) for at, each in enumerate(tokens) if each.level == 0 and each.map]
        cut, line = max((pair for pair in sure if pair[1] + 2 < len(starts)), default=(0, 0))
        self._done.append(self._open[: starts[line]])
        self._open = self._open[starts[line] :]
        self._parsed = len(self._open)
        space = self._open[len(self._open.rstrip()) :] if self._parsed > _SHORT else ""  # The parser drops it.
        return {"done": _nodes(tokens[:cut]), "open": _nodes(tokens[cut:]), "raw": space}

    def _close(self) -> dict[str, Any]:
        tokens = self._parse(self._open)
        if self._has_references and any(self._done):  # A link may be defined far from where it is used.
            return {"reset": True, "done": _nodes(self._parse("".join([*self._done, self._open]))), "open": []}
        return {"done": _nodes(tokens), "open": []}

    def _parse(self, text: str) -> "list[Token]":
        found: dict[str, Any] = {}
        tokens = _parser().parse(text, found)
        self._has_references |= bool(found.get("references"))
        return tokens


def _nodes(tokens: "Sequence[Token]") -> list[Any]:
    stack: list[list[Any]] = [[]]
    for token in (each for block in tokens for each in (block.children or () if block.type == "inline" else [block])):
        parent = stack[-1]
        if token.nesting == -1:
            stack.pop()
        elif token.nesting == 1 and (token.hidden or len(stack) > _DEEPEST):
            stack.append(parent)
        elif token.nesting == 1:
            parent.append([token.tag, token.attrs])
            stack.append(parent[-1])
        elif token.type in ("fence", "code_block"):
            parent.append(["pre", {}, token.content])
        elif token.tag:
            parent.append([token.tag, token.attrs, token.content])
        elif token.content:
            parent.append(token.content)
    return stack[0]
