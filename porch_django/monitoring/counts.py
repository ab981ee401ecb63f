"""Counts of the whole table, by queue and by cause, in a fixed number of queries.

Each query reads its own range of the claim index, so together they read the index once.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from django.db.models import Count, Min, Q, QuerySet
from django.db.models.functions import Greatest

from porch_django.db import dialects
from porch_django.models import Job, KeptResult, State
from porch_django.monitoring.diagnosis import STUCK, Diagnosis, Status, all_jobs
from porch_django.queue.definitions import registry

# Three ranges of the claim index. Nearly every due or failed job is in the first, which is already
# in order of queue and kind. One query for all three would have to sort.
_READY = Q(limit_id=0, not_before=0)
_TIMED = Q(limit_id=0, not_before__gt=0)
_LIMITED = Q(limit_id__gt=0)

_SAMPLED_RESULTS = 500
MANY_SCHEDULED = 50_000

STAGES = ("due", "scheduled", "held", "running", "failed")


@dataclass(slots=True)
class QueueCounts:
    name: str
    paused: bool
    jobs: Counter[str] = field(default_factory=Counter)  # In each of `STAGES`.
    longest_wait_ms: int | None = None  # Of a job that is due or held.

    def note_wait(self, ms: int) -> None:
        self.longest_wait_ms = max(self.longest_wait_ms or 0, ms)


@dataclass(slots=True)
class Overview:
    diagnosis: Diagnosis
    # For each cause, the jobs of each queue and kind.
    stuck: dict[Status, Counter[tuple[str, str]]] = field(default_factory=dict)
    # For each runner's id, its jobs of each kind.
    claims: dict[int, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    scheduled_counted: bool = True
    _queues: dict[str, QueueCounts] = field(default_factory=dict)

    @property
    def queues(self) -> list[QueueCounts]:
        return [self._queues[name] for name in sorted(self._queues)]

    @property
    def stuck_count(self) -> int:
        return sum(lanes.total() for lanes in self.stuck.values())

    def queue(self, name: str) -> QueueCounts:
        name = name.lower()
        return self._queues.setdefault(name, QueueCounts(name, name in self.diagnosis.paused))


def known_queues() -> set[str]:
    """Queues in use, even if empty. A task's queue is known only from its results."""
    results = KeptResult.objects.using(dialects.alias()).order_by("-pk")
    declared = (definition.options.queue for definition in registry.known().values())
    recent = results.values_list("queue", flat=True)[:_SAMPLED_RESULTS]
    return {name.lower() for name in (*declared, *recent)}


def take(*, quick: bool = False) -> Overview:
    """`quick` leaves scheduled jobs out if there are many. They are never stuck.

    With them, MariaDB takes up to 1.1 s to count a million jobs.
    """
    diagnosis = Diagnosis.take()
    found = Overview(diagnosis, {cause: Counter() for cause in STUCK})
    served = (name for runner in diagnosis.live for name in runner.queues or ["default"])
    for name in {*diagnosis.paused, *served, *known_queues()}:
        found.queue(name)
    for count in (_count_due, _count_held, _count_running, _count_interrupted, _count_failed):
        count(found)
    scheduled = all_jobs().filter(diagnosis.stages()["scheduled"])
    if quick and scheduled[MANY_SCHEDULED:].exists():
        found.scheduled_counted = False
    else:
        for name, jobs in _grouped(scheduled, "queue"):
            found.queue(name).jobs["scheduled"] += jobs
    # A counter's unary plus drops its zeros.
    found.stuck = {cause: +lanes for cause, lanes in found.stuck.items() if lanes.total()}
    return found


def _grouped(jobs: QuerySet[Job], *by: str, **more: Any) -> Iterator[tuple[Any, ...]]:
    return iter(jobs.values_list(*by).annotate(count=Count("*"), **more))


def _count_due(found: Overview) -> None:
    diagnosis = found.diagnosis
    late = Count("pk", filter=diagnosis.is_late())
    for due, since in (
        (_READY, Min("due_at")),
        (_TIMED & Q(not_before__lte=diagnosis.now), Min(Greatest("due_at", "not_before"))),
    ):
        jobs = all_jobs().filter(due, state=State.WAITING)
        for name, kind, count, first, overdue in _grouped(
            jobs, "queue", "kind", first=since, late=late
        ):
            queue = found.queue(name)
            queue.jobs["due"] += count
            queue.note_wait(diagnosis.now - first)
            if queue.paused:
                continue
            if diagnosis.serves(name, kind):
                found.stuck[Status.OVERDUE][queue.name, kind] += overdue
            else:
                found.stuck[Status.UNSERVED][queue.name, kind] += count


def _count_held(found: Overview) -> None:
    jobs = all_jobs().filter(found.diagnosis.stages()["held"])
    since = Min(Greatest("due_at", "not_before"))
    for name, kind, count, first in _grouped(jobs, "queue", "kind", first=since):
        queue = found.queue(name)
        queue.jobs["held"] += count
        queue.note_wait(found.diagnosis.now - first)
        if not (queue.paused or found.diagnosis.serves(name, kind)):
            found.stuck[Status.UNSERVED][queue.name, kind] += count


def _count_running(found: Overview) -> None:
    conditions = found.diagnosis.conditions()
    causes = (Status.ABANDONED, Status.OVERRUN)
    for name, kind, runner_id, count, *stuck in _grouped(
        all_jobs().filter(state=State.RUNNING),
        *("queue", "kind", "runner_id"),
        **{cause.value: Count("pk", filter=conditions[cause]) for cause in causes},
    ):
        queue = found.queue(name)
        queue.jobs["running"] += count
        found.claims[runner_id][kind] += count
        for cause, number in zip(causes, stuck, strict=True):
            found.stuck[cause][queue.name, kind] += number


def _count_interrupted(found: Overview) -> None:
    jobs = all_jobs().filter(found.diagnosis.conditions()[Status.INTERRUPTED])
    for name, kind, count in _grouped(jobs, "queue", "kind"):
        found.stuck[Status.INTERRUPTED][found.queue(name).name, kind] += count


def _count_failed(found: Overview) -> None:
    for part in (_READY, _TIMED, _LIMITED):
        jobs = all_jobs().filter(part, state=State.FAILED)
        for name, kind, count in _grouped(jobs, "queue", "kind"):
            queue = found.queue(name)
            queue.jobs["failed"] += count
            found.stuck[Status.FAILED][queue.name, kind] += count
