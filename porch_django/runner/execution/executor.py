"""One attempt at one job, step by step. `drain()` and the worker threads both use this."""

import asyncio
import inspect
import logging
import math
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from contextvars import Context
from typing import Any

from asgiref.sync import async_to_sync
from django.db.transaction import TransactionManagementError
from django.dispatch import Signal

from porch_django import signals
from porch_django.queue import failures, masked_logs, retries
from porch_django.queue.attempts import Attempt, CurrentJob, GiveUp, Snooze, current_attempt
from porch_django.queue.claims import Ending, Outcome
from porch_django.queue.codec import payloads
from porch_django.queue.lifecycle import finish
from porch_django.runner.connections.write_lock import WriteLockHolder
from porch_django.runner.execution import atomic, forks
from porch_django.support import internals, logs

logger = logs.SafeLogger(__name__)
masked_logs.install()

_UNREACHABLE_SECONDS = 1
_NO_TRANSACTION = nullcontext()


class Executor:
    __slots__ = ("_attempt", "_definition", "_outcome", "_returned", "_tidy", "_write_lock")

    def __init__(
        self,
        attempt: Attempt,
        tidy: Callable[[], bool] = lambda: False,
        write_lock: WriteLockHolder | None = None,
    ) -> None:
        """`tidy` rolls back any transaction left open, and says whether there was one."""
        self._attempt = attempt
        self._definition = attempt.claim.definition
        self._outcome = Outcome(attempt.claim, Ending.SUCCEEDED, attempt.claim.reservation)
        self._returned: object = None
        self._tidy = tidy
        self._write_lock = write_lock or WriteLockHolder(None)

    def run(self) -> Outcome:
        # An empty context has no time zone, language or variable of an earlier job.
        Context().run(self._run)
        return self._outcome

    def _run(self) -> None:
        current_attempt.set(self._attempt)
        self._announce_start()
        try:
            self._perform()
            self._check_no_transaction_is_open()
        except BaseException as error:
            self._settle_error(error)
        else:
            self._settle_success()

    def _perform(self) -> None:
        try:
            arguments = payloads.decode(self._attempt.claim.payload)
            with self._transaction():
                self._start_clock()
                value = self._call(arguments)
                self._check_not_stopped()
                self._keep(value)
        finally:
            self._write_lock.release()
            self._stop_clock()

    # Up to the handler's return

    def _announce_start(self) -> None:
        if internals.has_receivers(signals.job_started):
            with self._write_lock.released():
                self._announce(signals.job_started)
                # Or slow receivers would outlast every reservation of a fast rate.
                self._attempt.start_by += time.monotonic() - self._attempt.began

    def _transaction(self) -> Any:
        if self._definition.options.atomic:
            return atomic.job_transaction(self._attempt, self._outcome, self._write_lock)
        return _NO_TRANSACTION

    def _start_clock(self) -> None:
        self._outcome.reservation = None
        if self._definition.timeout:
            self._attempt.deadline = time.monotonic() + self._definition.timeout

    def _call(self, arguments: dict[str, Any]) -> Any:
        try:
            if self._definition.is_async:
                # Not asyncio.run, which would send every job's ORM calls through one shared thread.
                return async_to_sync(self._await)(arguments)
            return forks.call(self._definition.call, arguments)
        except TypeError:
            self._definition.check_arguments(arguments)  # Python names only the first wrong one.
            raise
        except asyncio.CancelledError:
            self._check_not_stopped()
            raise

    async def _await(self, arguments: dict[str, Any]) -> Any:
        # In this task and no new one: SystemExit in a task that nothing wraps would end the loop.
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task is not None

        def interrupt() -> None:
            with suppress(RuntimeError):  # The loop has just closed.
                loop.call_soon_threadsafe(task.cancel)

        self._attempt.interrupt = interrupt
        if self._attempt.cancelled:
            task.cancel()
        if self._definition.timeout:
            loop.call_later(self._definition.timeout, task.cancel)
        return await self._definition.call(**arguments)

    def _check_not_stopped(self) -> None:
        """A handler that was told to stop may have returned early, so its work isn't done."""
        if self._attempt.cancelled:
            raise failures.Cancelled
        if self._definition.timeout and time.monotonic() >= self._attempt.deadline:
            raise TimeoutError(f"It ran past its timeout of {self._definition.timeout:g} s.")

    def _keep(self, value: Any) -> None:
        if value is not None and inspect.iscoroutine(value):
            value.close()
            raise TypeError(
                "The handler returned a coroutine and ran none of it. Is an async function under "
                "a sync decorator?"
            )
        self._returned = value
        if self._attempt.claim.keeps_result:
            try:
                hint = self._definition.parameters.returns
                self._outcome.value = payloads.encode_value(value, hint)
            except Exception as error:
                self._outcome.note = failures.clip(str(error), 1000)

    def _stop_clock(self) -> None:
        self._attempt.deadline = math.inf  # A slow receiver must not fail a job that has ended.
        self._outcome.seconds = time.monotonic() - self._attempt.began

    def _check_no_transaction_is_open(self) -> None:
        if self._tidy():
            raise TransactionManagementError(
                "The handler left a transaction open, so its writes were rolled back. "
                "Use `with transaction.atomic():`."
            )

    # From there to the outcome

    def _settle_success(self) -> None:
        if self._definition.options.atomic:
            self._outcome.ending = Ending.COMMITTED
        self._announce(signals.job_succeeded, value=self._returned)

    def _settle_error(self, error: BaseException) -> None:
        outcome, claim = self._outcome, self._attempt.claim
        self._tidy()
        outcome.value = outcome.note = None
        if self._attempt.committed:
            logger.exception("%s committed, but then an on_commit callback failed.", claim)
            self._settle_success()
        elif isinstance(error, atomic.CommitInDoubt):
            # Recorded only if the row is still there, which tells that the commit failed.
            self._note_failure(Ending.IN_DOUBT, error.__cause__ or error, final=False)
            message = "%s lost its connection in the commit. If that failed, attempt %d is spent."
            logger.warning(message, claim, claim.attempts + 1)
        elif self._attempt.lost or isinstance(error, atomic.ClaimLost):
            outcome.ending = Ending.LOST
            finish.log_refusal([claim])
        elif isinstance(error, Snooze):
            outcome.ending, outcome.delay = Ending.SNOOZED, error.seconds
        elif isinstance(error, atomic.ReservationExpired):
            outcome.ending = Ending.UNSTARTED
        elif isinstance(error, atomic.DatabaseUnavailable):
            outcome.ending, outcome.delay = Ending.UNSTARTED, _UNREACHABLE_SECONDS
            logger.warning("%s will run again, with no attempt spent: %r", claim, error.__cause__)
        else:
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        final = self._attempt.cancelled or isinstance(error, GiveUp | payloads.BadPayload)
        self._note_failure(Ending.FAILED, error, final=final)
        self._outcome.exception = error
        _log_failure(self._outcome)
        self._announce(signals.job_failed, exception=error, final=self._outcome.delay is None)
        self._tidy()

    def _note_failure(self, ending: Ending, error: BaseException, *, final: bool) -> None:
        outcome, claim = self._outcome, self._attempt.claim
        outcome.ending, outcome.failure = ending, masked_logs.failure_of(error, claim)
        outcome.delay = None if final else retries.delay_after(claim.definition, claim.attempts + 1)

    def _announce(self, signal: Signal, **details: Any) -> None:
        if internals.has_receivers(signal):
            try:
                job = CurrentJob(self._attempt)
                signal.send_robust(self._definition.sender, job=job, **details)
            except BaseException:  # Such as SystemExit, which send_robust lets through.
                logger.exception("A signal receiver failed for %s.", self._attempt.claim)
            self._tidy()


def _log_failure(outcome: Outcome) -> None:
    final = outcome.delay is None
    logger.log(
        logging.ERROR if final else logging.WARNING,
        "%s failed on attempt %d, %s: %r",  # As a repr, an error's text can't forge log lines.
        outcome.claim,
        outcome.claim.attempts + 1,
        "for good" if final else f"next in {outcome.delay:.1f} s",
        failures.clip(str(outcome.failure), 300),
        exc_info=outcome.exception,
        extra={"traceback_is_stored": True},
    )
