"""The schedules of every tenant, as a person searches them."""

from contextlib import suppress
from typing import Any

from django.db.models import BooleanField, ExpressionWrapper, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Left, Lower
from django.db.models.lookups import Contains

from porch_django.db import dialects
from porch_django.models import Job, Schedule, State
from porch_django.monitoring import previews, wording
from porch_django.monitoring.diagnosis import Diagnosis
from porch_django.monitoring.schedules import is_unknown, is_unknown_unstored
from porch_django.queue import middleware
from porch_django.queue.codec import payloads
from porch_django.queue.schedules import rows
from porch_django.queue.schedules.declarations import declared

FILTERS = ("troubled", "paused")


def stored(diagnosis: Diagnosis, search: str, show: str) -> QuerySet[Any]:
    """Each has its `payload_head`, `unknown`, and its last job's `state` and `attempts`."""
    db, last_job = dialects.current(), Job.objects.filter(pk=OuterRef("last_job_id"))
    schedules = rows.current(db) if show else rows.stored(db)
    if search:
        # Not `icontains`, which on MySQL follows these columns' case-sensitive collation.
        named = Q(Contains(Lower("name"), search.lower())) | Contains(Lower("kind"), search.lower())
        schedules = schedules.filter(named | Q(scope=rows.key_of_scope(search)))
    found = schedules.defer("payload").annotate(
        payload_head=Left("payload", previews.HEAD_CHARS),
        state=Subquery(last_job.values("state")),
        attempts=Subquery(last_job.values("attempts")),
        unknown=ExpressionWrapper(is_unknown(diagnosis), BooleanField()),
    )
    troubled = Q(state=State.FAILED) | is_unknown(diagnosis) | (rows.UNPAUSED & ~Q(fault=None))
    chosen = {"troubled": troubled, "paused": Q(paused=True)}.get(show, Q())
    return found.filter(chosen).order_by("scope", "name")


def unstored(diagnosis: Diagnosis, search: str, show: str) -> list[Schedule]:
    """Those that are declared in code, and that no runner has stored yet."""
    if show == "paused":
        return []
    in_code = declared()
    named = rows.stored(dialects.current()).filter(scope="", name__in=in_code)
    names = in_code.keys() - set(named.values_list("name", flat=True))
    return [
        one
        for one in (rows.unstored(name, in_code[name]) for name in sorted(names))
        if search.lower() in f"{one.name}\0{one.kind}".lower()
        and (not show or is_unknown_unstored(diagnosis, one.kind))
    ]


def tenant(meta: str | None) -> str:
    with suppress(payloads.BadPayload):
        return wording.shortened(middleware.scope_of(meta), 100)
    return ""


def label(scope: str, name: str) -> str:
    """Its name, and its tenant if it has one."""
    metas = rows.stored(dialects.current()).filter(scope=scope, name=name).values_list("meta")
    return next((f"{name} ({its})" for (meta,) in metas if (its := tenant(meta))), name)
