"""The numbers that a metrics system polls for, each by the values of its labels."""

import threading
from collections import Counter
from time import monotonic

from porch_django.db import dialects
from porch_django.models import RunTotal
from porch_django.monitoring import counts
from porch_django.monitoring.diagnosis import STUCK, Diagnosis
from porch_django.queue.definitions import registry

Samples = dict[str, dict[tuple[str, ...], float]]

_RUNNER_STATES = ("live", "stopping", "stalled", "gone")
_SLOW_SECONDS = 0.2
_REUSE_SECONDS = 60


class _JobCounts:
    """Counting reads an index entry for each job, so a slow count serves the next polls too."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._samples: Samples = {}
        self._expires = 0.0

    def read(self) -> Samples:
        with self._lock:
            if (began := monotonic()) >= self._expires:
                self._samples = _count_jobs()
                if (ended := monotonic()) - began > _SLOW_SECONDS:
                    self._expires = ended + _REUSE_SECONDS
            return self._samples


_job_counts = _JobCounts()


def read() -> Samples:
    """Zeros are included, since an alert can't fire on a series that is missing."""
    # Totals are always fresh, or they would seem to fall between two processes' answers.
    return {**_job_counts.read(), **_count_runners(), **_totals()}


def _count_jobs() -> Samples:
    found = counts.take()
    return {
        "jobs": {
            (queue.name, stage): queue.jobs[stage]
            for queue in found.queues
            for stage in counts.STAGES
        },
        "stuck_jobs": {(cause.value,): sum(found.stuck.get(cause, {}).values()) for cause in STUCK},
        "longest_wait_seconds": {
            (queue.name,): (queue.longest_wait_ms or 0) / 1000 for queue in found.queues
        },
    }


def _count_runners() -> Samples:
    diagnosis = Diagnosis.take()
    runners = Counter[str](map(diagnosis.health_of, diagnosis.runners))
    return {"runners": {(state,): runners[state] for state in _RUNNER_STATES}}


def _totals() -> Samples:
    totals = {kind: RunTotal(kind=kind) for kind in registry.known()}
    totals |= {total.kind: total for total in RunTotal.objects.using(dialects.alias())}
    return {
        "runs": {
            (kind, outcome): getattr(total, outcome)
            for kind, total in totals.items()
            for outcome in ("succeeded", "failed")
        },
        "run_seconds": {(kind,): total.total_seconds for kind, total in totals.items()},
    }
