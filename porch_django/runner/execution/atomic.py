"""The transaction of an `atomic=True` job, in which its writes and its row's deletion commit."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import Error, transaction
from django.db.transaction import TransactionManagementError

from porch_django.db import dialects
from porch_django.db.base import Dialect
from porch_django.queue import limits
from porch_django.queue.attempts import Attempt
from porch_django.queue.claims import Outcome
from porch_django.queue.lifecycle import finish
from porch_django.runner.connections.write_lock import WriteLockHolder


class ClaimLost(Exception):
    """Another runner has taken the job over."""


class DatabaseUnavailable(Exception):
    """The transaction could not begin, or lost to another. The job is not to blame."""


class ReservationExpired(Exception):
    """The transaction began too late for the job's rate."""


class CommitInDoubt(Exception):
    """The commit lost its connection, and may have gone through."""


@contextmanager
def job_transaction(
    attempt: Attempt, outcome: Outcome, write_lock: WriteLockHolder
) -> Iterator[None]:
    db, stage, committer = dialects.current(), "begin", None

    def committed() -> None:
        """Runs before the handler's own callbacks, which may take any time."""
        attempt.committed = True
        write_lock.release()

    try:
        with _begun_in_time(db, attempt, outcome):
            transaction.on_commit(committed, db.alias)
            stage = "handler"
            yield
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
