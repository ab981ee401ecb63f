"""A batch's figures: from its members' rows, and from the counts of those added and discarded."""

from collections.abc import Sequence

from django.db.models import QuerySet

from porch_django.db.base import MAX_IDS, Dialect
from porch_django.db.expressions import id_in
from porch_django.models import Batch, BatchCount, BatchState
from porch_django.queue import scopes
from porch_django.queue.batches.status import BatchStatus

# A batch with more counts than this has them folded into one.
MOST_COUNTS = 50


def exists(db: Dialect, batch_id: str) -> bool:
    """For a caller in a tenant's schema, only that tenant's batches do."""
    batch, schema = Batch.objects.using(db.alias).filter(pk=batch_id), scopes.confined_to()
    return (batch.filter(scope=schema) if schema else batch).exists()


def of(db: Dialect, batch_id: str) -> QuerySet[BatchCount]:
    return BatchCount.objects.using(db.alias).filter(batch_id=batch_id)


def record(db: Dialect, batch_id: str, *, added: int = 0, discarded: int = 0) -> None:
    BatchCount.objects.using(db.alias).create(batch_id=batch_id, added=added, discarded=discarded)


def fold(db: Dialect, batch_id: str) -> bool:
    """Replace some of a batch's counts with their sum. Says whether more may remain."""
    with db.writing(impatient=True):
        free = of(db, batch_id).select_for_update(skip_locked=True)
        rows = list(free.values_list("pk", "added", "discarded")[: MAX_IDS * 10])
        if len(rows) > 1:
            ids, added, discarded = zip(*rows, strict=True)
            BatchCount.objects.using(db.alias).filter(id_in(ids)).delete()
            record(db, batch_id, added=sum(added), discarded=sum(discarded))
    return len(rows) == MAX_IDS * 10


def statuses(db: Dialect, batch_ids: Sequence[str]) -> dict[str, BatchStatus]:
    """Of those that exist. One statement reads them, so the figures agree with each other."""
    if not batch_ids:
        return {}
    members = f"SELECT COUNT(*) FROM {db.by_batch} WHERE batch_id = b.id"
    counts = "FROM wf_batch_counts WHERE batch_id = b.id"
    rows = db.rows(
        f"SELECT id, state, ({members}), ({members} AND wf_jobs.state = 'failed'), "
        f"(SELECT SUM(added) {counts}), (SELECT SUM(discarded) {counts}) "
        f"FROM wf_batches b WHERE id IN ({', '.join(['%s'] * len(batch_ids))})",
        batch_ids,
    )
    found = {}
    for batch_id, state, left, failed, *sums in rows:
        total, discarded = (int(value or 0) for value in sums)
        if state == BatchState.FAILED and left > failed:  # Plain SQL has retried a member.
            state = BatchState.RUNNING.value
        succeeded = total - left - discarded
        found[batch_id] = BatchStatus(state, total, left - failed, succeeded, failed, discarded)
    return found
