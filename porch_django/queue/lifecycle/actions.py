"""What a person can ask for. Each action is safe beside a runner, and says how many it changed."""

from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from django.db.models import Exists, OuterRef, QuerySet

from porch_django.db import dialects
from porch_django.db.base import Dialect, chunked, listed
from porch_django.db.database import Sql
from porch_django.models import BatchState, Job, Limit, Pause, Resumption, State
from porch_django.queue.batches import settling
from porch_django.queue.definitions import names
from porch_django.queue.lifecycle import finish
from porch_django.wake import pokes

# The jobs that an action is about: their ids, newest first, by the state that each was in.
Listing = Mapping[str, Sequence[int]]

IDLE = (State.FAILED, State.WAITING)


def listing(jobs: QuerySet[Job], states: Sequence[State]) -> Listing:
    found: dict[str, list[int]] = {}
    rows = jobs.using(dialects.alias()).filter(state__in=states).order_by("-pk")
    for pk, state in rows.values_list("pk", "state"):
        found.setdefault(state, []).append(pk)
    return found


def retry(jobs: QuerySet[Job]) -> int:
    """Give failed or waiting jobs a fresh start, now. Their errors stay on record."""
    fresh: dict[str, object] = {
        "state": State.WAITING.value,
        "attempts": 0,
        "crashes": 0,
        "crashes_alone": 0,
    }
    fresh |= {"cancelled": False, "discard_reason": None, "interruptions": None}
    db, count = dialects.current(), 0
    for state, ids in listing(jobs, IDLE).items():
        for chunk in chunked(ids):
            with db.writing(), _reopening_batches(db, chunk):
                count += _apply(
                    jobs, {state: chunk}, lambda db, ids: db.update(ids, _due(db) | fresh)
                )
    return count


@contextmanager
def _reopening_batches(db: Dialect, ids: Sequence[int]) -> Iterator[None]:
    """Around a retry: a failed batch runs again with its member. Batches are locked before jobs."""
    among = f"FROM {db.by_id} WHERE id IN ({listed(ids)}) AND batch_id IS NOT NULL"
    batch_ids = sorted(row[0] for row in db.rows(f"SELECT DISTINCT batch_id {among}"))
    failed = {pk for pk in batch_ids if settling.hold(db, pk) == BatchState.FAILED}
    yield
    if failed:
        revived = db.rows(f"SELECT DISTINCT batch_id {among} AND state = 'waiting'")
        for batch_id in failed.intersection(row[0] for row in revived):
            settling.reopen(db, batch_id)


def run_now(jobs: QuerySet[Job]) -> int:
    """Make waiting jobs due. Limits and pauses still apply."""
    return _apply(jobs, listing(jobs, [State.WAITING]), lambda db, ids: db.update(ids, _due(db)))


def discard(jobs: QuerySet[Job], confirmed: Listing | None = None) -> int:
    """Delete failed or waiting jobs: all, or only those that a person has confirmed."""
    meant = listing(jobs, IDLE) if confirmed is None else confirmed
    return _apply(jobs, meant, lambda db, ids: finish.discard(db, ids, "A person discarded it."))


def discard_or_stop(jobs: QuerySet[Job], reason: str) -> int:
    """Discard jobs in any state. A running one is asked to stop, and goes when it has."""
    db, count = dialects.current(), 0
    # A list would take five times the memory, for what may be a batch of millions.
    for chunk in chunked(array("q", jobs.order_by("pk").values_list("pk", flat=True).iterator())):
        with db.writing():
            states = dict(_lock(db, chunk))
            running = [pk for pk in states if states[pk] == State.RUNNING]
            db.update(running, {"cancelled": True, "discard_reason": reason})
            finish.discard(db, [pk for pk in states if states[pk] != State.RUNNING], reason)
            if running:  # A runner may have an outcome that waits for this transaction.
                pokes.send_on_commit(db.connection)
        count += len(states)
    return count


def cancel(jobs: QuerySet[Job]) -> int:
    """Ask running jobs to stop. They end as failed, and are not retried."""
    running = listing(jobs, [State.RUNNING])
    # One that has yet to start must not expire instead, which would leave no failed row.
    changes = {"cancelled": True, "expires_at": None}
    return _apply(jobs, running, lambda db, ids: db.update(ids, changes))


def pause(queue: str) -> bool:
    """Start no more jobs of this queue, on any runner. False if it was paused already."""
    return Pause.objects.using(dialects.alias()).get_or_create(queue=_queue_name(queue))[1]


def resume(queue: str) -> bool:
    """False if the queue was not paused."""
    db, queue = dialects.current(), _queue_name(queue)
    deleted, _ = Pause.objects.using(db.alias).filter(queue=queue).delete()
    if deleted:
        db.upsert(
            Resumption, [Resumption(queue=queue, resumed_at=db.now())], "queue", ["resumed_at"]
        )
    Limit.objects.using(db.alias).filter(review_at__gt=0).update(review_at=0)
    pokes.send_on_commit(db.connection)
    return bool(deleted)


def _queue_name(queue: str) -> str:
    return names.check(queue.strip(), "queue name").lower()


def _due(db: Dialect) -> dict[str, object]:
    """A job that is due already keeps its wait. MySQL assigns in order, so `due_at` is first."""
    since = (
        f"CASE WHEN state <> 'waiting' OR not_before > {db.clock()} THEN {db.clock()} "
        "WHEN not_before > due_at THEN not_before ELSE due_at END"
    )
    return {"due_at": Sql(since), "not_before": 0, "limit_id": 0}


def _lock(db: Dialect, ids: Sequence[int]) -> Sequence[tuple[int, str]]:
    """The id and the state of each that is still there."""
    return db.rows(
        f"SELECT id, state FROM {db.by_id} WHERE id IN ({listed(ids)}) ORDER BY id {db.for_update}"
    )


def _apply(jobs: QuerySet[Job], meant: Listing, change: Callable[[Dialect, list[int]], int]) -> int:
    """Change the jobs that are, under lock, still in their listed state and still among `jobs`."""
    db, changed = dialects.current(), 0
    # Asked row by row, so that no planner reads all of `jobs` for each chunk.
    matching = Job.objects.using(db.alias).filter(Exists(jobs.filter(pk=OuterRef("pk"))))
    for state, ids in meant.items():
        for chunk in chunked(ids):
            with db.writing():
                locked = _lock(db, chunk)
                unmoved = matching.filter(pk__in=[pk for pk, now in locked if now == state])
                changed += change(db, list(unmoved.values_list("pk", flat=True)))
                pokes.send_on_commit(db.connection)
    return changed
