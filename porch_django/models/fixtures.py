"""Loading a dump without harm to the rows that are there.

`loaddata` writes each row over the one that has its id, and ids mean nothing from one database to
the next. Here a row is known by what it holds. One that is stored stays as it is, since it may
have moved on since the dump. Any other is added, under a new id if need be.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any
from weakref import WeakKeyDictionary

from django.core.management.color import no_style
from django.db import connections, transaction
from django.db.models import Model, QuerySet
from django.db.models.signals import post_save, pre_save

from porch_django.models.batch import Batch, BatchCount
from porch_django.models.flag_change import FlagChange
from porch_django.models.job import Job
from porch_django.models.limit import Limit
from porch_django.models.pause import Pause, Resumption
from porch_django.models.result import KeptResult
from porch_django.models.rollup import Rollup, RunTotal
from porch_django.models.runner import Heartbeat
from porch_django.models.schedule import Schedule
from porch_django.models.step import Step
from porch_django.support import internals

Fields = tuple[str, ...]

_UNIQUE_KEYS: dict[type[Model], Fields] = {
    Batch: ("id",),
    Heartbeat: ("id",),
    KeptResult: ("result_id",),
    Limit: ("id",),
    Pause: ("queue",),
    Resumption: ("queue",),
    Rollup: ("minute", "kind"),
    RunTotal: ("kind",),
    Schedule: ("scope", "name"),
    Step: ("job_id", "digest"),
}
# These have no unique key. Two rows can be alike in all of this, and both count.
_CONTENTS: dict[type[Model], Fields] = {
    BatchCount: ("batch_id", "added", "discarded"),
    FlagChange: tuple(field.attname for field in FlagChange._meta.fields if not field.primary_key),
    Job: ("kind", "queue", "payload", "enqueued_at", "result_id"),
}


class _Table:
    """One table's part in one load."""

    def __init__(self, model: type[Model], alias: str) -> None:
        self._model, self._alias = model, alias
        self._rows: QuerySet[Any] = QuerySet(model, using=alias)
        self.ids: dict[int | None, int] = {}  # From the dump's id to the stored one.
        self.added: set[object] = set()  # The dump's ids of the rows that were not here.
        # By the dump's id of a row that is still to come: the batches and fields that name it.
        self.awaited: dict[int | None, list[tuple[str, str]]] = defaultdict(list)
        self._used: set[int] = set()  # Stored rows that stand for one of the dump's.
        self._by_digest: dict[Fields, dict[bytes, list[int]]] = {}
        self._renumbering = False

    def find(self, row: Model) -> Model | None:
        """The stored row that this one is a copy of, locked."""
        if key := _UNIQUE_KEYS.get(self._model):
            return self.find_any(**{name: getattr(row, name) for name in key})
        # A fixture that was written by hand may leave a time for the database to fill in.
        fields = tuple(
            name
            for name in _CONTENTS[self._model]
            if not hasattr(getattr(row, name), "resolve_expression")
        )
        digest = _digest(getattr(row, name) for name in fields)
        for pk in self._candidates(row, fields, digest):
            stored = self.find_any(pk=pk)
            if stored and _digest(getattr(stored, name) for name in fields) == digest:
                return stored
        return None

    def find_any(self, **values: object) -> Model | None:
        stored: Model | None = self._rows.select_for_update().filter(**values).first()
        return stored

    def _candidates(self, row: Model, fields: Fields, digest: bytes) -> Iterable[int]:
        if row.pk in self.ids:
            yield self.ids[row.pk]
        if row.pk is not None and row.pk not in self._used:
            yield row.pk
        if fields not in self._by_digest:
            # One pass for the whole load. No index serves these columns.
            self._by_digest[fields] = defaultdict(list)
            for pk, *values in self._rows.order_by("-pk").values_list("pk", *fields).iterator():
                self._by_digest[fields][_digest(values)].append(pk)
        alike = self._by_digest[fields].get(digest)
        while alike:
            if (pk := alike.pop()) not in self._used:
                yield pk

    def make_room(self, row: Model) -> None:
        """Once one id is taken all later rows get new ones, which keeps them in order."""
        if not self._renumbering and self._rows.filter(pk=row.pk).exists():
            self._renumbering = True
            if self._used:  # PostgreSQL's sequence doesn't know of the ids that were kept.
                connection = connections[self._alias]
                with connection.cursor() as cursor:
                    for sql in connection.ops.sequence_reset_sql(no_style(), [self._model]):
                        cursor.execute(sql)
        if self._renumbering:
            row.pk = None

    def record(self, dumped_id: int | None, stored_id: int) -> None:
        self._used.add(stored_id)
        if dumped_id is not None:
            self.ids[dumped_id] = stored_id


def _digest(values: Iterable[object]) -> bytes:
    return hashlib.sha256(json.dumps([*values], sort_keys=True, default=str).encode()).digest()


_loads: WeakKeyDictionary[object, dict[type[Model], _Table]] = WeakKeyDictionary()


def _table(model: type[Model], alias: str) -> _Table:
    # Django doesn't say when a load begins, but `loaddata` opens an `atomic()` block for each.
    connection = connections[alias]
    tables = _loads.setdefault(internals.innermost_atomic(connection) or connection, {})
    return tables.get(model) or tables.setdefault(model, _Table(model, alias))


def _before_save(sender: type[Model], instance: Model, raw: bool, using: str, **kw: object) -> None:
    if not raw:
        return
    if isinstance(instance, Schedule):
        instance.name = instance.name or instance.kind  # An earlier release's dump has no names.
    if isinstance(instance, Step):
        instance.job_id = _job_of(instance, using)
    table = _table(sender, using)
    vars(instance)["_dumped_id"] = instance.pk
    alike = {}
    if isinstance(instance, BatchCount) and _was_here(instance.batch_id, using):
        alike = {"batch_id": instance.batch_id}  # Any will do: they may have been folded since.
    with transaction.atomic(using, savepoint=False):
        stored = table.find_any(**alike) if alike else table.find(instance)
    if stored:
        _keep(stored, instance)
    else:
        table.added.add(instance.pk)
        table.make_room(instance)
        _mend_references(instance, using)


def _was_here(batch_id: str, alias: str) -> bool:
    """Whether the batch was stored before this load. If so, the dump adds nothing to it."""
    if batch_id in _table(Batch, alias).added:
        return False
    return Batch.objects.using(alias).filter(pk=batch_id).exists()


def _job_of(step: Step, alias: str) -> int:
    """The id that its job has here. Under the dump's id, another job might skip this step."""
    if (job_id := _table(Job, alias).ids.get(step.job_id)) is None:
        raise ValueError(
            f"The step {step.name!r} belongs to job {step.job_id}, which has not been loaded. "
            "Load porch.job and then porch.step, in one command."
        )
    return job_id


def _keep(stored: Model, row: Model) -> None:
    """A receiver can't call a save off, so make it write what is there already."""
    if isinstance(stored, Limit) and isinstance(row, Limit) and stored.review_at is None:
        stored.review_at = row.review_at  # The dump may bring jobs that this limit holds.
    for field in stored._meta.fields:
        setattr(row, field.attname, getattr(stored, field.attname))


def _mend_references(row: Model, alias: str) -> None:
    if isinstance(row, Schedule):
        row.last_job_id = _table(Job, alias).ids.get(row.last_job_id, row.last_job_id)
    runners = Heartbeat.objects.using(alias)
    if isinstance(row, Job) and row.runner_id and runners.filter(pk=row.runner_id).exists():
        row.runner_id = None  # That runner is done with it. A claim with no owner is freed.
    if isinstance(row, Job) and row.batch_id and _was_here(row.batch_id, alias):
        row.batch_id = None  # The batch has counted it as ended.
    if isinstance(row, Batch):
        jobs = _table(Job, alias)
        for field in Batch.JOB_FIELDS:
            if (job_id := getattr(row, field)) and job_id not in jobs.ids:
                jobs.awaited[job_id].append((row.pk, field))
            setattr(row, field, jobs.ids.get(job_id))


def _after_save(sender: type[Model], instance: Model, raw: bool, using: str, **kw: object) -> None:
    if raw:
        table, dumped_id = _table(sender, using), vars(instance).pop("_dumped_id")
        table.record(dumped_id, instance.pk)
        for batch_id, field in table.awaited.pop(dumped_id, ()):
            Batch.objects.using(using).filter(pk=batch_id).update(**{field: instance.pk})


def connect() -> None:
    for model in (*_UNIQUE_KEYS, *_CONTENTS):
        pre_save.connect(_before_save, sender=model)
        post_save.connect(_after_save, sender=model)
