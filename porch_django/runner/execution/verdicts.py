"""What an attempt's error means for its job. It is decided here, and the row follows."""

import logging
from contextlib import suppress

from django.db import Error

from porch_django.db import dialects
from porch_django.queue import failures, masked_logs, middleware, retries
from porch_django.queue.attempts import (
    SNOOZES,
    Attempt,
    Suspension,
)
from porch_django.queue.claims import Ending, Outcome, Standing
from porch_django.queue.lifecycle import finish
from porch_django.runner.connections.write_lock import WriteLockBusy
from porch_django.runner.execution import atomic, interruptions
from porch_django.support import logs

logger = logs.SafeLogger(__name__)

_UNREACHABLE_SECONDS = 1


def excuse(attempt: Attempt, outcome: Outcome, error: BaseException, *, called: bool) -> bool:
    """Fill in the outcome if the error is no plain failure, and say whether that is so."""
    claim = attempt.claim
    if isinstance(error, atomic.CommitInDoubt):
        # Recorded only if the row is still there, which tells that the commit failed.
        _note_failure(attempt, outcome, Ending.IN_DOUBT, error.__cause__ or error)
        message = "%s lost its connection in the commit. If that failed, attempt %d is spent."
        logger.warning(message, claim, claim.attempts + 1)
    elif attempt.lost or isinstance(error, atomic.ClaimLost):
        outcome.ending = Ending.LOST
        finish.log_refusal([claim])
    elif isinstance(error, SNOOZES):
        outcome.ending, outcome.delay = Ending.SNOOZED, error.seconds
        outcome.awaited_batch = error.batch_id if isinstance(error, Suspension) else None
    elif isinstance(error, atomic.ReservationExpired | WriteLockBusy):
        outcome.ending = Ending.UNSTARTED
    elif isinstance(error, atomic.DatabaseUnavailable):
        outcome.ending, outcome.delay = Ending.UNSTARTED, _UNREACHABLE_SECONDS
        outcome.interrupted = called
        logger.warning("%s will run again, with no attempt spent: %r", claim, error.__cause__)
    elif interruptions.caused(error, attempt):
        outcome.ending, outcome.interrupted = Ending.UNSTARTED, True
        message = "%s raised %s as its process was stopped, and will run again at no cost."
        logger.warning(message, claim, type(error).__name__)
    else:
        return False
    return True


def standing_of(attempt: Attempt) -> Standing:
    """By the job's row. In an outage, by what the runner heard a second ago."""
    with suppress(Error), middleware.untraced():
        return finish.standing(dialects.current(), attempt.claim)
    return Standing.CANCELLED if attempt.cancelled else Standing.HELD


def fail(attempt: Attempt, outcome: Outcome, error: BaseException, standing: Standing) -> bool:
    """The one place that decides whether a failure is final. Says whether to announce it."""
    if standing is Standing.DISCARDED:
        outcome.ending = Ending.DISCARDED
        logger.info("%s was discarded, and stopped with %s.", attempt.claim, type(error).__name__)
        return False
    _note_failure(attempt, outcome, Ending.FAILED, error, cancelled=standing is Standing.CANCELLED)
    outcome.exception = error
    if standing is Standing.LOST:  # This outcome will be refused.
        return False
    _log_failure(outcome)
    return True


def _note_failure(
    attempt: Attempt,
    outcome: Outcome,
    ending: Ending,
    error: BaseException,
    cancelled: bool = False,
) -> None:
    outcome.ending, outcome.failure = ending, masked_logs.failure_of(error, attempt.claim)
    outcome.delay = None if cancelled else retries.delay_for(attempt, error)


def _log_failure(outcome: Outcome) -> None:
    final = outcome.delay is None
    mail = final and not outcome.claim.definition.mails_failures
    logger.log(
        logging.ERROR if final else logging.WARNING,
        "%s failed on attempt %d, %s: %r",  # As a repr, an error's text can't forge log lines.
        outcome.claim,
        outcome.claim.attempts + 1,
        "for good" if final else f"next in {outcome.delay:.1f} s",
        failures.clip(str(outcome.failure), 300),
        exc_info=outcome.exception,
        extra={"job_failure": True, "traceback_is_stored": True, "mail_admins": mail},
    )
