"""The comparison with peers as SVG: a panel of bars for each measure, each on its own scale from zero."""

from collections.abc import Iterator, Sequence
from html import escape
from statistics import median

from benchmarks.results import OURS, Comparison

_COLUMNS, _PANEL, _LABEL, _BAR, _ROW, _HEAD, _MARGIN = 2, 430, 200, 140, 18, 40, 16
# It has its own background, so that it can be read on a page whose theme is not the system's.
_STYLE = """
text { font: 12px system-ui, sans-serif; fill: #1f2328 }
.title { font-weight: 600 } .name { text-anchor: end }
.page { fill: #fff } .peer { fill: #8c959f } .ours { fill: #0969da }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .page { fill: #0d1117 } .peer { fill: #6e7681 } .ours { fill: #4493f8 }
}
"""


def draw(results: Sequence[Comparison]) -> str:
    shapes, top = [], _MARGIN
    for first in range(0, len(results), _COLUMNS):
        band = results[first : first + _COLUMNS]
        for column, result in enumerate(band):
            shapes += _panel(result, _MARGIN + column * _PANEL, top)
        top += _HEAD + _ROW * max(len(result.samples) for result in band)
    width, height = _COLUMNS * _PANEL + 2 * _MARGIN, top + 2 * _MARGIN
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        f' viewBox="0 0 {width} {height}" role="img">',
        "<title>anya2a and its peers</title>",
        f"<style>{_STYLE}</style>",
        f'<rect class="page" width="{width}" height="{height}" rx="6"/>',
        *shapes,
        f'<text x="{_MARGIN}" y="{top + _MARGIN}">Medians. Shorter is better. Each panel has its own scale.</text>',
        "</svg>\n",
    ]
    return "\n".join(lines)


def _panel(result: Comparison, left: int, top: int) -> Iterator[str]:
    medians = {name: median(samples) for name, samples in result.samples.items()}
    yield f'<text class="title" x="{left}" y="{top + 12}">{escape(result.title)}</text>'
    for index, name in enumerate(sorted(medians, key=medians.get)):
        x, y = left + _LABEL, top + 22 + index * _ROW
        length = max(1, round(_BAR * medians[name] / max(medians.values())))
        yield f'<text class="name" x="{x - 6}" y="{y + 10}">{escape(name)}</text>'
        yield f'<rect class="{"ours" if name == OURS else "peer"}" x="{x}" y="{y}" width="{length}" height="12"/>'
        yield f'<text x="{x + length + 6}" y="{y + 10}">{result.unit.show(medians[name])}</text>'
