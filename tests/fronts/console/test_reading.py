"""How the console shows text: its Markdown, its direction, and on a small screen."""

import json
import random
from html.parser import HTMLParser

from markdown_it import MarkdownIt
from playwright.sync_api import expect

from tests.support.browser import expect_state, say, visit
from tests.support.caller import Caller, open_url

#: Gives the HTML that each list of chunks is drawn as.
_DRAW = """async (texts) => {
  const { Prose } = await import("./console/static/prose.js");
  return texts.map((chunks) => {
    const prose = new Prose();
    for (const chunk of chunks) prose.add(chunk);
    prose.end();
    return prose.element.innerHTML;
  });
}"""

URL = "http://127.0.0.1/"
CASES = [
    "# One\n## Two ##\n#tag\n\nThree\n===\n\nFour\n---\n\n***",
    "*a* **b** ***c*** _d_ __e__ ~~f~~ *a **b** c* **a *b*** *a**b**c* (**g**), **h:** i",
    "snake_case_name, 2 * 3 * 4, *open, **open, a~b~c and \\*escaped\\*",
    "`a*b*` `` a`b `` `open &amp; &#65; &#x42; &nothing; <b>raw</b>",
    "one  \ntwo\\\nthree\nfour",
    f'[a]({URL}) [*b*]({URL}x_(y) "title") [c](<{URL}>) <{URL}> <a@b.example> [none] [{URL}]({URL})',
    f"[r] and [text][R] and [r][]\n\nmore\n\nmore\n\n[r]: {URL}",
    "- a\n- b\n  - c\n    - d\n- e\nlazy\n\ntext\n* other\n+ kind",
    "3. a\n\n4. b\n\n   more\n   ```\n   code\n\n   ```\n5. c",
    "1. a\n   - b\n   - c\n2. d\n\n\ttabbed",
    "> a\nlazy\n>\n> > b\n>\n> - c\n\nafter",
    "```py\na\n\n\t*b*\n```\n~~~\n```\n~~~\n\n    indented\n\n    more\n\ntext\n````\nopen\n",
    "text\n| a | b |\n|:-:|--:|\n| `x\\|y` | **2** |\n| 1 | 2 | 3 |\n\na | b\n--|--\n1 | 2",
    "In\n1999. it was\n-1 degrees | or so",
]


class Outline(HTMLParser):
    """The tags, links and text of some HTML. The page has its headings a level down, and no `code` in a `pre`."""

    def __init__(self, html, shift=0):
        super().__init__()
        self.items, self.shift = [], shift
        self.feed(html.replace("</code></pre>", "</pre>"))
        self.close()

    def handle_starttag(self, tag, attributes):
        if not (tag == "code" and self.items[-1] == ("pre", None)):
            self.items.append((self._named(tag), dict(attributes).get("href")))

    def handle_endtag(self, tag):
        self.items.append(f"/{self._named(tag)}")

    def handle_data(self, data):
        self.items += [data] if self.items[-1] == ("pre", None) else data.split()

    def _named(self, tag):
        return f"h{int(tag[1]) + self.shift}" if tag[1:].isdigit() else tag


def test_markdown_is_read_as_markdown_it_reads_it(page, gateway):
    visit(page, gateway)
    reference = MarkdownIt("js-default", {"html": False})
    for text, html in zip(CASES, page.evaluate(_DRAW, [[text] for text in CASES]), strict=True):
        assert Outline(html).items == Outline(reference.render(text), shift=1).items, text


def test_markdown_in_any_chunks_is_the_markdown_of_the_whole(page, gateway):
    visit(page, gateway)
    lines, chance = [*"\n".join(CASES).split("\n"), "2", "|-x", "*em", "em*"], random.Random(1)
    texts = [chance.choice(["\n", "\r\n"]).join(chance.choices(lines, k=15)) for _ in range(80)]
    texts += ["word " * 3000, "- *item*\n" * 1000]
    sizes = [chance.randint(1, 9) if len(text) < 4000 else 301 for text in texts]
    cut = [[text[at : at + size] for at in range(0, len(text), size)] for text, size in zip(texts, sizes, strict=True)]
    wholes = page.evaluate(_DRAW, [[text] for text in texts])
    for text, chunked, whole in zip(texts, page.evaluate(_DRAW, cut), wholes, strict=True):
        assert chunked.replace('<span class="raw"></span>', "") == whole, text


def test_markdown_of_any_size_or_depth_keeps_its_text(page, gateway):
    visit(page, gateway)
    marks = ("*", "*a ", "[", "![", "> ", "- ", "` `` ", "[](", " ", "<a:", "|")
    texts = [[mark * 10_000 + "deep" + mark[::-1] * 10_000] for mark in marks]
    assert all("deep" in html for html in page.evaluate(_DRAW, texts))
    [html] = page.evaluate(_DRAW, [["```\n" + "Q" * 400_000, "Y" * 400_000, "Z"]])
    assert [html.count(letter) for letter in "QYZ"] == [400_000, 400_000, 1]


def test_the_gateway_sends_a_large_table_as_it_is(gateway):
    table = "| a | b |\n|---|---|\n" + "| 1 | 2 |\n" * 40_000
    sent = Caller(gateway.base("echo"), "1.0").send(table)
    connection, response = open_url(f"{gateway.url}console/api/tasks/{sent.id}/transcript")
    frames = [json.loads(line[6:]) for line in response.read().splitlines() if line.startswith(b"data: ")]
    connection.close()
    assert "".join(step["text"] for each in frames for step in each["steps"] if step["kind"] == "text") == table


def test_a_bare_url_is_a_link_and_each_block_has_its_own_direction(page, gateway):
    visit(page, gateway, "chat?agent=echo")
    say(page, f"שלום עולם\n\n- مرحبا\n\nSee {URL}a_b_(c). (Or **{URL}d?e=1**, or {URL}f), not `{URL}code`")
    expect_state(page, "completed")
    assert page.eval_on_selector_all(".prose a", "all => all.map(each => each.href)") == [
        URL + tail for tail in ("a_b_(c)", "d?e=1", "f")
    ]
    directions = "all => all.map(each => getComputedStyle(each).direction)"
    assert page.eval_on_selector_all(".user p, .prose > *", directions) == ["rtl", "rtl", "rtl", "ltr"]


def test_a_phone_held_sideways_shows_the_conversation_and_its_approval(page, gateway):
    visit(page, gateway, "chat?agent=twice")
    say(page, "go")
    for width, height in [(667, 320), (844, 340)]:
        page.set_viewport_size({"width": width, "height": height})
        expect(page.get_by_role("button", name="Approve")).to_be_in_viewport(ratio=1)
        assert page.get_by_role("region", name="Conversation").bounding_box()["height"] > height * 0.6
        assert page.evaluate("() => document.documentElement.scrollWidth") == width
