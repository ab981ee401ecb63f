"""What a row's stored text must hold if its page shows some text.

Punctuation is stored in other ways than it is shown, but runs of letters and digits are not. A row
that shows the text must never be left out: a masked value that held the runs would bring it back,
and so give itself away.
"""

import json
import re
import unicodedata
from dataclasses import fields
from typing import Any

from django.db.models import Exists, F, Model, OuterRef, Q, TextField, Value
from django.db.models.functions import Replace

from porch_django.db.expressions import has_text
from porch_django.models import Job, Step
from porch_django.queue.definitions import names
from porch_django.queue.failures import Failure

_ACCENT = "[\u0300-\u036f]"
_ASCII_RUN = re.compile(rf"[A-Za-z0-9_]+(?!{_ACCENT})")
_OTHER_RUN = re.compile(rf"(?:[A-Za-z](?={_ACCENT})|[^\x00-\x7f\s…])+")
_ASCII_RUNS, _OTHER_RUNS = 4, 2  # Each costs a pass over every row that has got that far.
_ENDING = 4


def of(text: str, model: type[Model]) -> Q:
    found = Q()
    for run in _most_telling(_ASCII_RUN.findall(text), _ASCII_RUNS):
        # A timedelta is shown as "2 days, 3:00:00", and stored as "P2DT03H00M00S".
        in_timedelta = run.isdecimal() or run in "days"
        found &= _anywhere(model, [run, *['"timedelta"'] * in_timedelta])
    for run in _most_telling(_OTHER_RUN.findall(text), _OTHER_RUNS):
        in_task_name = names.task_kind(run).removeprefix(names.TASK_PREFIX)
        found &= _anywhere(model, _spellings(run)) | Q(has_text("kind", in_task_name))
    return found


def _most_telling(runs: list[str], count: int) -> list[str]:
    """Ids and the like first, and then the longest."""
    distinct = dict.fromkeys(run.lower() if run.isascii() else run for run in runs)
    return sorted(distinct, key=lambda run: -len(run) * (1 + 3 * run[-1].isdecimal()))[:count]


def _spellings(run: str) -> list[str]:
    """porch stores JSON escapes, whose case no database can fold. Plain SQL may store the text."""
    if run.isalpha():  # A word's ending is all in one case, even where the word is not.
        run = run[-_ENDING:]
    cases = {run, run.lower(), run.upper(), run.title()}
    forms = {unicodedata.normalize(form, case) for case in cases for form in ("NFC", "NFD")} | {run}
    return sorted(forms | {json.dumps(form)[1:-1] for form in forms})


def _anywhere(model: type[Model], spellings: list[str]) -> Q:
    columns = ["kind", "queue", "payload", "meta", *([] if model is Job else ["value", "note"])]
    found, in_step = Q(), Q()
    for spelling in spellings:
        for column in (*columns, _errors_without_keys(spelling)):
            found |= Q(has_text(column, spelling))
        in_step |= Q(has_text("name", spelling)) | Q(has_text("value", spelling))
    if model is Job:
        found |= Q(Exists(Step.objects.filter(in_step, job_id=OuterRef("pk"))), has_steps=True)
    return found


def _errors_without_keys(word: str) -> Any:
    """Or a word such as "message" would be in every row that has an error."""
    errors: Any = F("errors")
    for key in (field.name for field in fields(Failure) if word in field.name):
        errors = Replace(errors, Value(f'"{key}":'), output_field=TextField())
    return errors
