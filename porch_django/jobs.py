"""Durable jobs. See docs/jobs.md."""

from porch_django.queue.attempts import CurrentJob, GiveUp, Snooze, current
from porch_django.queue.codec.payloads import BadPayload
from porch_django.queue.definitions.handlers import Handler, job
from porch_django.queue.definitions.options import Concurrency, Rate
from porch_django.queue.failures import Cancelled, Crashed, Failure
from porch_django.queue.lifecycle.enqueue import JobRef, enqueue
from porch_django.queue.results import NotStored, Result, result

__all__ = [
    "BadPayload",
    "Cancelled",
    "Concurrency",
    "Crashed",
    "CurrentJob",
    "Failure",
    "GiveUp",
    "Handler",
    "JobRef",
    "NotStored",
    "Rate",
    "Result",
    "Snooze",
    "current",
    "enqueue",
    "job",
    "result",
]
