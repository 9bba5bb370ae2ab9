"""Markdown in pieces becomes plain, whole sentences."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anya2a._fronts.voice.sentences import CODE, DATA, Sentences

CASES = {
    "Hello there. How are you? Fine!": ["Hello there.", "How are you?", "Fine!"],
    "no end": ["no end"],
    "It is 21.5°C, or 70.7°F. Dr. J. Smith said so, e.g. at 5 p.m. today.": [
        "It is 21.5°C, or 70.7°F.",
        "Dr. J. Smith said so, e.g. at 5 p.m. today.",
    ],
    'Well... maybe. "Really?" she asked. He said "no." Then he left.': [
        "Well... maybe.",
        '"Really?" she asked.',
        'He said "no."',
        "Then he left.",
    ],
    "A line that is\nwrapped.\r\n\r\nAnother": ["A line that is wrapped.", "Another"],
    "# Weather #\nIt is **very** _warm_ and ~~not~~ `dry`.": ["Weather", "It is very warm and not dry."],
    "**Bold one. Bold two.** After.": ["Bold one.", "Bold two.", "After."],
    "Title\n=====\ntext\n\n---\n* * *\nmore": ["Title", "text", "more"],
    "Steps:\n1. Boil water\n2. Add rice.\n   - slowly\n* [x] Eat": [
        "Steps:",
        "Boil water",
        "Add rice.",
        "slowly",
        "Eat",
    ],
    "42. That is the answer.": ["42.", "That is the answer."],
    "1.": ["1."],
    "-5 is cold, and #1 is best.": ["-5 is cold, and #1 is best."],
    "> Quoted\n> words.\n>\n> - Item": ["Quoted words.", "Item"],
    "2*3*4 is 6 * 4, about ~25, in my_var.": ["2×3×4 is 6 × 4, about ~25, in my_var."],
    "See [the docs. Now](https://example.com/a_(b)) or https://example.com/x?y=1. Done.": [
        "See the docs. Now or a link.",
        "Done.",
    ],
    "It holds [1], says [this][ref].\n\n[ref]: https://example.com": ["It holds, says this."],
    "![A cat](data:image/png;base64," + "QUJD" * 2000 + ") sleeps.": ["A cat sleeps."],
    "Fish &amp; <b>chips</b><br>now \\- 1 < 2.": ["Fish & chips now - 1 < 2."],
    "Run:\n```sh\nls. -l\n\n# x\n```\nThen `a. b` stop.": ["Run:", CODE, "Then a. b stop."],
    "````\n```\nx.\n```\n````\nOut.": [CODE, "Out."],
    "- Item\n  ~~~\n  never closed. ": ["Item", CODE],
    "| City | Temp |\n|:--|--:|\n| Oslo | 3 |\n|Rome|15|\nAfter.": ["City, Temp", "Oslo, 3", "Rome, 15", "After."],
    "City | Temp\n--- | ---\nOslo | 3": ["City, Temp", "Oslo, 3"],
    'Here:\n{\n  "a": [1, {"b": "Two. Three."}]\n}\nDone.': ["Here:", DATA, "Done."],
    '[{"a":1}]': [DATA],
    "Great 🎉👨‍👩‍👧 \x1b[31mnews\x1b[0m.": ["Great news."],
    "你好。今天**很好**！「真的。」对": ["你好。", "今天很好！", "「真的。」", "对"],
    " \n***\n👍": [],
}


def sentences_of(pieces, lang=""):
    sentences = Sentences(lang)
    for piece in pieces:
        sentences.add(piece)
    sentences.finish()
    return sentences.whole


@pytest.mark.parametrize("text", CASES, ids=lambda text: ascii(text[:24]))
def test_markdown_is_said_plainly_whole_or_a_letter_at_a_time(text):
    assert sentences_of([text]) == sentences_of(text) == CASES[text]


@given(st.lists(st.text('ab1A.?。」*_`#|[](){}">- \n', max_size=8), max_size=30))
def test_where_text_is_cut_makes_no_difference(pieces):
    said = sentences_of(pieces)
    assert said == sentences_of(["".join(pieces)])
    assert not set("".join(said)) & set("*`|\n")


def test_an_ordinal_is_no_end_in_a_language_that_writes_it_with_a_dot():
    assert sentences_of(["Am 3. Mai 2020. Gut."], "de-DE") == ["Am 3. Mai 2020.", "Gut."]
    assert sentences_of(["It is 3. Good."], "en-US") == ["It is 3.", "Good."]


@pytest.mark.parametrize(
    ("text", "at_once", "after_a_pause"),
    [("One. Tw", ["One."], ["One."]), ("One.", [], ["One."]), ("It is 3.", [], []), ("Ask Dr.", [], [])],
)
def test_a_sentence_is_ready_as_soon_as_it_is_known_to_be_whole(text, at_once, after_a_pause):
    sentences = Sentences()
    sentences.add(text)
    assert sentences.whole == at_once
    sentences.pause()
    assert sentences.whole == after_a_pause


@pytest.mark.parametrize("piece", ["word ", "xxxxx", "[a ", "`a. ", "_a", "a.", "<a ", "。好"])
def test_text_with_no_end_is_cut_rather_than_held(piece):
    said = sentences_of([piece] * 20_000)
    assert max(map(len, said)) < 3100
    assert sum(map(str.isalpha, "".join(said))) == 20_000 * sum(map(str.isalpha, piece))
