"""Which schedules are stuck: those that can't tick, and those that no live runner knows."""

from dataclasses import dataclass

from django.db.models import Exists, Q
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from porch_django.db import dialects
from porch_django.models import Schedule
from porch_django.monitoring.diagnosis import Diagnosis
from porch_django.queue.schedules import rows
from porch_django.queue.schedules.declarations import declared

_MISSED_AFTER_MS = 60_000
_FIRST_POLL_MS = 10_000  # A runner stores its schedules just after its first heartbeat.
_NAMED = 10


def is_unknown(diagnosis: Diagnosis) -> Q:
    """A runner that has the handler may still lack the declaration. It then misses the tick."""
    overdue = Q(next_at__lt=diagnosis.now - _MISSED_AFTER_MS)
    # Any runner takes the ticks of those set at run time. If one is overdue, runners are behind.
    backlog = Schedule.objects.filter(rows.UNPAUSED, overdue, rows.SET_AT_RUN_TIME)
    missed = Q(overdue, ~Exists(backlog), payload=None)
    return rows.UNPAUSED & Q(fault=None) & (missed | ~Q(kind__in=sorted(_kinds(diagnosis))))


def is_unknown_unstored(diagnosis: Diagnosis, kind: str) -> bool:
    """Of a declared schedule with no row, which any runner that knew it would have written."""
    return not any(
        kind in runner.kinds and diagnosis.now - runner.started_at < _FIRST_POLL_MS
        for runner in diagnosis.live
    )


def _kinds(diagnosis: Diagnosis) -> set[str]:
    return {kind for runner in diagnosis.live for kind in runner.kinds}


@dataclass(frozen=True, slots=True)
class StuckSchedules:
    faults: dict[str, str]  # The first few, by name.
    unknown: list[str]  # The first few.
    unknown_count: int

    @classmethod
    def take(cls, diagnosis: Diagnosis) -> "StuckSchedules":
        schedules, in_code = rows.current(dialects.current()).order_by("name"), declared()
        faulty = schedules.filter(rows.UNPAUSED).exclude(fault=None)
        faults = {name: str(why) for name, why in faulty.values_list("name", "fault")[:_NAMED]}
        stored = set(schedules.filter(scope="", name__in=in_code).values_list("name", flat=True))
        unstored = [
            name
            for name in sorted(in_code.keys() - stored)
            if is_unknown_unstored(diagnosis, in_code[name].find_kind())
        ]
        unknown = schedules.filter(is_unknown(diagnosis)).values_list("name", flat=True)
        return cls(faults, [*unstored, *unknown[:_NAMED]][:_NAMED], len(unstored) + unknown.count())

    def __bool__(self) -> bool:
        return bool(self.faults or self.unknown)

    @property
    def headline(self) -> str:
        text = ngettext(
            "No live runner knows the schedule %(names)s.",
            "No live runner knows %(count)s schedules: %(names)s.",
            self.unknown_count,
        )
        names = ", ".join(self.unknown)
        if more := self.unknown_count - len(self.unknown):
            names = _("%(names)s and %(more)s more") % {"names": names, "more": f"{more:,}"}
        return text % {"count": f"{self.unknown_count:,}", "names": names}

    @property
    def advice(self) -> str:
        return _(
            "Start a runner with this code. If one is running, it doesn't import the handler or "
            "the schedule: move that to an app's jobs.py, or list its module in PORCH['IMPORTS']."
        )

    def lines(self) -> list[str]:
        """For a terminal."""
        lines = [f"The schedule of {name} can't tick: {why}" for name, why in self.faults.items()]
        return [*lines, f"{self.headline} {self.advice}"] if self.unknown else lines
