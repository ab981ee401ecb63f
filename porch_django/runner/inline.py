"""Running jobs one by one in the calling thread, through the runner's own steps."""

from collections import Counter
from collections.abc import Generator

from django.db import DatabaseError, transaction
from django.db.transaction import TransactionManagementError

from porch_django.db import dialects
from porch_django.db.base import Dialect
from porch_django.queue.attempts import Attempt
from porch_django.queue.claims import Claim, Outcome, new_token
from porch_django.queue.lanes.capacity import Capacity
from porch_django.queue.lifecycle import finish
from porch_django.queue.lifecycle.claim import Dispatcher
from porch_django.runner.execution import contexts
from porch_django.runner.execution.executor import Executor
from porch_django.support import clock, internals, tenants


def run_due(until: int | None, max_jobs: int) -> Generator[Outcome, None, None]:
    """With `until`, the clock jumps to each due time, so that retries count from there."""
    db, dispatcher = dialects.current(), Dispatcher(new_token())
    runs = shift_ms = 0
    turns = Counter[str]()  # By jobs and not by time, so that a test's order is always the same.
    while True:
        with clock.shifted(shift_ms):
            now, next_at = dispatcher.poll(db)
            if dispatcher.has_lanes and runs >= max_jobs:
                raise RuntimeError(
                    f"Jobs are still due after {max_jobs:,} runs. Does one enqueue itself? "
                    "If not, raise max_jobs."
                )
            outcome = _run_one(db, dispatcher, Capacity(jobs=1, usage=lambda: turns))
        if outcome:
            runs += 1
            turns[outcome.claim.queue] += 1
            yield outcome
            outcome.forget_exception()
        elif not dispatcher.moved:
            if next_at is None or next_at > max(now, until or 0):
                return
            shift_ms += next_at - now


def _run_one(db: Dialect, dispatcher: Dispatcher, capacity: Capacity) -> Outcome | None:
    while dispatcher.has_lanes:
        for claim in dispatcher.claim(db, capacity):
            outcome = execute(db, claim)
            finish.record(db, [outcome])
            return outcome
    return None


def execute(db: Dialect, claim: Claim) -> Outcome:
    with tenants.restored():
        return _execute(db, claim)


def _execute(db: Dialect, claim: Claim) -> Outcome:
    if transaction.get_autocommit(db.alias):
        return contexts.new_base().run(Executor(Attempt(claim)).run)
    # A query that fails breaks the test's transaction, in which the outcome has to be written.
    outcome = None
    try:
        with internals.test_atomic(db.connection):
            outcome = contexts.new_base().run(Executor(Attempt(claim)).run)
            broken = transaction.get_rollback(db.alias)
    except DatabaseError:  # PostgreSQL refused to release the savepoint, so Django rolled it back.
        if outcome is None:
            raise
        broken = True
    if broken and not outcome.exception:
        raise TransactionManagementError(
            f"{claim} caught a database error that broke the test's transaction. Put "
            "`transaction.atomic()` inside the `try`, or use a TransactionTestCase."
        )
    return outcome
