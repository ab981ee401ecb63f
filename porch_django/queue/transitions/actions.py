"""What a person can ask for. Each action is safe beside a runner, and says how many it changed."""

from collections.abc import Callable, Iterator, Sequence

from django.db.models import QuerySet

from porch_django.models import Job, Limit, Pause, State
from porch_django.queue import dialects, names
from porch_django.queue.dialects.base import MAX_IDS, Dialect, chunked, listed
from porch_django.wake import pokes


def retry(jobs: QuerySet[Job]) -> int:
    """Give failed or waiting jobs a fresh start, now. Their errors stay on record."""
    fresh = {"state": State.WAITING.value, "attempts": 0, "crashes": 0, "crashes_alone": 0}
    return _apply(
        jobs, (State.FAILED, State.WAITING), lambda db, ids: db.update(ids, fresh | _due(db))
    )


def run_now(jobs: QuerySet[Job]) -> int:
    """Make waiting jobs due. Limits and pauses still apply."""
    return _apply(jobs, (State.WAITING,), lambda db, ids: db.update(ids, _due(db)))


def discard(jobs: QuerySet[Job]) -> int:
    """Delete failed or waiting jobs. A running one has to be cancelled first."""
    return _apply(jobs, (State.FAILED, State.WAITING), lambda db, ids: db.delete(ids))


def cancel(jobs: QuerySet[Job]) -> int:
    """Ask running jobs to stop. They end as failed, and are not retried."""
    return _apply(jobs, (State.RUNNING,), lambda db, ids: db.update(ids, {"cancelled": True}))


def pause(queue: str) -> bool:
    """Start no more jobs of this queue, on any runner. False if it was paused already."""
    return Pause.objects.using(dialects.alias()).get_or_create(queue=_queue_name(queue))[1]


def resume(queue: str) -> bool:
    """False if the queue was not paused."""
    db = dialects.current()
    deleted, _ = Pause.objects.using(db.alias).filter(queue=_queue_name(queue)).delete()
    Limit.objects.using(db.alias).filter(review_at__gt=0).update(review_at=0)
    pokes.send_on_commit(db.connection)
    return bool(deleted)


def _queue_name(queue: str) -> str:
    return names.check(queue.strip(), "queue name").lower()


def _due(db: Dialect) -> dict[str, object]:
    return {"not_before": 0, "limit_id": 0, "due_at": db.clock()}


def _apply(
    jobs: QuerySet[Job], states: Sequence[State], change: Callable[[Dialect, list[int]], int]
) -> int:
    db, changed = dialects.current(), 0
    for chunk in _chunks(jobs.using(db.alias).filter(state__in=states)):
        with db.writing():
            # A runner may have moved a job since it was listed, so look again under its lock.
            rows = db.rows(
                f"SELECT id, state FROM {db.by_id} WHERE id IN ({listed(chunk)}) "
                f"ORDER BY id {db.for_update}"
            )
            changed += change(db, [job_id for job_id, state in rows if state in states])
            pokes.send_on_commit(db.connection)
    return changed


def _chunks(jobs: QuerySet[Job]) -> Iterator[Sequence[int]]:
    """From the newest down, so that jobs enqueued meanwhile are left alone."""
    ids = jobs.order_by("-pk").values_list("pk", flat=True)
    # Each page may cost a pass over all that match, so a page is many transactions' worth.
    page = list(ids[: MAX_IDS * 100])
    while page:
        yield from chunked(page)
        page = list(ids.filter(pk__lt=page[-1])[: MAX_IDS * 100])
