"""The end of a claim, and the only way out of `wf_jobs`.

Every job that succeeds, fails for good, is merged or is discarded passes through here. A write on
behalf of a claim checks the claim's token, so a runner that has lost a job can't end it.

An outcome is written as the job's thread decided and announced it. If a Cancel came too late for
that decision, the job goes back to waiting still cancelled, and its next claim fails it unrun.
A running job that someone has discarded never waits again: it is deleted as its claim ends.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from django.db import DatabaseError

from porch_django.db.base import Dialect, chunked, listed
from porch_django.db.database import Sql
from porch_django.models import Job, State
from porch_django.queue import failures, limits, results
from porch_django.queue.batches import settling
from porch_django.queue.claims import Claim, Ending, Outcome, Standing
from porch_django.queue.failures import Failure
from porch_django.queue.lifecycle import aftermath
from porch_django.support import clock, logs

logger = logs.SafeLogger(__name__)

EXPIRED = "It expired before it started."
_UNCLAIMED = {"runner_id": None, "claim": None, "limit_id": 0, "alone": False}


def record(db: Dialect, outcomes: list[Outcome]) -> None:
    """Write outcomes down, emptying the list. After an error it holds those still to write."""
    slots = {outcome.claim.limit_id for outcome in outcomes} - {0}
    # A frozen runner may have a limit locked. The limit's routine review makes up for these two.
    with suppress(DatabaseError):
        limits.give_back(db, [outcome.reservation for outcome in outcomes if outcome.reservation])
    batch_ids = {batch_id for outcome in outcomes if (batch_id := outcome.claim.batch_id)}
    _write_in_groups(db, outcomes)
    if batch_ids:
        settling.after_commit(db, batch_ids)
    with suppress(DatabaseError):
        limits.slots_freed(db, slots)


def _write_in_groups(db: Dialect, outcomes: list[Outcome]) -> None:
    groups: dict[tuple[int, Ending, float | None, str | None], list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        if outcome.ending in _WRITERS:
            token = outcome.claim.token
            groups[token, outcome.ending, outcome.delay, outcome.awaited_batch].append(outcome)
    try:
        for key, group in list(groups.items()):
            ending = key[1]
            refused = len(group) - _WRITERS[ending](db, group)
            del groups[key]
            if refused and ending not in (Ending.UNSTARTED, Ending.IN_DOUBT):
                log_refusal([outcome.claim for outcome in group], refused)
    finally:
        outcomes[:] = [outcome for group in groups.values() for outcome in group]


def log_refusal(claims: Sequence[Claim], count: int = 1) -> None:
    which = str(claims[0]) if len(claims) == 1 else f"{count} of the group from {claims[0]}"
    logger.warning("Refused the late outcome of %s: this runner's claim no longer holds.", which)


# The writers. Each takes outcomes that share a token, and returns how many claims still held.


def succeed(db: Dialect, group: Sequence[Outcome], *, impatient: bool = False) -> int:
    ids, held = [outcome.claim.id for outcome in group], f"claim = {group[0].claim.token:d}"
    kept = [outcome for outcome in group if outcome.value is not None or outcome.note]
    stepped = [o.claim.id for o in group if o.has_steps or o.claim.has_steps]
    if not (kept or stepped):
        return db.delete(ids, f"{held} AND {db.impatiently}" if impatient else held)
    with db.writing(impatient=impatient):
        if kept:
            results.keep_successes(db, kept)
        count = db.delete(ids, held)
        aftermath.delete_steps(db, stepped)
        return count


def _fail_attempts(db: Dialect, group: Sequence[Outcome]) -> int:
    accepted = 0
    with db.writing(impatient=True):
        _clear_suspects(db, group)
        for outcome in group:
            claim = outcome.claim
            if outcome.failure and (job := lock(db, claim.id, claim.token)):
                keep, ran = claim.keeps_result, not claim.cancelled
                fail(db, job, outcome.failure, outcome.delay, keep=keep, spend=ran)
                accepted += 1
    return accepted


def _hand_back(db: Dialect, group: Sequence[Outcome]) -> int:
    """Jobs that snoozed or never started wait again, with no attempt spent, unless discarded."""
    ids, token = [outcome.claim.id for outcome in group], group[0].claim.token
    with db.writing(impatient=True):
        snoozed, awaited = group[0].ending is Ending.SNOOZED, group[0].awaited_batch
        delay = settling.wait_for(db, awaited) if awaited else group[0].delay
        changes = waiting(db, delay, begun=snoozed)
        if snoozed:
            _clear_suspects(db, group)
            changes["interruptions"] = None
        held = f"claim = {token:d}"
        db.update([o.claim.id for o in group if o.interrupted], {"expires_at": None}, held)
        count = db.update(ids, changes, f"{held} AND discard_reason IS NULL")
        if count < len(ids):
            for job_id in ids:
                if (job := lock(db, job_id, token)) and job.discard_reason:
                    count += discard(db, [job_id], job.discard_reason)
        return count


def _clear_suspects(db: Dialect, ran: Sequence[Outcome]) -> None:
    """A job that ran alone and left its process alive was not the cause of its crashes."""
    ids = [outcome.claim.id for outcome in ran if outcome.claim.is_suspect]
    db.update(ids, {"crashes": 0, "crashes_alone": 0}, f"claim = {ran[0].claim.token:d} AND alone")


def _expire(db: Dialect, group: Sequence[Outcome]) -> int:
    with db.writing(impatient=True):
        jobs = [lock(db, outcome.claim.id, outcome.claim.token) for outcome in group]
        count = discard(db, [job.pk for job in jobs if job and not job.cancelled], EXPIRED)
        return count + (_hand_back(db, group) if count < len(group) else 0)


# An atomic job has deleted its own row, and a lost claim leaves nothing to write.
_WRITERS: dict[Ending, Callable[[Dialect, Sequence[Outcome]], int]] = {
    Ending.SUCCEEDED: partial(succeed, impatient=True),
    Ending.FAILED: _fail_attempts,
    Ending.IN_DOUBT: _fail_attempts,
    Ending.SNOOZED: _hand_back,
    Ending.UNSTARTED: _hand_back,
    Ending.DISCARDED: _hand_back,
    Ending.EXPIRED: _expire,
}


def lock(db: Dialect, job_id: int, token: int | None) -> Job | None:
    """The job's row, if it still carries this claim."""
    jobs = Job.objects.using(db.alias).select_for_update().defer("payload")
    return next(iter(jobs.filter(pk=job_id, claim=token)), None)


def locked_elsewhere(db: Dialect, ids: Sequence[int]) -> set[int]:
    """The rows that another transaction holds, found without waiting for any."""
    locked: set[int] = set()
    for chunk in chunked(ids):
        among = f"id IN ({listed(chunk)})"
        free = set(db.lock_ids(db.by_id, among))
        locked |= {row[0] for row in db.rows(f"SELECT id FROM {db.by_id} WHERE {among}")} - free
    return locked


def standing(db: Dialect, claim: Claim) -> Standing:
    """It takes no lock."""
    held = f"id = {claim.id:d} AND claim = {claim.token:d}"
    for cancelled, reason in db.rows(
        f"SELECT cancelled, discard_reason FROM {db.by_id} WHERE {held}"
    ):
        return Standing.DISCARDED if reason else Standing.CANCELLED if cancelled else Standing.HELD
    return Standing.LOST


def forbid_retry(db: Dialect, claim: Claim, reason: Failure) -> str | None:
    """Unless it succeeds, the job will fail for good. Returns its errors, with the reason last."""
    if not (job := lock(db, claim.id, claim.token)) or job.cancelled:
        return None
    errors = failures.append(job.errors, replace(reason, attempt=job.attempts + 1))
    db.update([job.pk], {"cancelled": True, "errors": errors})
    return errors


def waiting(db: Dialect, delay: float | None, *, begun: bool = True) -> dict[str, Any]:
    """The changes that end a claim and leave the job due, at once or after `delay`."""
    changes = {**_UNCLAIMED, "state": State.WAITING.value}
    if begun:
        changes["expires_at"] = None
    if delay is not None:
        later = db.clock(clock.to_ms(delay))
        changes["not_before"] = Sql(f"CASE WHEN cancelled THEN 0 ELSE {later} END")
    return changes


# The rest take jobs that the caller's transaction has locked.


def fail(
    db: Dialect,
    job: Job,
    failure: Failure,
    delay: float | None,
    *,
    keep: bool = False,
    spend: bool = True,
) -> None:
    """Record a failure. The job is retried after `delay`, and with None it has failed for good."""
    attempt = min(job.attempts + 1, 2**31 - 1)
    failure = replace(failure, attempt=attempt, at=db.now(), runner_id=job.runner_id)
    job.errors = failures.append(job.errors, failure)
    job.attempts = attempt if spend else job.attempts
    if job.discard_reason:
        discard(db, [job.pk], job.discard_reason)
        return
    if delay is None:
        changes = {**waiting(db, None), "state": State.FAILED.value, "cancelled": False}
        changes["due_at"] = db.clock()
        aftermath.enqueue_on_failure(db, job, failure)
        if keep or job.result_id:
            results.keep(db, [kept := results.of(job, "failed")])
            changes["result_id"] = kept.result_id
    else:
        changes = waiting(db, delay)
    changes |= {"attempts": job.attempts, "errors": job.errors, "interruptions": None}
    db.update([job.pk], changes)
    if job.batch_id and delay is None:
        settling.after_commit(db, [job.batch_id])


def fail_cancelled(db: Dialect, job: Job) -> None:
    """End a cancelled job whose runner has left, and so can't end it."""
    fail(db, job, Failure.of(failures.Cancelled()), None, spend=False)


def discard(db: Dialect, ids: Sequence[int], reason: str) -> int:
    """Delete jobs that are not to run. One that keeps its result leaves the reason there."""
    with aftermath.of_discard(db, ids, reason):
        return db.delete(ids)
