"""The terms by which a task is found: its words, and marks that stand for its ids, account, agent and state.

They are stored in the log, so a change to how they are made needs a migration that empties the table `words`.
"""

import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from anya2a._model.content import DataPart, Message, Part, TextPart
from anya2a._model.task import ArtifactUpdate, LogEvent, Send, StatusUpdate

#: A task's distinct words that are kept, and the characters of each message or artifact that are read for them.
MOST_WORDS, _MOST_TEXT = 2000, 100_000
#: Characters of a word that count.
_LONGEST = 40
#: Chinese and Japanese put no spaces between words, so each of their characters is taken as one.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"(?=\w)[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_ACCENTS = re.compile("[\u0300-\u036f]")
#: English endings and what replaces each, in turn: policies, policie, policy; statuses, statuse, status, statu.
_ENDINGS = [
    (re.compile("(?<!s)s$"), ""),
    (re.compile("ie$"), "y"),
    (re.compile("([osxz]|[cs]h)e$"), r"\1"),
    (re.compile("(u|ia)s$"), r"\1"),
]


def words_in(text: str) -> list[str]:
    """Each once, in lower case, without accents, and alike in the singular and the plural."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    words = dict.fromkeys(_WORD.findall(text.casefold()))
    return list(dict.fromkeys(_stem(word[:_LONGEST]) for word in words))


def _stem(word: str) -> str:
    """It need not be a word. Only a dictionary could tell `caches` from `matches`, so `cache` loses its e as well."""
    if not word.endswith(("s", "e")):
        return word
    for ending, instead in _ENDINGS:
        word = ending.sub(instead, word) if len(word) > 3 else word
    return word


def mark(kind: Literal["id", "context", "owner", "agent", "state"], value: str) -> str:
    """No word begins as it does, so no text can pass for one. Letter case does not count in an id."""
    value = value.casefold() if kind == "id" else value
    return "§" + hashlib.sha256(f"{kind} {value}".encode(errors="replace")).hexdigest()[:16]


def words_of(events: Iterable[LogEvent]) -> list[str]:
    """The caller's come first, so that a long answer does not push them out."""
    asked: list[str] = []
    said: list[str] = []
    chunks: dict[str, list[str]] = defaultdict(list)  # A word may be cut between two.
    for event in events:
        if isinstance(event, ArtifactUpdate):
            chunks[event.artifact.id] += [*([] if event.append else [" "]), *map(_text_of, event.artifact.parts)]
        elif message := _message_of(event):
            (asked if isinstance(event, Send) else said).append(" ".join(map(_text_of, message.parts)))
    texts = [*asked, *map("".join, chunks.values()), *said]
    return words_in(" ".join(text[:_MOST_TEXT] for text in texts))[:MOST_WORDS]


def _message_of(event: Send | StatusUpdate | Message) -> Message | None:
    if isinstance(event, StatusUpdate):
        return event.status.message
    return event.message if isinstance(event, Send) else event


def _text_of(part: Part) -> str:
    if isinstance(part, TextPart):
        return part.text
    return f" {Message((part,)).text if isinstance(part, DataPart) else ''} {part.filename or ''} "
