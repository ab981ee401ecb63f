"""From running to gone, waiting or failed. Every write here checks that the claim still holds."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from porch_django import clock, logs
from porch_django.models import Job, State
from porch_django.queue import failures, results
from porch_django.queue.claims import Claim, Ending, Outcome
from porch_django.queue.dialects.base import Dialect
from porch_django.queue.failures import Failure

logger = logs.Guarded(__name__)

UNCLAIMED = {
    "runner_id": None,
    "claim": None,
    "limit_id": 0,
    "alone": False,
    "cancelled": False,
    "progress_done": None,
    "progress_total": None,
}


def record(db: Dialect, outcomes: list[Outcome]) -> None:
    """Write outcomes down, emptying the list. After an error it holds those still to write."""
    batches: dict[tuple[int, Ending, float | None], list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        if outcome.ending not in (Ending.COMMITTED, Ending.LOST):
            batches[outcome.claim.token, outcome.ending, outcome.delay].append(outcome)
    try:
        for key, batch in list(batches.items()):
            ending = key[1]
            if ending is Ending.SUCCEEDED:
                accepted = succeed(db, batch)
            elif ending in (Ending.FAILED, Ending.IN_DOUBT):
                accepted = _fail(db, batch)
            else:
                accepted = _hand_back(db, batch)
            del batches[key]
            if accepted < len(batch) and ending not in (Ending.UNSTARTED, Ending.IN_DOUBT):
                log_refusal([outcome.claim for outcome in batch], len(batch) - accepted)
    finally:
        outcomes[:] = [outcome for batch in batches.values() for outcome in batch]


def log_refusal(claims: Sequence[Claim], count: int = 1) -> None:
    which = str(claims[0]) if len(claims) == 1 else f"{count} of the batch from {claims[0]}"
    logger.warning("Refused the late outcome of %s: this runner's claim no longer holds.", which)


def succeed(db: Dialect, batch: Sequence[Outcome]) -> int:
    """Delete jobs that were claimed together, and return how many of the claims still held."""
    ids, held = [outcome.claim.id for outcome in batch], f"claim = {batch[0].claim.token:d}"
    kept = [outcome for outcome in batch if outcome.value is not None or outcome.note]
    if not kept:
        return db.delete(ids, held)
    with db.writing():
        results.keep(
            db,
            [
                results.of(job, "succeeded", outcome.value, outcome.note)
                for outcome in kept
                if (job := lock(db, outcome.claim.id, outcome.claim.token))
            ],
        )
        return db.delete(ids, held)


def _fail(db: Dialect, batch: Sequence[Outcome]) -> int:
    accepted = 0
    with db.writing(impatient=True):
        for outcome in batch:
            claim = outcome.claim
            if outcome.failure and (job := lock(db, claim.id, claim.token)):
                fail(db, job, outcome.failure, outcome.delay, keep=claim.keeps_result)
                accepted += 1
    return accepted


def _hand_back(db: Dialect, batch: Sequence[Outcome]) -> int:
    ids, token = [outcome.claim.id for outcome in batch], batch[0].claim.token
    with db.writing(impatient=True):
        changes = waiting(db, batch[0].delay)
        accepted = db.update(ids, changes, f"claim = {token:d} AND NOT cancelled")
        for job_id in ids if accepted < len(ids) else ():
            if job := lock(db, job_id, token):
                fail_cancelled(db, job)
                accepted += 1
    return accepted


def lock(db: Dialect, job_id: int, token: int | None) -> Job | None:
    """The job's row, if it still carries this claim."""
    jobs = Job.objects.using(db.alias).select_for_update().defer("payload")
    return next(iter(jobs.filter(pk=job_id, claim=token)), None)


def waiting(db: Dialect, delay: float | None) -> dict[str, Any]:
    """The changes that end a claim and leave the job due, at once or after `delay`."""
    changes = {**UNCLAIMED, "state": State.WAITING.value}
    if delay is not None:
        changes["not_before"] = db.clock(clock.to_ms(delay))
    return changes


def fail(
    db: Dialect,
    job: Job,
    failure: Failure,
    delay: float | None,
    *,
    keep: bool = False,
    spend: bool = True,
) -> None:
    """Record a locked job's failure. It is retried after `delay`, unless that is None."""
    attempt = min(job.attempts + 1, 2**31 - 1)
    failure = replace(failure, attempt=attempt, at=db.now(), runner_id=job.runner_id)
    job.errors = failures.append(job.errors, failure)
    job.attempts = attempt if spend else job.attempts
    if delay is None or job.cancelled:
        changes = {**UNCLAIMED, "state": State.FAILED.value}
        if keep or job.result_id:
            results.keep(db, [kept := results.of(job, "failed")])
            changes["result_id"] = kept.result_id
    else:
        changes = waiting(db, delay)
    db.update([job.pk], {**changes, "attempts": job.attempts, "errors": job.errors})


def fail_cancelled(db: Dialect, job: Job) -> None:
    """End a locked job that was cancelled, where it would otherwise have run again."""
    fail(db, job, Failure.of(failures.Cancelled()), None, spend=False)
