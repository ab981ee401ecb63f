"""Running jobs one by one in the calling thread, through the runner's own steps."""

from collections.abc import Generator

from porch_django import clock
from porch_django.queue import dialects, limits
from porch_django.queue.claims import Outcome, new_token
from porch_django.queue.control import Run
from porch_django.queue.dialects.base import Dialect
from porch_django.queue.dispatch import Dispatcher, Room
from porch_django.queue.transitions import finish
from porch_django.runner.executor import Executor


def run_due(until: int | None, max_jobs: int) -> Generator[Outcome, None, None]:
    """With `until`, the clock jumps to each due time in turn, so that retries count from there."""
    db, dispatcher = dialects.current(), Dispatcher(new_token())
    runs = shift_ms = 0
    while True:
        with clock.shifted(shift_ms):
            now, next_at = dispatcher.look(db)
            if dispatcher.has_lanes and runs >= max_jobs:
                raise RuntimeError(
                    f"Jobs are still due after {max_jobs:,} runs. Does one enqueue itself? "
                    "If not, raise max_jobs."
                )
            outcome = _run_one(db, dispatcher)
        if outcome:
            runs += 1
            yield outcome
        elif not dispatcher.moved:
            if next_at is None or next_at > max(now, until or 0):
                return
            shift_ms += next_at - now


def _run_one(db: Dialect, dispatcher: Dispatcher) -> Outcome | None:
    while dispatcher.has_lanes:
        for claim in dispatcher.claim(db, Room(jobs=1)):
            outcome = Executor().execute(Run(claim))
            finish.record(db, [outcome])
            limits.slots_freed(db, {claim.limit_id} - {0})
            return outcome
    return None
