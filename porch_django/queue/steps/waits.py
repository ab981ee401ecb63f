"""Steps that wait, and hold no thread while they do."""

from collections.abc import Iterable
from dataclasses import asdict

from porch_django import conf
from porch_django.db import dialects
from porch_django.models.step import StepType
from porch_django.queue.batches import counts, members
from porch_django.queue.batches.status import BatchStatus
from porch_django.queue.codec import payloads
from porch_django.queue.lifecycle.enqueue import PreparedJob
from porch_django.queue.steps import calls
from porch_django.queue.steps import journal as journals
from porch_django.queue.steps.errors import BatchFailed
from porch_django.queue.steps.journal import Journal
from porch_django.support import clock
from porch_django.support.clock import Duration


def sleep(name: str, duration: Duration) -> None:
    seconds, journal = clock.seconds_left(duration, "A sleep's duration"), _journal("sleep")
    if (entry := journal.reach(name, StepType.SLEEP)).done:
        return
    now = dialects.current().now()
    until = entry.decoded() or now + clock.to_ms(seconds)
    over = until <= now or conf.get().eager
    if over or entry.value is None:
        journal.store(entry, f"{until:d}", done=over)
    if not over:
        journal.suspend((until - now) / 1000)


def batch(name: str, jobs: Iterable[PreparedJob]) -> BatchStatus:
    journal = _journal("batch")
    if (entry := journal.reach(name, StepType.BATCH)).done:
        return BatchStatus(**entry.decoded()["status"])
    if entry.value is None:
        claim = journal.attempt.claim
        with calls.transaction_of(journal, entry):
            created = members.create(f"{claim}: {name}"[-255:], jobs, waiter_id=claim.id)
            journal.store(entry, payloads.encode({"batch": created}), done=False)
    batch_id = entry.decoded()["batch"]
    status = counts.statuses(dialects.current(), [batch_id]).get(batch_id)
    if status and status.state == "running":
        journal.suspend(clock.LONGEST, batch_id)
    if not status or status.state != "succeeded":
        raise BatchFailed(name, batch_id, status)
    journal.store(entry, payloads.encode({"batch": batch_id, "status": asdict(status)}), done=True)
    return status


def _journal(step: str) -> Journal:
    if journal := journals.current():
        return journal
    raise RuntimeError(
        f"steps.{step}() works only inside a running job. In a test, enqueue the job and call "
        "drain()."
    )
