"""Telling a mistyped queue name from that of a queue that is new."""

import difflib
from collections.abc import Iterable

from porch_django.monitoring import counts
from porch_django.monitoring.diagnosis import Diagnosis, all_jobs, in_queues


def unknown(queues: Iterable[str]) -> dict[str, str | None]:
    """Those that nothing uses, each with the known queue that it nearly spells, if any."""
    diagnosis = Diagnosis.take()
    served = (name for runner in diagnosis.live for name in runner.queues or ())
    known = {"default", *counts.known_queues(), *diagnosis.paused, *served}
    strangers = [
        name
        for name in queues
        if name not in known and not all_jobs().filter(in_queues([name])).exists()
    ]
    if strangers:  # Only then, since this reads every job.
        known.update(map(str.lower, all_jobs().values_list("queue", flat=True).distinct()))
    return {
        name: next(iter(difflib.get_close_matches(name, known, n=1, cutoff=0.75)), None)
        for name in strangers
    }
