"""Ending a batch once no member is waiting or running.

Whoever ends a member asks "is any left?" after its commit, so the last one sees them all gone. The
answer counts only under the batch's exclusive lock. Whatever adds or revives a member holds that
lock shared, so no member can be on its way in. A sweep covers a crash between commit and question.
"""

import json
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import NamedTuple

from django.db import DatabaseError

from porch_django.db.base import MAX_IDS, Dialect
from porch_django.db.rows import NewJob
from porch_django.models import Batch, BatchState, State
from porch_django.queue.batches import counts
from porch_django.queue.lifecycle import enqueue
from porch_django.support import clock, internals
from porch_django.wake import pokes

OPEN = (BatchState.RUNNING, BatchState.FAILED)  # A batch can still change in these states.
_PENDING = (State.WAITING, State.RUNNING)
_BUSY_SECONDS = 1  # How soon a waiter looks again at a batch that someone else has locked.


def after_commit(db: Dialect, batch_ids: Collection[str]) -> None:
    """Settle these batches once the changes to their members can be seen."""

    def ask() -> None:
        for batch_id in batch_ids:
            with suppress(DatabaseError):  # The sweep tries again, and reports what persists.
                settle(db, batch_id)

    # A `TestCase` never commits, and has no other connection to wait for.
    if db.connection.in_atomic_block and not internals.in_test_case(db.connection):
        db.connection.on_commit(ask)
    else:
        ask()


def settle(db: Dialect, batch_id: str) -> bool:
    """End the batch if its time has come, and say whether it did. It waits for no one's add."""
    if _liveliest(db, batch_id) in _PENDING:
        return False
    with db.writing_on_latest():
        free = Batch.objects.using(db.alias).select_for_update(skip_locked=True)
        batch = next(iter(free.filter(pk=batch_id, state__in=OPEN)), None)
        if not batch or (left := _liveliest(db, batch_id)) in _PENDING:
            return False
        failed = left or counts.of(db, batch_id).filter(discarded__gt=0).exists()
        state = BatchState.FAILED if failed else BatchState.SUCCEEDED
        if state == batch.state:
            return False
        end(db, batch, state)
    return True


def _liveliest(db: Dialect, batch_id: str) -> str | None:
    sql = f"SELECT {db.liveliest_member} FROM wf_batches b WHERE id = %s"
    return next((row[0] for row in db.rows(sql, [batch_id])), None)


def end(
    db: Dialect,
    batch: Batch,
    state: BatchState,
    store: Callable[[NewJob], enqueue.JobRef] = enqueue.store,
) -> None:
    """The caller has the batch locked. A callback leaves the row as it is enqueued."""
    if state == BatchState.SUCCEEDED and batch.on_success:
        batch.success_job_id = store(NewJob(**json.loads(batch.on_success))).id
    if state == BatchState.FAILED and batch.on_failure:
        batch.failure_job_id = store(NewJob(**json.loads(batch.on_failure))).id
    batch.state, batch.ended_at, batch.on_failure = state.value, db.now(), None
    if state not in OPEN:
        batch.on_success = None
    batch.save(using=db.alias, force_update=True)
    if batch.waiter_id:
        due = {"not_before": 0, "due_at": db.clock()}
        db.update([batch.waiter_id], due, "state = 'waiting' AND not_before > 0")
        pokes.send_on_commit(db.connection)


def wait_for(db: Dialect, batch_id: str) -> float:
    """The delay for the batch's waiter, which the caller's transaction is about to hand back.

    The batch stays locked until then, so that it can't end unseen before the job is waiting.
    """
    batch = Batch.objects.using(db.alias).filter(pk=batch_id)
    state = batch.select_for_update(skip_locked=True).values_list("state", flat=True).first()
    if state is None:
        return _BUSY_SECONDS
    after_commit(db, [batch_id])  # This lock may have turned its last member away.
    return clock.LONGEST if state == BatchState.RUNNING else 0


def lock(db: Dialect, batch_id: str) -> Batch | None:
    """The batch, which can't change until this transaction ends. Take it before any job's lock."""
    return next(iter(Batch.objects.using(db.alias).select_for_update().filter(pk=batch_id)), None)


def hold(db: Dialect, batch_id: str) -> str | None:
    """Keep the batch from ending until this transaction does, and return its state.

    Many can hold a running batch at once. A failed one is locked outright, for `reopen`: two
    that shared its lock would each wait for the other to let go.
    """
    sql = "SELECT state FROM wf_batches WHERE id = %s"
    failed = [*db.rows(sql, [batch_id])] == [(BatchState.FAILED,)]
    rows = db.rows(f"{sql} {db.for_update if failed else db.for_share}", [batch_id])
    return next((row[0] for row in rows), None)


def reopen(db: Dialect, batch_id: str) -> None:
    """A failed batch, which the caller holds, has a member to run again."""
    batch = Batch.objects.using(db.alias).filter(pk=batch_id)
    batch.update(state=BatchState.RUNNING, ended_at=None)


class Page(NamedTuple):
    """What the sweep has found to do, among some of the running batches."""

    finished: list[str]  # With no member waiting or running.
    cluttered: list[str]  # With counts to fold.
    next: str  # Where the next page starts. Empty after the last.
    any_running: bool


def survey(db: Dialect, after: str = "") -> Page:
    """It only reads."""
    surplus = (
        f"SELECT 1 FROM wf_batch_counts WHERE batch_id = b.id LIMIT 1 OFFSET {counts.MOST_COUNTS:d}"
    )
    rows = db.rows(
        f"SELECT id, {db.liveliest_member}, ({surplus}) FROM wf_batches b "
        f"WHERE b.state = 'running' AND id > %s ORDER BY id LIMIT {MAX_IDS:d}",
        [after],
    )
    return Page(
        [batch_id for batch_id, state, _ in rows if state not in _PENDING],
        [batch_id for batch_id, _, cluttered in rows if cluttered],
        rows[-1][0] if len(rows) == MAX_IDS else "",
        bool(rows or after),
    )
