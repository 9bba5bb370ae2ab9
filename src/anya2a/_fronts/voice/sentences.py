"""Markdown that arrives in pieces, as plain sentences.

Text is read a whole word at a time, so the sentences are the same wherever it was cut, and none is read twice.
Where it is in doubt whether a sentence has ended, it goes on: two said together do no harm, and half of one does.
"""

import re

from markdown_it import MarkdownIt

CODE = "The answer includes some code."
DATA = "The answer includes some data."

#: Characters after which a sentence that has no end is cut. It is over a minute of speech.
_LONGEST = 1500

#: A word, and the space after it. Chinese and Japanese put none after a sentence.
_WORD = re.compile(r"([^\s。！？]{0,1500}+(?:[。！？][。！？」』）”*]{0,20}+)?+)(\s|(?=\S))")
_INLINE_FILE = re.compile(r"(?<=;base64,)[A-Za-z0-9+/=]+")

# What a line's first word may be.
_FENCE = re.compile(r"`{3,}+(?!.*`)|~{3,}")
_BULLET = re.compile(r"[-*+•]|[-*_=]{3,}")
_NUMBER = re.compile(r"(\d{1,3})[.)]")
_LINK_DEFINITION = re.compile(r"\[[^\]]+\]:")
_JSON = re.compile(r"\[*\{(\"|\}|$)|\[+(\"|$)")

_END = re.compile(r"(?:(?<!\.)\.[\"'”’»)]*|[!?؟।]|[。！？][」』）”]*)[*_~]*$")
_ABBREVIATION = re.compile(
    r"(?:[^\W\d_]{1,2}\.)+[^\W\d_]\.|[^\W\d_]\.|No\.|(?i:mrs?|ms|dr|dra|prof|sra?|jr|st|mt|mme|vs|etc|approx|ca|cf"
    r"|fig|nr|bzw|usw|ave|dept|inc|ltd|co|corp|oz|lbs?|ft|tsp|tbsp|jan|feb|aug|sept?|oct|nov|dec)\."
)
#: Languages that write "3rd" as "3.".
_ORDINALS_WITH_DOT = frozenset({"cs", "da", "de", "et", "fi", "hr", "hu", "nb", "nn", "no", "pl", "sk", "sl", "tr"})

# Emphasis may span sentences, and the parser would read 2*3*4 as 234, so its marks are left to `_REWRITES`.
_INLINE = MarkdownIt("commonmark").disable("emphasis")
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0e-\x1f\x7f]", ""),  # A command's colours.
        (r"(?:\b(?:https?|ftp|file)://|\bwww\.)[!-~]*[A-Za-z0-9/=#]", "a link"),
        (r"\s?\[(?:\^\w+|\d+|[ xX])\]|(?<=\])\[[^\]]*\]", ""),  # Footnotes, check boxes and links' labels.
        (r"(?:[\U0001f000-\U0001faff\u2600-\u27bf\u2b00-\u2bff]\u200d?|\ufe0f)+", " "),  # Emoji.
        (r"(?<=\d)\*(?=\d)|(?<=\w )\*(?= \w)", "×"),
        (r"[*`\[\]]|~~|(?<!\w)_+|(?<!_)_+(?!\w)|\s#+$|^[\s|]+|\|\s*$", ""),
        (r"\s?\|[\s|]*", ", "),
    )
]


def plain(markdown: str) -> str:
    """One sentence without its markup. Empty if nothing in it can be said."""
    [line] = _INLINE.parseInline(markdown)
    text = "".join(
        token.content if token.type in ("text", "code_inline", "image") else " " * token.content.startswith("<br")
        for token in line.children or ()
    )
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, " ".join(text.split()))
    return " ".join(text.split()) if any(map(str.isalnum, text)) else ""


class Sentences:
    def __init__(self, lang: str = "") -> None:
        #: The sentences that are whole, for the caller to take. `CODE` and `DATA` stand where those were.
        self.whole: list[str] = []
        self._ordinals = lang[:2].lower() in _ORDINALS_WITH_DOT
        self._tail = ""  # A word that the next piece may continue.
        self._sentence = ""
        self._line_begun = False
        self._line_is_block = False  # A heading or a table's row, which no other line continues.
        self._line_is_silent = False
        self._fence = ""  # What opened the code that is being passed over.
        self._json_depth = 0
        self._list_number = 0  # The highest so far. A number far beyond it is no list's, but part of the answer.
        self._marker = ""  # A list's number, until text follows it.

    def add(self, text: str) -> None:
        text, start = _INLINE_FILE.sub("", self._tail + text), 0
        while match := _WORD.match(text, start):
            self._take(*match.groups())
            start = match.end()
        self._tail = text[start:]

    def pause(self) -> None:
        """Nothing has come for a while, so a full stop needs no space after it, unless it may be a decimal point."""
        if self._ends(self._tail) and not re.search(r"\d\.$|://|www\.", self._tail):
            self.add(" ")

    def finish(self) -> None:
        self.add("\n\n")

    def _take(self, word: str, space: str) -> None:
        if word and not self._line_begun:
            word = self._begin_line(word)
        if word and self._json_depth > 0:
            self._json_depth += sum(map(word.count, "{[")) - sum(map(word.count, "}]"))
        elif word and not self._line_is_silent:
            self._marker = ""
            self._line_is_block |= word == "|"
            self._sentence += word + (space and " ")
            if len(self._sentence) >= _LONGEST or (self._ends(word) and not self._inside_markup()):
                self._flush()
        if space == "\n":
            self._sentence += self._marker
            if not self._line_begun:
                self._json_depth = 0
            if self._line_is_block or not self._line_begun:
                self._flush()
            self._line_begun = self._line_is_block = self._line_is_silent = False
            self._marker = ""

    def _begin_line(self, word: str) -> str:
        """Act on what marks the line's kind, and return the rest of the word."""
        if not (word := word.lstrip(">")):
            return ""
        number = _NUMBER.fullmatch(word)
        if self._fence:
            self._fence = "" if word.startswith(self._fence) and not word.strip("`~") else self._fence
            self._line_is_silent = True
        elif self._json_depth > 0:
            pass
        elif fence := _FENCE.match(word):
            self._flush(CODE)
            self._fence, self._line_is_silent = fence[0], True
        elif _JSON.match(word):
            self._flush(DATA)
            self._json_depth, word = 1, word[1:]
        elif _BULLET.fullmatch(word) or not word.strip("#"):
            self._flush()
            self._line_is_block |= word[0] == "#"
            return ""
        elif number and int(number[1]) <= self._list_number + 1:
            self._flush()
            self._list_number, self._marker = max(self._list_number, int(number[1])), word
            return ""
        elif word[0] == "|" or _LINK_DEFINITION.fullmatch(word):
            self._flush()
            self._line_is_block, self._line_is_silent = True, word[0] != "|"
        self._line_begun = True
        return word

    def _ends(self, word: str) -> bool:
        bare = word.strip("*_~\"'“‘(")
        is_ordinal = self._ordinals and len(bare) <= 3 and _NUMBER.fullmatch(bare)
        return bool(_END.search(word[-24:])) and not is_ordinal and not _ABBREVIATION.fullmatch(bare)

    def _inside_markup(self) -> bool:
        text = self._sentence
        in_link = text.rfind("[") > text.rfind("]") or text.rfind("](") > text.rfind(")")
        return in_link or text.count("`") % 2 == 1

    def _flush(self, mention: str = "") -> None:
        sentence, self._sentence = self._sentence and plain(self._sentence), ""
        self.whole += filter(None, (sentence, mention))
