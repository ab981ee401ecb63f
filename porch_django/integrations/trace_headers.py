"""Carrying a trace in a job's `meta`."""

import json
from collections.abc import Mapping
from typing import Any

from porch_django.queue.attempts import CurrentJob

# A request's sender chooses its baggage, which must not fill `meta` and so fail the enqueue.
_MOST_BYTES = 1024


def store(meta: dict[str, Any], tracer: str, headers: Mapping[str, str | None]) -> None:
    fit = {
        name: its for name, its in headers.items() if its and len(json.dumps(its)) <= _MOST_BYTES
    }
    if fit:
        meta.setdefault("trace", {})[tracer] = fit


def stored(job: CurrentJob, tracer: str) -> dict[str, str]:
    return dict(job.meta.get("trace", {}).get(tracer, {}))
