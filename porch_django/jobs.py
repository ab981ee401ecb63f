"""Durable jobs. See docs/reference/jobs.md."""

from porch_django.queue.attempts import CurrentJob, GiveUp, RetryAfter, Snooze, current
from porch_django.queue.batches.handle import Batch
from porch_django.queue.batches.status import BatchStatus
from porch_django.queue.codec.payloads import BadPayload
from porch_django.queue.definitions.handlers import Handler, job
from porch_django.queue.definitions.options import Concurrency, Rate
from porch_django.queue.failures import Cancelled, Crashed, Failure
from porch_django.queue.lifecycle.enqueue import JobRef, PreparedJob, enqueue
from porch_django.queue.lifecycle.one_job import adiscard, aretry, discard, result, retry
from porch_django.queue.result_state import NotStored, Result
from porch_django.queue.steps.errors import BatchFailed

__all__ = [
    "BadPayload",
    "Batch",
    "BatchFailed",
    "BatchStatus",
    "Cancelled",
    "Concurrency",
    "Crashed",
    "CurrentJob",
    "Failure",
    "GiveUp",
    "Handler",
    "JobRef",
    "NotStored",
    "PreparedJob",
    "Rate",
    "Result",
    "RetryAfter",
    "Snooze",
    "adiscard",
    "aretry",
    "current",
    "discard",
    "enqueue",
    "job",
    "result",
    "retry",
]
