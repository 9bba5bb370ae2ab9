"""Which reply a chat's history ends in. Requests name no conversation, and chat apps alter what they send back.

A reply's link is stored under a digest of its sender and its text, with marks of the history before it. A later
history fits the link if it shows nothing that those marks lack, so it may have lost messages and injected lines.
Many people can share an account. So where links that stand for different conversations fit equally, none is chosen.
"""

import re
from collections import Counter
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from anya2a._fronts.chat.history import Said
from anya2a._model.idempotency import digest
from anya2a._model.stored import ChatLink

_CLOCK = re.compile(
    r"\d{4}-\d\d-\d\d|\d\d?/\d\d?/\d{4}|\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[AP]M)?|(Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day"
)
#: What apps take out of a reply, or rewrite: reasoning, a link's target, Markdown's signs and space.
_DISPLAY = re.compile(r"<(think|thinking|details)\b.*?(?:</\1>|\Z)|\]\([^)\s]*|[\s*_`#]+", re.DOTALL)
#: It keeps the link of a pasted file small.
_MAX_LINES = 1000


class Marks(Struct, frozen=True, array_like=True):
    #: Of all that the agent has been sent and has said, which may be more than the history shows.
    heard: str = ""
    #: Of the system prompt that the agent was last sent.
    prompt: str = ""
    #: Of each message before the one that was replied to.
    earlier: tuple[str, ...] = ()
    #: Of each line of that one.
    lines: tuple[str, ...] = ()


def reply_mark(reply: Said) -> str:
    return _mark(_DISPLAY.sub("", reply.text))


def prompt_mark(system: Sequence[Said]) -> str:
    return _mark(_CLOCK.sub("", "".join(each.text for each in system)))


def hearing(heard: str, said: Sequence[Said]) -> str:
    for each in said:
        heard = digest(heard, each.role, "".join(each.text.split()), each.files) if each.parts else heard
    return heard


def marks_for(history: Sequence[Said], prompt: str, heard: str) -> Marks:
    """The history ends in a reply."""
    *earlier, last = [each for each in history[:-1] if each.parts] or [Said("user", ())]
    shown = [_mark(each.text) if each.role == "user" else reply_mark(each) for each in earlier]
    lines = [_mark(line) for line in last.text.split("\n")[-_MAX_LINES:] if line.strip()] or [_mark("")]
    return Marks(heard, prompt, tuple(shown), tuple(dict.fromkeys(lines)))


def marks_of(link: ChatLink) -> Marks:
    return msgspec.json.decode(link.marks, type=Marks)


def choose(links: Sequence[ChatLink], shown: Marks, *, one_person: bool) -> list[ChatLink]:
    """The link that a history ends in, or all that it may end in. `links` are those of its reply, newest first."""
    earlier, lines = Counter(shown.earlier), set(shown.lines)
    stored = {link: marks_of(link) for link in links}
    fits = [link for link, marks in stored.items() if lines.issubset(marks.lines) and earlier <= Counter(marks.earlier)]
    closest = [link for link in fits if stored[link].heard == shown.heard]
    if one_person:
        closest = (closest or [link for link in fits if stored[link].earlier == shown.earlier] or fits)[:1]
    closest = closest or fits
    if free := [link for link in closest if not link.taken]:
        # Contexts that have heard just the same can stand in for each other.
        return free[:1] if len({stored[link].heard for link in closest}) == 1 else closest
    # It may be a repeat, or belong to another conversation that it shows only a part of.
    others = [link for link in fits if not link.taken and link.task_id != closest[0].task_id]
    return closest + [link for link in others if not one_person or link.task_id > closest[0].task_id]


def _mark(text: str) -> str:
    return digest("".join(text.split()))[:16]
