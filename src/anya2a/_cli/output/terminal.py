"""A turn on a terminal: Markdown as it is written, under a spinner with the task's state."""

import sys

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.live import Live
from rich.markdown import Markdown, TableElement
from rich.segment import SegmentLines
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from anya2a._cli.output.text import STDOUT, one_line
from anya2a._model.answer import Event
from anya2a._model.terminal import safe

#: Characters past which an answer is printed as it is. Rendering takes about a second for this many.
_MAX_MARKDOWN = 200_000
#: Characters that are redrawn while the answer grows. More would not fit on a screen.
_TAIL = 6000

# HTML is shown as text, where rich would drop it.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])


class _WholeTable(TableElement):
    """rich would cut a cell that does not fit."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in table.columns if isinstance(table, Table) else ():
                column.overflow = "fold"
            yield table


class _Markdown(Markdown):
    elements = {**Markdown.elements, "table_open": _WholeTable}


def _rendered(text: str) -> RenderableType:
    if len(text) > _MAX_MARKDOWN:
        return Text(safe(text))
    markdown = _Markdown("", hyperlinks=False)  # So that a link shows where it goes.
    markdown.parsed = _PARSER.parse(safe(text))
    for token in (child for block in markdown.parsed for child in block.children or ()):
        if token.type == "softbreak":
            token.type = "hardbreak"  # Or a command's lines would run together.
    return markdown


class Terminal:
    def __init__(self) -> None:
        self._console = Console(file=STDOUT)
        self._pieces: list[str] = []
        self._tail = ""
        self._spinner = Spinner("dots", Text("sending", "dim"))
        self._live = Live(
            console=self._console,
            get_renderable=self._frame,
            transient=True,
            refresh_per_second=12,
            redirect_stderr=sys.stderr.isatty(),
        )
        self._live.start()

    def event(self, event: Event) -> None:
        if event.replaces:
            self._pieces, self._tail = [], ""
        asks = event.kind == "question" and not event.repeats
        text = ("\n\n" if self._pieces else "") + event.note if asks else event.text
        if text:
            self._pieces.append(text)
            self._tail = (self._tail + text)[-_TAIL:]
        if event.kind == "status":
            self._spinner.update(text=Text(one_line(f"{event.state}  {event.note}", self._console.width - 4), "dim"))

    def end(self) -> None:
        self._tail = ""
        self._live.stop()
        if self._pieces:
            self._console.print(_rendered("".join(self._pieces)))
            self._pieces = []

    def _frame(self) -> RenderableType:
        if not self._tail:
            return self._spinner
        lines = self._console.render_lines(_rendered(self._tail), pad=False)
        return Group(SegmentLines(lines[-max(self._console.height - 3, 1) :], new_lines=True), self._spinner)
