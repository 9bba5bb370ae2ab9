"""Join the texts of an agent's messages, which may be tokens, snapshots of the text so far, or whole messages.

Nothing on the wire says which, so it is read from how each text meets the one before it. Text is left out only when
it is a repeat, was taken back, or is a remark: a report of progress, or an echo of the user.
"""

import re

from anya2a._model import habits
from anya2a._model.card import Flaw
from anya2a._model.remarks import ELLIPSES, is_report, signs_off

_WIDE_ENDS = "\u3002\uff01\uff1f"
_SENTENCE_ENDS = tuple(f".!?…:\n{_WIDE_ENDS}")
#: No message begins with one space, or with a mark that closes something.
_MID_SENTENCE = re.compile(rf" (?![ *•-])|[.,;:!?](?!\.*\w)|['\u2019](s|t|m|d|re|ve|ll)\b|[\u3001\uff0c{_WIDE_ENDS}]")
#: Chinese, Japanese and Thai put no spaces between words, so only its shortness shows a token.
_UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff"
_UNSPACED_TOKENS = re.compile(rf"[{_UNSPACED}]{{1,3}}")
_SEAM = re.compile(rf"[\n\u3001\uff0c{_WIDE_ENDS}{_UNSPACED}]")


def continues(before: str, text: str) -> bool:
    """Whether `text` surely goes on from `before`."""
    if before.rstrip().endswith(ELLIPSES) and before.strip(". …"):
        return False
    unspaced = _UNSPACED_TOKENS.fullmatch(before) and _UNSPACED_TOKENS.fullmatch(text)
    return bool(before.endswith(" ") or _MID_SENTENCE.match(text) or unspaced)


def are_apart(before: str, text: str) -> bool:
    """Whether one sentence ends and another begins, with no space between as a stream of chunks would have."""
    return before.endswith((".", "!", "?")) and " " in before.strip() and text[0].isupper()


def ends_in_seam(text: str) -> bool:
    """Whether more could follow it with no space between, though nothing says that more will."""
    return bool(_SEAM.match(text[-1:]))


def revises(old: str, new: str) -> bool:
    """Whether two texts begin so alike that the new one is another version of the old."""
    least = 3 if _UNSPACED_TOKENS.match(old) else len("It is ")
    shared = max(min(len(old), len(new)) // 2 + 1, least)
    return len(old) >= shared and new.startswith(old[:shared])


def _trails_off(text: str) -> bool:
    return text.endswith(ELLIPSES) and text[0].isupper() and is_report(text)


class Passages:
    def __init__(self, found: dict[Flaw, None], asked: str = "") -> None:
        self._habits = found
        self._asked = asked.strip()  # What the user said.
        self._earlier: list[str] = []  # Each passage before the current one, with its line break.
        self._pieces: list[str] = []
        self._size = self._growths = 0
        self._message_id = ""
        self._interrupted = self._ended = False
        #: The texts are surely pieces of an answer, and no reports of progress.
        self.flowing = False

    @property
    def text(self) -> str:
        """The answer, or with none the last remark."""
        return self.answer or "".join(self._pieces)

    @property
    def answer(self) -> str:
        passage, earlier = "".join(self._pieces), "".join(self._earlier)
        if not self.flowing and (is_report(passage, last=True) or signs_off(earlier, passage) or self._echoes(passage)):
            return earlier.removesuffix("\n")
        return earlier + passage

    def _echoes(self, passage: str) -> bool:
        return bool(self._asked) and not self._earlier and passage.strip() == self._asked

    def interrupt(self, *, surely: bool) -> None:
        """Something else came, such as a tool call. Unless `surely`, it ends only a passage that ends a sentence."""
        self._interrupted, self._ended = True, self._ended or surely

    def is_progress(self, text: str) -> bool:
        """Whether it is a report that has come among the pieces of an answer."""
        if not (self.flowing and _trails_off(text)):
            return False
        return not (self._size <= len(text) and text.startswith("".join(self._pieces)))

    def add(self, text: str, message_id: str, *, token: bool = False) -> str | None:
        """Returns what `self.text` has gained, or None if it was rewritten. With `token`, the agent marked it so."""
        same_id, self._message_id = bool(message_id) and message_id == self._message_id, message_id
        interrupted, ended, self._interrupted, self._ended = self._interrupted, self._ended, False, False
        last = self._pieces[-1] if self._pieces else ""
        if last and not token and self._repeats(text, same_id):
            return self._grow(text, same_id)
        if self._growths and (same_id or (not ended and revises(last, text))):
            self._pieces, self._size, self._habits[habits.SNAPSHOTS] = [text], len(text), None
            return None
        given, alone = self.flowing, len(self._pieces) == 1 and not self.flowing
        ended |= not given and (_trails_off(text) or (alone and " " in last.strip() and self._echoes(last)))
        flows = token or (bool(last) and not (self._growths or ended) and continues(last, text))
        if token and not given:
            apart = True
        elif flows or (given and not self._growths):
            is_sentence = not token and text[0].isupper() and " " in text.strip() and len(last) > 1
            apart = ended or ((interrupted or is_sentence) and last.endswith(_SENTENCE_ENDS) and not text[0].isspace())
        else:
            is_remark = is_report(text, last=True) or (alone and (is_report(last) or self._echoes(last)))
            apart = ended or is_remark or bool(self._growths) or (bool(last) and self._is_whole(last, text))
        if flows:
            self.flowing, self._habits[habits.TOKENS] = True, None
        gap = self._end_passage(keep=given) if apart and last else ""
        self._pieces.append(text)
        self._size += len(text)
        return gap + text

    def _repeats(self, text: str, same_id: bool) -> bool:
        # A short token may well begin like the one before it: "1", "12".
        unlikely = self._size > 3 or " " in text.strip() or (same_id and len(text) > self._size)
        return unlikely and len(text) >= self._size and text.startswith("".join(self._pieces))

    def _grow(self, text: str, same_id: bool) -> str:
        gained = text[self._size :]
        if len(self._pieces) > 1 and not self._growths:
            self._ended = not gained  # Tokens, and then the message that they make up.
        elif any(map(str.isalnum, gained)):
            self._growths += 1
            self.flowing |= same_id or self._growths > 1
        if self.flowing:
            self._habits[habits.SNAPSHOTS] = None
        self._pieces, self._size = [text], len(text)
        return gained

    def _is_whole(self, last: str, text: str) -> bool:
        """Whether two texts that do not surely join are more likely two messages than two halves of a word."""
        if last.endswith(_SENTENCE_ENDS):
            return not (last[-2:-1].isdigit() and text[0].isdigit())
        if text[0].isupper():
            return " " in text or len(last) > 5
        first = self._pieces[0]
        return (not first[0].isupper() and len(first) > 5) or not (text[0].isalnum() or len(text) < 4)

    def _end_passage(self, keep: bool) -> str:
        passage = "".join(self._pieces)
        gap = "" if passage.endswith("\n") else "\n"
        if not keep and self._echoes(passage):
            self._habits[habits.ECHO] = None
        elif keep or not is_report(passage):
            self._earlier.append(passage + gap)
        self._pieces, self._size, self._growths = [], 0, 0
        return gap
