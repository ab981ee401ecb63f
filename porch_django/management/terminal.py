"""Writing to a terminal. Stored text never reaches it as a control sequence."""

from collections.abc import Sequence

from django.core.management.base import BaseCommand


def printable(text: object) -> str:
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def one_line(text: object) -> str:
    """Drivers spread a message over several lines."""
    return printable(" ".join(str(text).split()))


def jobs(count: int, adjective: str = "") -> str:
    return " ".join(filter(None, [f"{count:,}", adjective, "job" if count == 1 else "jobs"]))


def table(command: BaseCommand, heads: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Counts go to the right of their columns, and text to the left."""
    lines = [heads, *([f"{v:,}" if type(v) is int else printable(v) for v in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    sides = [">" if type(value) is int else "<" for value in rows[0]]
    for line in lines:
        cells = (f"{c:{side}{width}}" for c, side, width in zip(line, sides, widths, strict=True))
        command.stdout.write("  ".join(cells).rstrip())
