"""Small pieces of pages. Everything that goes into them is escaped."""

import re
from dataclasses import dataclass

from django.conf import settings
from django.utils import formats, timezone
from django.utils.html import format_html, format_html_join
from django.utils.safestring import mark_safe

from porch_django.monitoring import wording
from porch_django.monitoring.explanations import Explanation
from porch_django.queue import failures
from porch_django.queue.masking import Masked
from porch_django.support import clock

VALUE_CHARS = 10_000
WHOLE_CHARS = 10**9
_ARGUMENTS_SHOWN = 200
_LAST_TIMESTAMP = 253_370_764_800_000  # The year 9999, where datetime ends.


def local(stamp: int, pattern: str) -> str:
    moment = clock.to_datetime(stamp)
    zone = timezone.get_current_timezone() if settings.USE_TZ else timezone.get_default_timezone()
    return formats.date_format(moment.astimezone(zone), pattern)


def when(stamp: object, now: int) -> str:
    """Such as "in 4 min", with the exact time on hover."""
    if stamp is None:
        return "-"
    text = wording.relative(stamp, now)
    if not (isinstance(stamp, int) and 0 <= stamp < _LAST_TIMESTAMP):
        return text
    iso, exact = clock.to_datetime(stamp).isoformat(), local(stamp, "Y-m-d H:i:s T")
    return format_html('<time datetime="{}" title="{}">{}</time>', iso, exact, text)


def badge(label: object, tone: str) -> str:
    return format_html('<span class="porch-badge porch-{}">{}</span>', tone, label)


def status_badge(explanation: Explanation) -> str:
    return badge(explanation.label, "bad" if explanation.stuck else explanation.status.value)


def breakable(name: str) -> str:
    """A dotted path that wraps after a dot, rather than in the middle of a word."""
    return format_html_join(mark_safe("<wbr>"), "{}", zip(re.split(r"(?<=\.)", name)))


def code(text: str) -> str:
    return format_html('<code class="porch-code">{}</code>', text) if text else ""


def error_line(failure: failures.Failure | None) -> str:
    return code(wording.shortened(str(failure), 160)) if failure else ""


@dataclass(frozen=True, slots=True)
class Arguments:
    """A payload by name or, where that can't be done, as one text."""

    named: list[tuple[str, str]]
    raw: str = ""
    problem: str = ""
    cut: bool = False

    @classmethod
    def of(cls, job: Masked, *, whole: bool) -> "Arguments":
        most = WHOLE_CHARS if whole else VALUE_CHARS
        if job.unreadable is not None or len(job.arguments) > _ARGUMENTS_SHOWN:
            raw = wording.value(dict(job.arguments)) if job.arguments else job.unreadable or ""
            problem = wording.shortened(job.problem, 300)
            return cls([], wording.shortened(raw, most), problem, len(raw) > most)
        texts = [(_label(name), wording.value(its, indent=2)) for name, its in job.arguments]
        named = [(name, wording.shortened(text, most)) for name, text in texts]
        return cls(named, cut=any(len(text) > most for _name, text in texts))


def meta(job: Masked, stored: str | None) -> list[tuple[str, str]]:
    return [
        (_label(name), wording.shortened(job.scrub(wording.value(its, indent=2)), VALUE_CHARS))
        for name, its in job.meta(stored)[:_ARGUMENTS_SHOWN]
    ]


def _label(name: str | int) -> str:
    return f"args[{name}]" if isinstance(name, int) else wording.shortened(name, 200)


def attempts(recorded: list[failures.Failure], now: int) -> list[dict[str, object]]:
    """The recorded failures, newest first."""
    return [
        {
            "number": failure.attempt,
            "when": when(failure.at, now) if failure.at else "",
            "summary": wording.shortened(str(failure), VALUE_CHARS),
            "traceback": wording.shortened(str(failure.traceback), VALUE_CHARS),
        }
        for failure in reversed(recorded)
    ]
