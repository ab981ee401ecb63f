"""The results as Markdown, padded so that it reads well in a terminal too."""

import statistics
from collections.abc import Collection, Iterator, Sequence

from benchmarks.catalog import DATABASES, IN_MEMORY, MEASURES
from benchmarks.results import Results
from benchmarks.targets import TARGETS, Target, Verdict, judge

EVERYWHERE = (*DATABASES, IN_MEMORY)
# Each figure's heading and unit.
_FIGURES = {
    "rate": ("Rate", "/s"),
    "each": ("Each runner", "/s"),
    "median": ("Median", " ms"),
    "p99": ("p99", " ms"),
    "worst": ("Longest delay", " ms"),
    "writes": ("Writes", ""),
    "errors": ("Lock errors", ""),
    "queries": ("Queries", "/min"),
    "queries a job": ("Queries a job", ""),
    "buffers": ("Buffers read for a job", ""),
    "core": ("Share of a core", "%"),
    "warm queries": ("Queries", ""),
    "memory": ("Resident memory", " MB"),
    "threads": ("Threads", ""),
    "early heap": ("Heap, first tenth", " MB"),
    "heap": ("Heap, peak", " MB"),
    "seconds": ("Time", " s"),
    "settling": ("Time to settle", " s"),
    "porch": ("porch", " ns"),
    "peer": ("Peer", " ns"),
    "speed-up": ("Speed-up", "x"),
    "check": ("A check's cost", "x"),
    "written check": ("A written flag's", "x"),
    "refresh": ("Refresh", " ms"),
    "history": ("History, a change", " bytes"),
}


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def quantity(value: float, figure: str) -> str:
    return number(value) + _FIGURES[figure.rpartition("/")[2]][1]


def report(results: Results, measures: Collection[str], databases: Collection[str]) -> str:
    places = [place for place in EVERYWHERE if place in databases]
    parts = []
    for name in measures:
        if table := _figures(results, name, places):
            parts += [f"### {MEASURES[name].title}", table]
    rows = [
        row
        for target in TARGETS
        if target.measure in measures
        for row in _verdicts(results, target, places)
    ]
    if rows:
        heading = ["Measure", "Database", "porch", "Beside", "Ratio", "Target", "Met"]
        parts += ["### Targets", _markdown(heading, rows)]
    return "\n\n".join(parts)


def setup(results: Results) -> str:
    return "### Setup\n\n" + _markdown(["Part", "Version"], list(results.setup.items()))


def _figures(results: Results, measure: str, places: list[str]) -> str:
    found = [(p, label, r) for p in places for label, r in results.table(measure, p).items()]
    names = list(dict.fromkeys(name for _, _, rounds in found for name in rounds[0]))
    rows = [
        [place, label, *(_spread(results.values(measure, place, label, n), n) for n in names)]
        for place, label, _ in found
    ]
    return _markdown(["Database", "Case", *(_FIGURES[n][0] for n in names)], rows) if rows else ""


def _spread(values: list[float], figure: str) -> str:
    """The median, and the lowest and highest of the rounds."""
    if not values:
        return ""
    median = quantity(statistics.median(values), figure)
    low, high = number(min(values)), number(max(values))
    return median if low == high else f"{median} ({low} to {high})"


def _verdicts(results: Results, target: Target, places: list[str]) -> Iterator[list[str]]:
    for place in places:
        if verdict := judge(target, results, place):
            value, met = quantity(verdict.value, target.figure), "yes" if verdict.met else "**no**"
            yield [target.title, place, value, *_comparison(target, verdict), _bound(target), met]


def _comparison(target: Target, verdict: Verdict) -> tuple[str, str]:
    if verdict.reference is None:
        return verdict.name, ""
    reference = quantity(verdict.reference, target.figure)
    beside = reference if verdict.name == target.label else f"{verdict.name}: {reference}"
    return beside, f"{verdict.value / verdict.reference:.2f}x"


def _bound(target: Target) -> str:
    sign, bound = ("≥", target.at_least) if target.at_least else ("≤", target.at_most or 0)
    return f"{sign} {quantity(bound, 'speed-up' if target.against else target.figure)}"


def _markdown(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]
    lines = [heading, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
