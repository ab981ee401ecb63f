"""Carrying a trace in a job's `meta`."""

import json
from collections.abc import Mapping
from typing import Any

# A request's sender chooses its baggage, which must not fill `meta` and so fail the enqueue.
_MOST_BYTES = 1024


def store(meta: dict[str, Any], tracer: str, headers: Mapping[str, str | None]) -> None:
    fit = {
        name: its for name, its in headers.items() if its and len(json.dumps(its)) <= _MOST_BYTES
    }
    if fit:
        meta.setdefault("trace", {})[tracer] = fit


def stored(meta: Mapping[str, Any], tracer: str) -> dict[str, str]:
    return dict(meta.get("trace", {}).get(tracer, {}))
