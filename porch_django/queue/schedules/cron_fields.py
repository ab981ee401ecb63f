"""Refusing cron lines that would tick at other times than they seem to say."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

_TERM = re.compile(r"(?P<first>\*|\w+)(?:-(?P<last>\w+))?(?:/(?P<step>[0-9]+))?", re.ASCII)
_UNRESTRICTED = ("*", "*/1")


@dataclass(frozen=True, slots=True)
class _Field:
    unit: str
    low: int
    high: int
    cycle: int | None  # After how many it starts again. Months differ in length.
    names: Sequence[str] = ()

    def number(self, text: str) -> int | None:
        if text.lower() in self.names:
            return self.low + self.names.index(text.lower())
        return int(text) if text.isdecimal() and self.low <= int(text) <= self.high else None


WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_FIELDS = (
    _Field("minute", 0, 59, 60),
    _Field("hour", 0, 23, 24),
    _Field("day", 1, 31, None),
    _Field("month", 1, 12, 12, MONTHS),
    _Field("weekday", 0, 7, 7, WEEKDAYS),
)


def check(fields: Sequence[str]) -> None:
    """Raise `ValueError`, with how to write the line. Bad syntax is left for cronsim to find."""
    for field, text in zip(_FIELDS, fields, strict=True):
        for term in text.split(","):
            if match := _TERM.fullmatch(term):
                _check_term(field, match)
    if fields[2] not in _UNRESTRICTED and fields[4] not in _UNRESTRICTED:
        raise ValueError(
            "it restricts both the day and the weekday, which cron may take as either one. Put * "
            "for one of them. For a month's first Monday write '* * mon#1' as the last three "
            "fields, and for its last Friday '* * 5L'"
        )


def _check_term(field: _Field, term: re.Match[str]) -> None:
    if term["step"] and term["first"].upper() in ("L", "LW"):
        raise ValueError(f"{term[0]!r} ignores its step. Write {term['first']!r}")
    first = field.low if term["first"] == "*" else field.number(term["first"])
    last = field.number(term["last"]) if term["last"] else field.high
    if first is None or last is None:
        return
    if last < first:
        raise ValueError(
            f"the range {term[0]!r} runs backwards. "
            f"Write it as two: '{first}-{field.high},{field.low}-{last}'"
        )
    step = int(term["step"] or 0)
    if step in (0, field.cycle):
        return
    ticks = range(first, last + 1, step)
    # With a step such as 45 minutes, every second gap is short. With 7, one an hour is.
    uneven = not term["last"] and step * 2 > (field.cycle or field.high)
    if len(ticks) == 1 or uneven:
        listed = ",".join(map(str, ticks))
        raise ValueError(
            f"{term[0]!r} doesn't tick every {step} {field.unit}s, but only at {field.unit} "
            f"{listed}, since a step stays within its range. Write '{listed}' if that is meant. "
            "Otherwise use a smaller step or the next field, as in '0 */2 * * *' for every 2 hours"
        )
