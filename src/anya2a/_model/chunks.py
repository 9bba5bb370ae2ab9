"""Give `append` to the chunks of an artifact whose agent left it out.

A stated `append` is never changed. Without one, a chunk replaces the artifact, as the specification says, unless its
text shows that it goes on from the one before. From then on the artifact's chunks are joined.
"""

from msgspec.structs import replace

from anya2a._model import habits
from anya2a._model.card import Flaw
from anya2a._model.content import TextPart
from anya2a._model.passages import continues, ends_in_seam, revises
from anya2a._model.remarks import ELLIPSES
from anya2a._model.task import ArtifactUpdate

#: Characters in the longest text that is taken for a piece of a word, with nothing else to show it.
_TOKEN = 5


class Chunks:
    """One artifact, until its last chunk."""

    def __init__(self, found: dict[Flaw, None]) -> None:
        self._habits = found
        self._pieces: list[str] = []
        self._size = 0
        self._replaced = ""  # What looked like tokens, and was replaced by more of them.
        self._habit = ""  # What the agent has been seen to do: "appends", "omits" or "repeats".

    def add(self, update: ArtifactUpdate) -> ArtifactUpdate:
        text = update.artifact.text
        if update.append:
            self._habit, self._replaced = self._habit or "appends", ""
        elif update.omits_append != "no" and self._size and self._goes_on(text, update.omits_append == "yes"):
            self._habits[habits.NO_APPEND] = None
            self._habit = "appends" if self._habit == "appends" else "omits"
            if self._replaced:
                parts = (TextPart("".join([self._replaced, *self._pieces])), *update.artifact.parts)
                update = replace(update, artifact=replace(update.artifact, parts=parts))
                text, self._replaced, self._pieces, self._size = update.artifact.text, "", [], 0
            else:
                update = replace(update, append=True)
        else:
            self._replace(text, stated=update.omits_append == "no")
        if text:
            self._pieces.append(text)
            self._size += len(text)
        return update if update.omits_append == "no" else replace(update, omits_append="no")

    def _goes_on(self, text: str, surely_omitted: bool) -> bool:
        last = self._pieces[-1]
        if self._holds_earlier(text) or self._habit == "repeats":
            return False
        if self._habit:
            return self._habit == "omits" or continues("", text)
        is_half_word = len(last) <= _TOKEN and last.isalpha() and last.istitle() and text[:1].islower()
        if text and (continues(last, text) or is_half_word):
            return True
        return surely_omitted and ends_in_seam(last) and not revises(last, text)

    def _holds_earlier(self, text: str) -> bool:
        """Whether it is the text so far again, or the end of it. A short token may well come twice: "0", "0"."""
        last = self._pieces[-1]
        ends_alike = len(text) > len(last) and text.endswith(last) and " " in text.strip()
        if ends_alike and "".join(self._pieces).endswith(text):
            return True
        if len(text) < max(self._size, 4):
            return len(text) > self._size and text.startswith("".join(self._pieces))
        so_far = "".join(self._pieces)
        return text.startswith(so_far) or (len(self._pieces) > 2 and revises(so_far, text))

    def _replace(self, text: str, stated: bool) -> None:
        old = "".join(self._pieces)
        grew = bool(old) and len(text) > len(old) and text.startswith(old)
        begins = text[:1].isupper() and len(old) > _TOKEN
        in_tokens = not (stated or grew or begins) and " " not in text and " " not in old.strip()
        self._replaced = self._replaced + old if in_tokens and not old.endswith(ELLIPSES) else ""
        self._habit = "repeats" if grew and len(old) > 3 else "" if self._habit == "omits" else self._habit
        self._pieces, self._size = [], 0
