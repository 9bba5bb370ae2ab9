"""Tell what an agent says about its work from its answer. But for an ellipsis, only English is recognised."""

import re

ELLIPSES = ("...", "…")
#: Characters in the longest report of progress.
_LONGEST = 100
_DOING = (
    "analy[sz]ing|calculating|calling|checking|fetching|finali[sz]ing|finishing|generating|loading|looking|preparing"
    "|processing|querying|retrieving|searching|starting|thinking|working|wrapping"
)
_REPORT = re.compile(
    rf"\W*((I['\u2019]m|I am|now|still) )?({_DOING})"
    r"( (the|your|an?|for|on|it|up|about|into)\b[^.!?:,]*\.?| [^.!?:,\d]+|\.?)"
    r"|\W*((one|just a) (moment|second)|please wait|(request|task|message) (received|accepted|started))\W*",
    re.I,
)
#: "Checking the oil is easy" is a statement.
_STATES = re.compile(r"\b(is|are|was|were|can|will|takes|took|means|needs|helps|shows|gives|found|failed)\b")
_ENDED = r"done|completed?|finished|success(ful(ly)?)?|succeeded|generated|processed|executed|delivered"
_FILLER = "the|your|i|all|is|has|have|was|been|agent|task|request|response|answer|reply|processing|execution|generation"
_SIGN_OFF = re.compile(rf"\W*(({_FILLER})\W+)*({_ENDED})(\W+({_FILLER}|{_ENDED}))*\W*", re.I)
_PROMISE = re.compile(r"(let me|I['\u2019]ll|I will) [^.!?:\n]*\.?\s*", re.I)


def signs_off(answer: str, text: str) -> bool:
    """Whether `text` adds only that the work is done. After "Let me do that." alone, that is the answer."""
    is_sign_off = len(text) <= _LONGEST and _SIGN_OFF.fullmatch(text)
    return bool(answer and is_sign_off and not _PROMISE.fullmatch(answer))


def is_report(text: str, *, last: bool = False) -> bool:
    """Whether it reads as progress. An answer may trail off too, so an ellipsis is not enough for the `last` text."""
    if len(text) > _LONGEST or "\n" in (text := text.strip()):
        return False
    if text.endswith(ELLIPSES):
        words = text.rstrip(". …")
        return not last or not words.isascii() or words.partition(" ")[0].endswith("ing") or is_report(words)
    return bool(_REPORT.fullmatch(text)) and not _STATES.search(text)
