"""Running one job and telling how it ended. `drain()` and the worker threads both use this."""

import logging
import math
import time
from collections.abc import Callable
from contextvars import Context
from typing import Any

from django.db.transaction import TransactionManagementError
from django.dispatch import Signal

from porch_django import internals, logs, signals
from porch_django.queue import failures, masked_logs, payloads, retries
from porch_django.queue.claims import Ending, Outcome
from porch_django.queue.control import CurrentJob, GiveUp, Run, Snooze, running
from porch_django.queue.failures import Failure
from porch_django.queue.transitions import finish
from porch_django.runner import calls
from porch_django.runner.turns import Turn, Turns

logger = logs.Guarded(__name__)
masked_logs.install()

_UNREACHABLE_SECONDS = 1


class Executor:
    def __init__(self, tidy: Callable[[], bool] = lambda: False, turn: Turn | None = None) -> None:
        """`tidy` rolls back any transaction left open, and says whether there was one."""
        self._tidy = tidy
        self._turn = turn or Turn(Turns(False, object))

    def execute(self, run: Run) -> Outcome:
        # An empty context has no time zone, language or variable of an earlier job.
        return Context().run(self._execute, run)

    def _execute(self, run: Run) -> Outcome:
        running.set(run)
        outcome = Outcome(run.claim, Ending.SUCCEEDED)
        if internals.has_receivers(signals.job_started):
            with self._turn.set_aside():
                self._announce(signals.job_started, run)
                # Or slow receivers would make a job miss every turn of a fast rate.
                run.claim.start_by += time.monotonic() - run.began
        try:
            self._attempt(run, outcome)
        except BaseException as error:
            self._tidy()
            if not run.committed:
                self._judge(run, outcome, error)
                return outcome
            logger.exception("%s committed, but then an on_commit callback failed.", run.claim)
        self._announce(signals.job_succeeded, run, value=run.returned)
        return outcome

    def _attempt(self, run: Run, outcome: Outcome) -> None:
        try:
            arguments = payloads.decode(run.claim.payload)
            if run.claim.definition.options.atomic:
                calls.call_atomically(run, arguments, outcome, self._turn)
            else:
                calls.call(run, arguments, outcome)
        finally:
            self._turn.end()
            run.deadline = math.inf  # A slow receiver must not fail a job that has ended.
            outcome.seconds = time.monotonic() - run.began
        if self._tidy():
            raise TransactionManagementError(
                "The handler left a transaction open, so its writes were rolled back. "
                "Use `with transaction.atomic():`."
            )
        if run.claim.definition.options.atomic:
            outcome.ending = Ending.COMMITTED  # In a test's transaction no commit ever comes.

    def _judge(self, run: Run, outcome: Outcome, error: BaseException) -> None:
        claim, attempt = run.claim, run.claim.attempts + 1
        outcome.value = outcome.note = None
        if isinstance(error, calls.InDoubt):
            # Recorded only if the row is still there, which tells that the commit failed.
            outcome.ending = Ending.IN_DOUBT
            outcome.failure = Failure.of(error.__cause__ or error, masked_logs.of(claim).scrub)
            outcome.delay = retries.delay_after(claim.definition, attempt)
            logger.warning(
                "%s lost its connection in the commit. If that failed, attempt %d is spent.",
                claim,
                attempt,
            )
        elif run.lost or isinstance(error, calls.ClaimLost):
            outcome.ending = Ending.LOST
            finish.log_refusal([claim])
        elif isinstance(error, Snooze):
            outcome.ending, outcome.delay = Ending.SNOOZED, error.seconds
        elif isinstance(error, calls.TooLate):
            outcome.ending = Ending.UNSTARTED
        elif isinstance(error, calls.NotItsFault):
            outcome.ending, outcome.delay = Ending.UNSTARTED, _UNREACHABLE_SECONDS
            logger.warning("%s will run again, with no attempt spent: %r", claim, error.__cause__)
        else:
            final = run.cancelled or isinstance(error, GiveUp | payloads.BadPayload)
            outcome.ending, outcome.exception = Ending.FAILED, error
            outcome.failure = Failure.of(error, masked_logs.of(claim).scrub)
            outcome.delay = None if final else retries.delay_after(claim.definition, attempt)
            _log_failure(outcome, attempt)
            self._announce(signals.job_failed, run, exception=error, final=outcome.delay is None)
            self._tidy()

    def _announce(self, signal: Signal, run: Run, **details: Any) -> None:
        if internals.has_receivers(signal):
            try:
                signal.send_robust(run.claim.definition.sender, job=CurrentJob(run), **details)
            except BaseException:  # Such as SystemExit, which send_robust lets through.
                logger.exception("A signal receiver failed for %s.", run.claim)
            self._tidy()


def _log_failure(outcome: Outcome, attempt: int) -> None:
    final = outcome.delay is None
    logger.log(
        logging.ERROR if final else logging.WARNING,
        "%s failed on attempt %d, %s: %r",  # As a repr, an error's text can't forge log lines.
        outcome.claim,
        attempt,
        "for good" if final else f"next in {outcome.delay:.1f} s",
        failures.clip(str(outcome.failure), 300),
        exc_info=outcome.exception,
        extra={"traceback_is_stored": True},
    )
