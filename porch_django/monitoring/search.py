"""Finding jobs and results by what a person types or pastes.

The database narrows the rows down by their stored text. Each of those is then judged here by what
a page may show of it, so that no search tells anything about a masked value.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from django.db.models import Q, QuerySet
from django.utils.translation import gettext as _

from porch_django.db.expressions import any_case, id_in
from porch_django.monitoring import narrowing, shown, wording
from porch_django.monitoring.shown import Row, composed, folded, tight
from porch_django.queue import masking, results
from porch_django.queue.definitions import names, registry

MAX_CHARS = 20_000  # More than an error with its traceback.
_ROWS_AT_ONCE = 500

_ID = re.compile(r"#?([0-9]{1,19})")
_TITLE = re.compile(r"(\S+)\s+#([0-9]{1,19})")
_POSITION = re.compile(r"(?<!\S)args\[[0-9]+\](?=\s+\S)")  # A page's label for a task's argument.
_TERM = re.compile(
    r"""(?<!\S)(?: (?P<name>[^\W\d]\w*) (?:=|\s+=\s*) (?P<value>"(?:[^"\\]|\\.)*"|\S*?) ,?
    | "(?P<phrase>[^"]+)" | (?P<word>\S+) )(?!\S)""",
    re.VERBOSE,
)


def job_id(text: str) -> int | None:
    match = _ID.fullmatch(text.strip())
    return int(match[1]) if match and int(match[1]) < 2**63 else None


def by_result_id(text: str) -> Q:
    return Q(result_id=results.read_id(text) or "")


def by_job_name(text: str) -> Q:
    """A job's id, with its kind before it or without, or its result's id."""
    if (title := _TITLE.fullmatch(text)) and title[1].isprintable():
        return Q(pk=job_id(title[2]) or 0, kind__in=[title[1], names.task_kind(title[1])])
    return Q(pk=job_id(text) or 0) | by_result_id(text)


def of_kind(name: str, rows: QuerySet[Any]) -> Q:
    """A task goes by its own name too. Case is ignored only if no kind is spelled just so.

    To a runner "Mail" is not "mail", and discarding the one must spare the other.
    """
    spellings = [name.strip(), names.task_kind(name.strip())]
    exact = Q(kind__in=spellings)
    if any(map(registry.get, spellings)) or rows.filter(exact).exists():
        return exact
    return any_case("kind", spellings)


@dataclass(frozen=True, slots=True)
class _Argument:
    """`name=value`: the job's argument has just that value. Text needs no quotes."""

    name: str
    value: str

    def holds(self, row: Row) -> bool:
        for name, its in row.job.arguments:
            if name == self.name:
                spellings = [wording.value(its), *([its] if isinstance(its, str) else [])]
                hidden = masking.MASK in masking.leaves(its)
                return not hidden and composed(self.value) in map(composed, spellings)
        return False


class _Mention(_Argument):
    """The same or, for a job with no such argument, that text, as in an error."""

    def holds(self, row: Row) -> bool:
        if not self.value or any(name == self.name for name, _its in row.job.arguments):
            return super().holds(row)
        whole = _bounded(folded(f"{self.name}={self.value}"))
        return any(whole.search(tight(text)) for text in row.texts())


@dataclass(frozen=True, slots=True)
class _Text:
    """A word or phrase, folded."""

    text: str

    def holds(self, row: Row) -> bool:
        if not self.text.isdecimal():
            return any(self.text in text for text in row.texts())
        # Or a 7 would match a line number in nearly every traceback.
        number = re.compile(rf"(?<![0-9]){self.text}(?![0-9])")
        return any(number.search(text) for text in row.errors) or any(
            self.text in text for text in row.texts(errors=False)
        )


class _Pasted:
    """The whole search as one piece of a page, whatever its quotes and signs would mean."""

    def __init__(self, text: str, *, only_arguments: bool) -> None:
        self._only_arguments = only_arguments
        self._call = tight(composed(text.strip("…"))).removesuffix(",")
        self._start = "" if text.startswith("…") else ","
        self._end = "" if text.endswith("…") else ","
        self._text = tight(folded(text.strip("…")))
        self._pattern = _bounded(self._text, start=bool(self._start), end=bool(self._end))

    def holds(self, row: Row) -> bool:
        line = tight(composed(wording.whole_call(row.job)))
        if self._call and f"{self._start}{self._call}{self._end}" in f",{line},":
            return True
        if self._only_arguments or not self._text:
            return False
        return any(self._pattern.search(tight(text)) for text in row.texts())


def _bounded(text: str, *, start: bool = True, end: bool = True) -> re.Pattern[str]:
    """Not as a part of a longer word or number."""
    before = r"(?<!\w)" if start and re.match(r"\w", text) else ""
    after = r"(?!\w|\.[0-9])" if end and re.match(r"\w", text[-1:]) else ""
    return re.compile(before + re.escape(tight(text)) + after)


class Search:
    """Too long a text is a ValueError, with a message for the person.

    With `mentions`, `name=value` matches text too.
    """

    def __init__(self, text: str, *, mentions: bool = False) -> None:
        if len(text) > MAX_CHARS:
            raise ValueError(_("Search for at most %s characters.") % wording.number(MAX_CHARS))
        self._text = _POSITION.sub("", text).strip()
        terms: list[_Argument | _Text] = [
            (_Mention if mentions else _Argument)(term["name"], term["value"])
            if term["name"]
            else _Text(folded(term["phrase"] or term["word"]))
            for term in _TERM.finditer(self._text)
        ]
        self._terms = list(dict.fromkeys(terms))
        self.names_arguments = any(isinstance(term, _Argument) for term in terms)
        only_arguments = all(isinstance(term, _Argument) for term in terms)
        self._pasted = _Pasted(self._text, only_arguments=only_arguments)

    def narrowing(self, rows: QuerySet[Any]) -> Q:
        """True of every row that matches, and of some that don't."""
        return narrowing.of(self._text, rows.model)

    def ids(self, rows: QuerySet[Any]) -> Iterator[int]:
        """Of the jobs or results that match, newest first."""
        narrowed = rows.filter(self.narrowing(rows)).order_by().values_list("pk", flat=True)
        candidates = sorted(narrowed, reverse=True)
        stored = rows.model.objects.using(rows.db).order_by("-pk")
        for start in range(0, len(candidates), _ROWS_AT_ONCE):
            for row in shown.rows(stored.filter(id_in(candidates[start : start + _ROWS_AT_ONCE]))):
                if all(term.holds(row) for term in self._terms) or self._pasted.holds(row):
                    yield row.pk
