"""Where each job stands, and which jobs are stuck. The admin and the commands both ask here."""

import enum
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Literal, Self

from django.db.models import BigIntegerField, Case, Q, QuerySet, Value, When
from django.db.models.functions import Coalesce

from porch_django import conf
from porch_django.db import dialects
from porch_django.db.expressions import any_case
from porch_django.models import Heartbeat, Job, Pause, Resumption, State
from porch_django.support import clock, stand_in_beats


class Status(enum.StrEnum):
    """Every job has exactly one. The values appear in URLs and in `porch status --json`."""

    UNSERVED = "unserved"
    ABANDONED = "abandoned"
    INTERRUPTED = "interrupted"
    OVERRUN = "overrun"
    OVERDUE = "overdue"
    FAILED = "failed"

    RUNNING = "running"
    DUE = "due"
    SCHEDULED = "scheduled"
    HELD = "held"
    PAUSED = "paused"


STUCK = (
    Status.UNSERVED,
    Status.ABANDONED,
    Status.INTERRUPTED,
    Status.OVERRUN,
    Status.OVERDUE,
    Status.FAILED,
)

_STUCK_AFTER_INTERRUPTIONS = 3
_HANDED_BACK_MS = 2000  # A job that a stopping runner hands back is due again within this.


def all_jobs() -> QuerySet[Job]:
    return Job.objects.using(dialects.alias())


def in_queues(queues: Collection[str]) -> Q:
    """Whatever the case, as pauses and runners match them."""
    return any_case("queue", queues)


class Diagnosis:
    """The runners and pauses of one moment, and what they mean for any job."""

    def __init__(
        self,
        now: int,
        runners: Iterable[Heartbeat],
        paused: Iterable[str],
        resumed_at: Iterable[tuple[str, int]] = (),
    ) -> None:
        self.now = now
        self.runners = list(runners)
        self.paused = frozenset(paused)
        self.stuck_after_ms = clock.to_ms(conf.get().stuck_after)
        self.catching_up = {queue for queue, at in resumed_at if now - at <= self.stuck_after_ms}
        self.live = [runner for runner in self.runners if now - runner.beat_at <= runner.lease_ms]
        self.stalled = [runner for runner in self.live if runner.stall]
        # By queue, with None for every queue. A stopping runner keeps its claims and takes no more.
        self._served: dict[str | None, set[str]] = defaultdict(set)
        for runner in self.live:
            for queue in () if runner.stopping else runner.queues or [None]:
                self._served[queue].update(runner.kinds)

    @classmethod
    def take(cls) -> Self:
        db = dialects.current()
        now, runners = db.now(), list(Heartbeat.objects.using(db.alias).order_by("host", "pid"))
        for runner in runners if db.single_writer else ():
            age = stand_in_beats.age_ms(db.alias, runner.pk)
            if age is not None and now - runner.beat_at > runner.lease_ms >= age:
                runner.beat_at = now - age
        paused = Pause.objects.using(db.alias).values_list("queue", flat=True)
        resumed = Resumption.objects.using(db.alias).values_list("queue", "resumed_at")
        return cls(now, runners, paused, resumed)

    def health_of(self, runner: Heartbeat) -> Literal["live", "stopping", "stalled", "gone"]:
        if runner not in self.live:
            return "gone"
        if runner.stall:
            return "stalled"
        return "stopping" if runner.stopping else "live"

    def serves(self, queue: str, kind: str) -> bool:
        return any(kind in self._served.get(name, ()) for name in (None, queue.lower()))

    def _is_served(self) -> Q:
        """`serves`, for the database to decide."""
        served = Q(pk__in=[])
        for queue, kinds in self._served.items():
            served |= Q(kind__in=sorted(kinds)) & (in_queues([queue]) if queue else Q())
        return served

    def is_late(self) -> Q:
        """Of a due job: it has been due, and its queue running, for longer than STUCK_AFTER."""
        cutoff = self.now - self.stuck_after_ms
        return Q(not_before__lt=cutoff, due_at__lt=cutoff) & ~in_queues(self.catching_up)

    def timeout(self) -> Coalesce:
        """A running job's own timeout, or its handler's as its runner has it, or NULL for none."""
        runners_by_rule: dict[tuple[int, frozenset[str]], list[int]] = defaultdict(list)
        for runner in self.live:
            for ms in set(filter(None, runner.kinds.values())):
                kinds = frozenset(kind for kind, its in runner.kinds.items() if its == ms)
                runners_by_rule[ms, kinds].append(runner.pk)
        rules = (
            When(runner_id__in=runners, kind__in=sorted(kinds), then=Value(ms))
            for (ms, kinds), runners in runners_by_rule.items()
        )
        return Coalesce("timeout_ms", Case(*rules, output_field=BigIntegerField()))

    def stages(self) -> dict[str, Q]:
        """The states, and the three ways to wait, whatever runners and pauses there are."""
        waiting = Q(state=State.WAITING)
        return {
            **{state.value: Q(state=state) for state in State},
            "due": waiting & Q(limit_id=0, not_before__lte=self.now),
            "scheduled": waiting & Q(limit_id=0, not_before__gt=self.now),
            "held": waiting & Q(limit_id__gt=0),
        }

    def conditions(self) -> dict[Status, Q]:
        stage = self.stages()
        alive = Q(runner_id__in=[runner.pk for runner in self.live])
        allowed = Coalesce(self.timeout(), self.stuck_after_ms, output_field=BigIntegerField())
        too_long = Q(started_at__lt=Value(self.now, BigIntegerField()) - allowed)
        paused, served, late = in_queues(self.paused), self._is_served(), self.is_late()
        running, due, held = stage["running"], stage["due"] & ~paused, stage["held"] & ~paused
        # Only while it runs or is about to again. To find it among all due jobs, each of their
        # rows would have to be read.
        often_stopped = Q(interruptions__gte=_STUCK_AFTER_INTERRUPTIONS)
        handed_back = often_stopped & Q(not_before__lte=self.now + _HANDED_BACK_MS)
        scheduled = stage["scheduled"] & ~paused
        return {
            Status.FAILED: stage["failed"],
            Status.ABANDONED: running & ~alive,
            Status.INTERRUPTED: (running & alive & often_stopped) | (scheduled & handed_back),
            Status.OVERRUN: running & alive & ~often_stopped & too_long,
            Status.RUNNING: running & alive & ~often_stopped & ~too_long,
            Status.PAUSED: stage["waiting"] & paused,
            Status.HELD: held & served,
            Status.SCHEDULED: scheduled & ~handed_back,
            # A held job needs a runner too, to release it.
            Status.UNSERVED: (due | held) & ~served,
            Status.OVERDUE: due & served & late,
            Status.DUE: due & served & ~late,
        }

    def status(self) -> Case:
        """Each row's `Status`, as an annotation."""
        return Case(*(When(q, then=Value(status.value)) for status, q in self.conditions().items()))

    def is_stuck(self) -> Q:
        conditions = self.conditions()
        # Only these three need columns that the claim index lacks. Asked apart, they leave the
        # rest to be answered from the index alone.
        running = all_jobs().filter(conditions[Status.ABANDONED] | conditions[Status.OVERRUN])
        interrupted = all_jobs().filter(conditions[Status.INTERRUPTED])
        return (
            conditions[Status.FAILED]
            | conditions[Status.UNSERVED]
            | conditions[Status.OVERDUE]
            | Q(state=State.RUNNING, pk__in=running.values("pk"))
            | Q(pk__in=interrupted.values("pk"))
        )
