"""Merging the duplicates of a `unique` job into one run, just after it is claimed.

Each duplicate committed before that run starts, so the run sees whatever it was about. The newest
row is the one that stays, since its arguments are the latest word. A job with stored steps is left
out: those steps ran before the duplicate came, and must not run again.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from porch_django.db.base import Dialect, chunked, listed
from porch_django.db.rows import CLAIMED
from porch_django.models import Job
from porch_django.queue.claims import Claim
from porch_django.queue.codec import payloads
from porch_django.queue.lifecycle import finish

# What the newest row takes from the claimed one. Without the record of failures, a job that is
# enqueued often enough would never run out of attempts.
_INHERITED = (
    *("state", "runner_id", "claim", "started_at", "limit_id"),
    *("queue", "priority", "not_before", "due_at"),
    *("attempts", "errors", "crashes", "crashes_alone", "interruptions"),
)


def merge_duplicates(db: Dialect, claims: list[Claim]) -> list[Claim]:
    """The claims to run, in the same order, with one for each set of duplicates."""
    claimed: dict[str, list[Claim]] = defaultdict(list)
    for claim in claims:
        if claim.unique_key and not claim.has_steps and _fits(claim):
            claimed[claim.unique_key].append(claim)
    if not claimed:
        return claims
    replaced: dict[Claim, Claim | None] = {}
    with db.writing():
        waiting = _lock_waiting(db, claimed)
        groups = {key: own for key, own in claimed.items() if len(own) > 1 or key in waiting}
        held = _lock_held(db, [claim for own in groups.values() for claim in own])
        merged: list[int] = []
        for key, own in groups.items():
            own = [claim for claim in own if (claim.id, claim.token) in held]
            ids = sorted([*waiting[key], *(claim.id for claim in own)])
            if own and len(ids) > 1 and (survivor := _move_claim(db, own[0], ids[-1])):
                replaced |= {**dict.fromkeys(own), own[0]: survivor}
                merged += ids[:-1]
        finish.discard(db, merged, "A duplicate ran in its place.")
        # One deadline must not take with it the work of duplicates that had none.
        survivors = [claim for claim in replaced.values() if claim]
        db.update([claim.id for claim in survivors if claim.expires_at], {"expires_at": None})
    return [kept for claim in claims if (kept := replaced.get(claim, claim))]


def _lock_waiting(db: Dialect, keys: Collection[str]) -> dict[str, list[int]]:
    """Duplicates' ids by key: those due, and those that have run, whose arguments are old."""
    found = defaultdict(list)
    for key, job_id in db.rows(
        f"SELECT unique_key, id FROM {db.by_unique_key} "
        f"WHERE unique_key IN ({', '.join(['%s'] * len(keys))}) AND state = 'waiting' "
        f"AND (not_before <= {db.clock()} OR attempts > 0 OR started_at IS NOT NULL) "
        "AND NOT cancelled AND has_steps IS NULL "
        f"AND (expires_at IS NULL OR expires_at > {db.clock()}) {db.skip_locked}",
        list(keys),
    ):
        found[key].append(job_id)
    return found


def _lock_held(db: Dialect, claims: list[Claim]) -> set[tuple[int, int]]:
    """The ids and tokens that still hold. A runner that was frozen may have lost its claims."""
    return {
        (job_id, token)
        for ids in chunked([claim.id for claim in claims])
        for job_id, token in db.rows(
            f"SELECT id, claim FROM {db.by_id} WHERE id IN ({listed(ids)}) "
            f"AND NOT cancelled {db.skip_locked}"
        )
    }


def _move_claim(db: Dialect, claim: Claim, newest_id: int) -> Claim | None:
    """Put the claim on the newest row, unless this run can't stand for that one."""
    if newest_id == claim.id:
        return claim
    newest = db.job_row(newest_id)
    moved = replace(
        claim, **{name: getattr(newest, name) for name in CLAIMED if name not in _INHERITED}
    )
    if not (_fits(moved) and _same_limits(claim, moved)):
        return None
    db.update([newest_id], Job.objects.using(db.alias).values(*_INHERITED).get(pk=claim.id))
    return moved


def _fits(claim: Claim) -> bool:
    """Whether this code's handler would take the arguments. During a deploy it may not."""
    try:
        claim.definition.check_arguments(payloads.decode(claim.payload))
    except (TypeError, payloads.BadPayload):
        return False
    return True


def _same_limits(claim: Claim, other: Claim) -> bool:
    """The claim was admitted under the limit keys of its own arguments, and of no others."""
    definition = claim.definition
    rules = [rule for rule in (definition.options.concurrency, definition.options.rate) if rule]
    try:
        return all(claim.key(rule.key) == other.key(rule.key) for rule in rules)
    except (TypeError, ValueError):  # A value that the key's format doesn't take.
        return False
