"""From waiting to running: coming due, being held by a limit, being claimed."""

from collections.abc import Mapping, Sequence

from porch_django.queue import registry
from porch_django.queue.claims import Claim, new_token
from porch_django.queue.dialects.base import IN_ORDER, MAX_IDS, SCHEDULED, Dialect, Lane, Sql


def promote(db: Dialect) -> int:
    """Move some jobs whose time has come into their lanes, and return how many."""
    with db.writing():
        due = f"{SCHEDULED} AND not_before <= {db.clock()} ORDER BY not_before LIMIT {MAX_IDS}"
        # MySQL assigns from left to right, so `due_at` has to come first.
        due_at = Sql("CASE WHEN not_before > due_at THEN not_before ELSE due_at END")
        return db.update(db.lock_ids(db.by_claim, due), {"due_at": due_at, "not_before": 0})


def _claimed(db: Dialect, runner_id: int, token: int) -> dict[str, Sql]:
    return {
        "state": Sql("'running'"),
        "runner_id": Sql(f"{runner_id:d}"),
        "claim": Sql(f"{token:d}"),
        "started_at": db.clock(),
    }


def claim(db: Dialect, runner_id: int, queue: str, shares: Mapping[str, int]) -> list[Claim]:
    """Claim up to so many jobs of each kind."""
    token, known = new_token(), registry.known()
    changes = ", ".join(f"{k} = {v}" for k, v in _claimed(db, runner_id, token).items())
    return [Claim(known[row[0]], token, *row[1:]) for row in db.claim(queue, shares, changes)]


def claim_locked(db: Dialect, runner_id: int, claim: Claim) -> None:
    """Claim a job whose row this transaction has locked."""
    db.update([claim.id], {**_claimed(db, runner_id, claim.token), "limit_id": claim.limit_id})


def hold(db: Dialect, ids: Sequence[int], limit_id: int) -> None:
    """Take locked jobs out of their lane, so that they hold up no other."""
    db.update(ids, {"limit_id": limit_id})


def let_go(db: Dialect, limit_id: int, lane: Lane, count: int) -> int:
    """Put the first jobs that a limit holds back in their lane."""
    held = (
        f"state = 'waiting' AND limit_id = {limit_id:d} AND not_before = 0 "
        f"AND queue = %s AND kind = %s {IN_ORDER} LIMIT {count:d}"
    )
    return db.update(db.lock_ids(db.by_claim, held, lane), {"limit_id": 0, "due_at": db.clock()})


def mark_alone(db: Dialect, claim: Claim) -> bool:
    """Note that the job is about to run alone, so that a death now is its own doing."""
    return bool(db.update([claim.id], {"alone": True}, f"claim = {claim.token:d}"))
