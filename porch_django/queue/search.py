"""Finding jobs by what a person types, or was asked about."""

import json
import re
import unicodedata
from dataclasses import fields
from typing import Any

from django.db.models import Count, F, Min, Q, QuerySet, TextField, Value
from django.db.models.functions import Lower, Replace
from django.db.models.lookups import Contains, IContains
from django.utils.translation import gettext as _

from porch_django.models import Job
from porch_django.queue import names, registry
from porch_django.queue.dialects.expressions import any_case
from porch_django.queue.failures import Failure

MAX_CHARS = 200
MAX_WORDS = 10
MAX_NAMED = 10_000

_ID = re.compile(r"#?([0-9]{1,19})")
_WORD = re.compile(r'(?<!\S)"([^"]+)"(?!\S)|(\S+)')


def job_id(text: str) -> int | None:
    match = _ID.fullmatch(text.strip())
    return int(match[1]) if match and int(match[1]) < 2**63 else None


def pin(jobs: QuerySet[Job]) -> tuple[int, str]:
    """How many jobs a question is about, and a note by which `pinned` holds the answer to them.

    While a person thinks, jobs are enqueued, and older ones fail and so come to match. A search
    of the newest rows also reaches further back as jobs leave.
    """
    ids = list(jobs.order_by("-pk").values_list("pk", flat=True)[: MAX_NAMED + 1])
    if len(ids) > MAX_NAMED:
        found = jobs.filter(pk__lte=ids[0]).aggregate(count=Count("*"), first=Min(F("pk") + 0))
        return found["count"], f"{found['first']}..{ids[0]}"
    return len(ids), ",".join(map(str, ids))


def pinned(note: str) -> Q:
    first, is_range, last = note.partition("..")
    if is_range:
        return Q(pk__range=(job_id(first) or 0, job_id(last) or 0))
    return Q(
        pk__in=[pk for word in note.split(",")[:MAX_NAMED] if (pk := job_id(word)) is not None]
    )


def of_kind(name: str, rows: QuerySet[Any]) -> Q:
    """A task goes by its own name too. Case is ignored only if no kind is spelled just so.

    To a runner "Mail" is not "mail", and discarding the one must spare the other.
    """
    spellings = [name.strip(), names.task_kind(name.strip())]
    exact = Q(kind__in=spellings)
    if any(map(registry.get, spellings)) or rows.filter(exact).exists():
        return exact
    return any_case("kind", spellings)


def containing(text: str) -> Q:
    """Rows with every word, or quoted phrase, in their kind, payload or errors."""
    words = [phrase or word for phrase, word in _WORD.findall(text)]
    if len(text) > MAX_CHARS or len(words) > MAX_WORDS:
        limits = {"words": MAX_WORDS, "chars": MAX_CHARS}
        raise ValueError(_("Search for at most %(words)d words and %(chars)d characters.") % limits)
    found = Q()
    for word in words:
        anywhere = Q(Contains(Lower("kind"), word.lower()))
        for spelling in _spellings(word):
            anywhere |= Q(payload__icontains=spelling) | _in_errors(spelling)
        # Lists show an argument as name=value.
        if (name := word.partition("=")[0]) != word and name.isidentifier():
            stored = json.dumps(word.partition("=")[2].rstrip(",").strip('"'))[1:-1]
            for colon in ('":', '": ', '":"', '": "'):
                anywhere |= Q(payload__icontains=f'"{name}{colon}{stored}')
        found &= anywhere
    return found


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
