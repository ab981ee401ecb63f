"""All the text that a job's or a result's page shows, for a search to look in."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from django.db.models import QuerySet

from porch_django.db.expressions import Undecoded
from porch_django.models import Job
from porch_django.monitoring import steps, wording
from porch_django.queue import masking
from porch_django.queue.masking import Masked

# Kelvin's K and Turkish's dotted I would turn into ASCII, which the database would not find.
_KEPT_APART = re.compile("[\u212a\u0130]")
_LOOSE_SPACE = re.compile(r" (?:(?<!\w )|(?!\w))")


def composed(text: str) -> str:
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _KEPT_APART.sub("\u0131", text))


def folded(text: str) -> str:
    """Without what a person doesn't tell apart: case, forms of accents and sorts of space."""
    return " ".join(composed(text).lower().replace("ς", "σ").split())  # noqa: RUF001


def tight(text: str) -> str:
    """With spaces only between words, so that indented JSON and JSON on one line are alike."""
    return _LOOSE_SPACE.sub("", " ".join(text.split()))


class Row:
    """Each part is masked and folded when it is first asked for."""

    def __init__(self, stored: dict[str, Any]) -> None:
        self._stored = stored
        self.pk: int = stored["pk"]
        self.job = Masked(stored["kind"], stored["whole_payload"])

    def texts(self, *, errors: bool = True) -> Iterator[str]:
        if errors:
            yield from self.errors
        yield from self._facts
        yield from self._steps

    @cached_property
    def errors(self) -> list[str]:
        failures = self.job.failures(self._stored["errors"])
        texts = (text for one in failures for text in (str(one), one.error, one.traceback))
        return [folded(text) for text in dict.fromkeys(texts)]

    @cached_property
    def _facts(self) -> list[str]:
        stored, job = self._stored, self.job
        texts = [stored["kind"], wording.name_of(stored["kind"]), stored["queue"]]
        texts += [job.unreadable or "", *_values(job.arguments)]
        others = [*_values(job.meta(stored["meta"])), stored.get("note") or ""]
        if stored.get("value") not in (None, "null"):
            others.append(wording.returned(stored["value"]))
        return [folded(text) for text in (*texts, *map(job.scrub, others)) if text]

    @cached_property
    def _steps(self) -> list[str]:
        rows = steps.stored(self.pk) if self._stored.get("has_steps") else []
        shown = (steps.Shown.of(step, self.job) for step in rows)
        return [folded(text) for step in shown for text in (step.name, step.value)]


def _values(named: Any) -> Iterator[str]:
    """As the rows of a page's table read, and each text without its JSON escapes."""
    yield " ".join(
        f"{name if isinstance(name, str) else ''} {wording.value(its)}" for name, its in named
    )
    leaves = masking.leaves([its for _, its in named])
    yield from (leaf for leaf in leaves if isinstance(leaf, str))


def rows(stored: QuerySet[Any]) -> Iterator[Row]:
    own = ["has_steps"] if stored.model is Job else ["value", "note"]
    columns = "pk", "kind", "queue", "meta", "errors", *own
    return map(Row, stored.values(*columns, whole_payload=Undecoded("payload")))
