"""The main figures as an SVG of bar charts, each on a linear scale of its own from zero."""

from collections.abc import Iterator
from dataclasses import dataclass
from html import escape

from benchmarks.catalog import IN_MEMORY
from benchmarks.results import Results
from benchmarks.tables import number

_COLUMN, _NAMES, _BAR, _ROW, _HEADING, _MARGIN = 420, 112, 220, 24, 52, 20
# The chart paints its own ground, so it stays legible on a page whose theme is not the system's.
_STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.title { font-size: 14px } .title, text.porch { font-weight: 600 }
.note { font-size: 12px; fill: #59636e }
.ground { fill: #ffffff } rect.peer { fill: #a5aeb8 } rect.porch { fill: #0969da }
rect.floor { fill: none; stroke: #818b98 }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc } .note { fill: #9198a1 }
  .ground { fill: #0d1117 } rect.peer { fill: #59636e } rect.porch { fill: #4493f8 }
}
"""


@dataclass(frozen=True)
class Panel:
    title: str
    note: str
    bars: list[tuple[str, float]]


def draw(results: Results) -> str:
    panels = [panel for panel in _panels(results) if panel.bars]
    shapes, top = [], _MARGIN
    for pair in (panels[n : n + 2] for n in range(0, len(panels), 2)):
        for column, panel in enumerate(pair):
            shapes.append(f'<g transform="translate({_MARGIN + column * _COLUMN} {top})">')
            shapes += [*_shapes(panel), "</g>"]
        top += _HEADING + _ROW * max(len(panel.bars) for panel in pair) + _MARGIN
    width = 2 * _COLUMN + _MARGIN
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {top}" '
            f'width="{width}" height="{top}" role="img">',
            "<title>porch beside its peers</title>",
            f"<style>{_STYLE}</style>",
            f'<rect class="ground" width="{width}" height="{top}" rx="8"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def _panels(results: Results) -> Iterator[Panel]:
    for measure, title in (("noop", "No-op jobs"), ("insert", "Jobs that insert a row")):
        for database in ("SQLite", "PostgreSQL"):
            bars = [
                (label, rate)
                for label in results.table(measure, database)
                if (rate := results.median(measure, database, label, "rate"))
            ]
            bars.sort(key=lambda bar: -bar[1])
            yield Panel(f"{title}, {database}", "Jobs a second. Longer is better.", bars)
    for measure, label, title, peer in (
        ("flags", "plain", "Flag check", "django-waffle"),
        ("cache", "text hit", "Cache hit, text", "LocMemCache"),
    ):
        bars = [
            (name, nanoseconds)
            for name, figure in (("porch", "porch"), (peer, "peer"))
            if (nanoseconds := results.median(measure, IN_MEMORY, label, figure))
        ]
        yield Panel(title, "Nanoseconds. Shorter is better.", bars)


def _shapes(panel: Panel) -> Iterator[str]:
    yield f'<text class="title" y="16">{escape(panel.title)}</text>'
    yield f'<text class="note" y="35">{escape(panel.note)}</text>'
    longest = max(value for _, value in panel.bars)
    for n, (name, value) in enumerate(panel.bars):
        role = {"porch": "porch", "bare loop": "floor"}.get(name, "peer")
        y, length = _HEADING - 4 + n * _ROW, max(_BAR * value / longest, 1)
        text = f'<text class="{role}" y="{y + 13}"'
        yield f'{text} x="{_NAMES - 8}" text-anchor="end">{escape(name)}</text>'
        yield f'<rect class="{role}" x="{_NAMES}" y="{y}" width="{length:.1f}" height="17" rx="2"/>'
        yield f'{text} x="{_NAMES + length + 6:.1f}">{number(value)}</text>'
