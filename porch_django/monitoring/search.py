"""Finding jobs by what a person types.

The database narrows the rows down by their stored text. Each of those is then judged here by what
a page may show of it, so that no search tells anything about a masked value.
"""

import json
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

from django.db.models import F, Q, QuerySet, TextField, Value
from django.db.models.functions import Lower, Replace
from django.db.models.lookups import Contains, IContains
from django.utils.translation import gettext as _

from porch_django.db.expressions import Undecoded, any_case, id_in
from porch_django.monitoring import wording
from porch_django.queue import masking
from porch_django.queue.definitions import names, registry
from porch_django.queue.failures import Failure
from porch_django.queue.masking import Masked

MAX_CHARS = 200
MAX_WORDS = 10
_ROWS_AT_ONCE = 200

_ID = re.compile(r"#?([0-9]{1,19})")
_TERM = re.compile(
    r"""(?<!\S)(?: (?P<name>[^\W\d]\w*) (?:=|\s+=\s*) (?P<value>"(?:[^"\\]|\\.)*"|\S*?) ,?
    | "(?P<phrase>[^"]+)" | (?P<word>\S+) )(?!\S)""",
    re.VERBOSE,
)
_STORED_AS_SHOWN = re.compile(r"[A-Za-z0-9_-]+")


def job_id(text: str) -> int | None:
    match = _ID.fullmatch(text.strip())
    return int(match[1]) if match and int(match[1]) < 2**63 else None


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
    """`name=value`: the job has that argument, with just that value. Text needs no quotes."""

    name: str
    value: str

    def narrowing(self) -> Q:
        found = Q(payload__contains=json.dumps(self.name)) | Q(payload__contains=f'"{self.name}"')
        if _STORED_AS_SHOWN.fullmatch(bare := self.value.strip('"')):
            found &= Q(payload__contains=bare)
        return found

    def holds(self, kind: str, job: Masked, errors: str | None) -> bool:
        for name, its in job.arguments:
            if name == self.name and masking.MASK not in masking.leaves(its):
                spellings = [wording.value(its), *([its] if isinstance(its, str) else [])]
                return _composed(self.value) in map(_composed, spellings)
        return False


@dataclass(frozen=True, slots=True)
class _Text:
    """A word or phrase, in any case, in the job's kind, arguments or errors."""

    text: str

    def narrowing(self) -> Q:
        found = Q(Contains(Lower("kind"), self.text.lower()))
        for spelling in _spellings(self.text):
            found |= Q(payload__icontains=spelling) | _in_errors(spelling)
        return found

    def holds(self, kind: str, job: Masked, errors: str | None) -> bool:
        # Beside a secret, nothing may match here that the database would not: the secret's own
        # text would then decide. So the stars never match, nor the punctuation between values.
        wanted = _composed(self.text).lower()
        parts = (part for text in _texts(kind, job) for part in text.split(masking.STARS))
        if any(wanted in part.lower() for part in parts):
            return True
        either = f"{re.escape(wanted)}|{re.escape(self.text.lower())}"
        pattern = rf"(?<![0-9]){wanted}(?![0-9])" if wanted.isdecimal() else either
        return any(
            re.search(pattern, part.lower())
            for failure in job.failures(errors)
            for text in (failure.error, failure.message, failure.traceback)
            for part in text.split(masking.STARS)
        )


def _texts(kind: str, job: Masked) -> Iterator[str]:
    yield kind
    yield (job.unreadable or "").removesuffix(f" {masking.STARS}")
    for name, its in job.arguments:
        if not job.hides_anything:
            yield _composed(wording.value(its))
        for leaf in masking.leaves([name, its] if isinstance(name, str) else its):
            if isinstance(leaf, str):
                yield leaf
            elif _STORED_AS_SHOWN.fullmatch((shown := wording.value(leaf)).replace(".", "")):
                yield shown


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


class Search:
    """Every term must hold. Too long a text is a ValueError, with a message for the person."""

    def __init__(self, text: str) -> None:
        self._terms = [
            _Argument(term["name"], term["value"])
            if term["name"]
            else _Text(term["phrase"] or term["word"])
            for term in _TERM.finditer(text[:MAX_CHARS])
        ]
        if len(text) > MAX_CHARS or len(self._terms) > MAX_WORDS:
            message = _("Search for at most %(words)d words and %(chars)d characters.")
            raise ValueError(message % {"words": MAX_WORDS, "chars": MAX_CHARS})

    def narrowing(self) -> Q:
        """True of every row that matches, and of some that don't."""
        return Q(*(term.narrowing() for term in self._terms))

    def ids(self, rows: QuerySet[Any]) -> Iterator[int]:
        """Of the jobs or results that match, newest first."""
        narrowed = rows.filter(self.narrowing()).order_by().values_list("pk", flat=True)
        candidates = sorted(narrowed, reverse=True)
        stored = rows.model.objects.using(rows.db).order_by("-pk")
        for start in range(0, len(candidates), _ROWS_AT_ONCE):
            some = stored.filter(id_in(candidates[start : start + _ROWS_AT_ONCE]))
            for pk, kind, payload, errors in some.values_list(
                "pk", "kind", Undecoded("payload"), "errors"
            ):
                job = Masked(kind, payload)
                if all(term.holds(kind, job, errors) for term in self._terms):
                    yield pk


def _in_errors(word: str) -> Q:
    """The stored JSON also has keys, times and runners' ids, which a person never sees."""
    if word.isascii() and word.isdecimal():
        return Q(errors__contains=word) & Q(errors__regex=f"[^0-9]{word}[^0-9]")
    shown: Any = F("errors")
    for key in (field.name for field in fields(Failure) if word.lower() in field.name):
        shown = Replace(shown, Value(f'"{key}":'), output_field=TextField())
    return Q(IContains(shown, word))


def _spellings(word: str) -> list[str]:
    """porch stores JSON escapes, whose case no database can fold. Plain SQL may store the text."""
    cases = {word}
    if not word.isascii():
        word = unicodedata.normalize("NFC", word)
        cases |= {word, word.lower(), word.upper(), word.title()}
    return sorted(cases | {json.dumps(case)[1:-1].lower() for case in cases if _escapes(case)})


def _escapes(text: str) -> bool:
    return json.dumps(text)[1:-1] != text
