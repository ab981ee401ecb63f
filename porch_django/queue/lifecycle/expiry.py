"""Discarding jobs that have had their time: by `expires`, and by `FAILED_RETENTION`."""

import time

from django.db.models import Q

from porch_django import conf
from porch_django.db.base import EXPIRING, MAX_IDS, Dialect, listed
from porch_django.models import Job, State
from porch_django.queue.claims import Claim, Ending, Outcome
from porch_django.queue.lifecycle import finish
from porch_django.support import clock, logs

logger = logs.SafeLogger(__name__)


def discard_expired(db: Dialect) -> int:
    """Some of the waiting jobs that are past their deadline, paused or held ones included."""
    with db.writing():
        past = f"{EXPIRING} AND expires_at <= {db.clock()} ORDER BY expires_at LIMIT {MAX_IDS}"
        count = finish.discard(db, db.lock_ids(db.by_expiry, past), finish.EXPIRED)
    if count:
        logger.info("Discarded jobs that expired before they started: %d.", count)
    return count


def drop_expired(db: Dialect, claims: list[Claim]) -> list[Claim]:
    """Discard those that expired since the last poll. The rest must start before they do."""
    if not (timed := [claim for claim in claims if claim.expires_at is not None]):
        return claims
    asked, now = time.monotonic(), db.now()
    for claim in timed:
        claim.start_by = asked + ((claim.expires_at or 0) - now) / 1000
    expired = {claim for claim in timed if claim.start_by <= asked}
    finish.record(db, [Outcome(claim, Ending.EXPIRED, claim.reservation) for claim in expired])
    return [claim for claim in claims if claim not in expired]


def discard_old_failures(db: Dialect) -> bool:
    """One small batch. Says whether more may remain."""
    if (retention := conf.get().failed_retention) is None:
        return False
    cutoff = db.now() - clock.to_ms(retention)
    # `due_at` is when it failed, except in rows from plain SQL or the first release.
    old = Job.objects.using(db.alias).filter(
        Q(started_at=None) | Q(started_at__lt=cutoff), state=State.FAILED, due_at__lt=cutoff
    )
    if not (ids := list(old.values_list("pk", flat=True)[:MAX_IDS])):
        return False
    with db.writing(impatient=True):
        still_old = f"id IN ({listed(ids)}) AND state = 'failed' AND due_at < {cutoff:d}"
        reason = "It had been failed for longer than FAILED_RETENTION."
        return finish.discard(db, db.lock_ids(db.by_id, still_old), reason) == MAX_IDS
