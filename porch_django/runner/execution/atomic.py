"""The transaction of an `atomic=True` job, in which its writes and its row's deletion commit."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from django.db import Error, transaction
from django.db.transaction import TransactionManagementError
from django.utils.encoding import force_str

from porch_django.db import dialects
from porch_django.db.base import Dialect
from porch_django.models import Job
from porch_django.queue import limits
from porch_django.queue.attempts import Attempt, GiveUp
from porch_django.queue.claims import Claim, Outcome
from porch_django.queue.failures import Failure
from porch_django.queue.lifecycle import finish
from porch_django.runner.connections.write_lock import WriteLockHolder
from porch_django.support.internals.workers import kept_open, was_closed_in_transaction

_EARLY = (
    "A statement committed the job's transaction early, as COMMIT does, and on MySQL any change to "
    "a table's definition or TRUNCATE. A retry would repeat the writes before it. Move that "
    "statement to a job that is not atomic."
)


class TransactionTrouble(Exception):
    """Something other than the handler ended the attempt."""


class ClaimLost(TransactionTrouble):
    """Another runner has taken the job over."""


class DatabaseUnavailable(TransactionTrouble):
    """The transaction could not begin, or lost to another. The job is not to blame."""


class ReservationExpired(TransactionTrouble):
    """The transaction began too late for the job's rate."""


class CommitInDoubt(TransactionTrouble):
    """The commit lost its connection, and may have gone through."""


class _EarlyCommitGuard:
    """Keeps a job from running twice if one of its statements commits, as MySQL's TRUNCATE does.

    Before such a statement, the transaction marks its own job as never to be retried. The mark is
    seen only if the transaction commits early, and then it outlasts even a crash.
    """

    def __init__(self, db: Dialect, claim: Claim) -> None:
        self._db = db
        self._claim = claim
        self._mark: str | None = None

    def execute(self, execute: Callable[..., Any], sql: Any, *rest: Any) -> Any:
        if self._db.may_commit(force_str(sql, errors="replace")):
            reason = Failure.of(GiveUp(_EARLY))
            self._mark = finish.forbid_retry(self._db, self._claim, reason) or self._mark
        return execute(sql, *rest)

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        jobs = Job.objects.using(self._db.alias)
        if error and self._mark and jobs.filter(pk=self._claim.id, errors=self._mark).exists():
            raise GiveUp(_EARLY) from error


@contextmanager
def job_transaction(
    attempt: Attempt, outcome: Outcome, write_lock: WriteLockHolder
) -> Iterator[None]:
    db, stage = dialects.current(), "begin"
    committer = None  # The driver's connection, once only the commit is left.

    def committed() -> None:
        """Runs before the handler's own callbacks, which may take any time."""
        attempt.committed = True
        write_lock.release()

    guard = _EarlyCommitGuard(db, attempt.claim)
    try:
        with guard, _begun_in_time(db, attempt, outcome):
            transaction.on_commit(committed, db.alias)
            stage = "handler"
            with kept_open(db.connection), db.connection.execute_wrapper(guard.execute):
                yield
            if was_closed_in_transaction(db.connection):
                raise TransactionManagementError(
                    "The handler closed its connection, which rolled back the job's transaction. "
                    "Remove the call of close() or close_all()."
                )
            if transaction.get_rollback(db.alias):
                raise TransactionManagementError(
                    "The handler returned with its transaction marked for rollback. To catch a "
                    "database error and go on, put `transaction.atomic()` inside the `try`."
                )
            stage = "end"
            # Last, so that a runner frozen in the handler holds no lock that stops a takeover.
            if not finish.succeed(db, [outcome]):
                raise ClaimLost
            committer = db.connection.connection
    except Error as error:
        if attempt.committed:
            raise
        if stage == "begin" or (stage == "end" and db.is_busy(error)):
            raise DatabaseUnavailable from error
        # Django may have connected anew by now.
        if committer and not (committer is db.connection.connection and db.connection.is_usable()):
            raise CommitInDoubt from error
        raise


@contextmanager
def _begun_in_time(db: Dialect, attempt: Attempt, outcome: Outcome) -> Iterator[None]:
    """On SQLite, the wait to begin a transaction can outlast a rate's reservation."""
    rate, start_by = attempt.claim.definition.options.rate, attempt.start_by
    if not db.connection.settings_dict["AUTOCOMMIT"] and not db.connection.in_atomic_block:
        db.connection.set_autocommit(True)  # Or `atomic()` would commit nothing.
    for _ in range(2):
        with db.writing():
            if not (rate and outcome.reservation) or time.monotonic() <= start_by:
                yield
                return
            # Committed by itself, since the handler may roll back.
            if not (renewed := limits.renew(db, rate, outcome.reservation)):
                break
            outcome.reservation, start_by = renewed, renewed.expires
    raise ReservationExpired
