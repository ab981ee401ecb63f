"""One attempt at one job, step by step. `drain()` and the worker threads both use this."""

import inspect
import math
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import Any

from asgiref.sync import sync_to_async
from django.db import Error
from django.db.transaction import TransactionManagementError
from django.dispatch import Signal

from porch_django import signals
from porch_django.queue import failures, masked_logs, middleware
from porch_django.queue.attempts import (
    Attempt,
    CurrentJob,
    GiveUp,
    current_attempt,
)
from porch_django.queue.claims import Claim, Ending, Outcome
from porch_django.queue.codec import payloads
from porch_django.runner.connections.write_lock import WriteLockHolder
from porch_django.runner.execution import atomic, handler_calls, tenancy, verdicts
from porch_django.runner.execution.sync_threads import Borrower
from porch_django.runner.execution.wrapping import Wrapping
from porch_django.support import internals, logs, tenants

logger = logs.SafeLogger(__name__)
masked_logs.install()

_NOTHING = nullcontext()


class Executor:
    __slots__ = (
        *("_attempt", "_called", "_definition", "_outcome"),
        *("_returned", "_tidy", "_write_lock"),
    )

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
        self._called = False  # Whether it got as far as the handler.
        self._returned: object = None
        self._tidy = tidy
        self._write_lock = write_lock or WriteLockHolder(None)

    def run(self, activate: tenancy.Activate = tenants.activate) -> Outcome:
        """On a worker's thread, or `drain()`'s. Call it in a context of the job's own."""
        current_attempt.set(self._attempt)
        if tenants.in_use() and not self._enter_tenant(activate):
            return self._outcome
        if self._attempt.claim.cancelled:
            return self._skip()
        self._announce_start()
        try:
            with self._middleware():
                self._perform()
            self._check_no_transaction_is_open()
        except BaseException as error:
            self._settle_error(error)
        else:
            self._settle_success()
        return self._outcome

    def _perform(self) -> None:
        try:
            arguments = payloads.decode(self._attempt.claim.payload)
            with self._transaction():
                self._start_clock()
                self._accept(handler_calls.call(self._attempt, arguments))
        finally:
            self._write_lock.release()
            self._stop_clock()

    async def arun(self, borrower: Borrower) -> Outcome:
        """The same steps on the event loop. Those that may block go to a borrowed thread."""
        if tenants.in_use() and not await sync_to_async(self._enter_tenant)(borrower.activate):
            return self._outcome
        if self._attempt.claim.cancelled:
            return await sync_to_async(self._skip)()
        if internals.has_receivers(signals.job_started):
            await sync_to_async(self._announce_start)()
        try:
            async with self._middleware():
                await self._aperform(borrower)
            if borrower.active:
                await sync_to_async(self._check_no_transaction_is_open)()
        except BaseException as error:
            await sync_to_async(self._settle_error)(error)
        else:
            if internals.has_receivers(signals.job_succeeded):
                await sync_to_async(self._settle_success)()
        return self._outcome

    async def _aperform(self, borrower: Borrower) -> None:
        try:
            arguments = payloads.decode(self._attempt.claim.payload)
            self._start_clock()
            self._accept(await handler_calls.acall(self._attempt, arguments))
        finally:
            if borrower.busy:  # A cancelled call goes on, and the next attempt must not overlap it.
                await sync_to_async(bool)()
            self._stop_clock()

    def _skip(self) -> Outcome:
        """Fail a job that was cancelled too late for its last run to know."""
        self._write_lock.release()
        try:
            self._definition.skip()
            raise failures.Cancelled
        except BaseException as error:
            self._settle_error(error)
        return self._outcome

    # Up to the handler's return

    def _enter_tenant(self, activate: tenancy.Activate) -> bool:
        try:
            tenancy.enter(self._attempt, activate)
        except BaseException as error:
            self._settle_error(error)
            return False
        return True

    def _announce_start(self) -> None:
        if internals.has_receivers(signals.job_started):
            with self._write_lock.released():
                self._announce(signals.job_started)
                # Or slow receivers would outlast every reservation of a fast rate.
                self._attempt.start_by += time.monotonic() - self._attempt.began

    def _middleware(self) -> Any:
        return Wrapping(self._attempt, self._write_lock) if middleware.hooks("run") else _NOTHING

    def _transaction(self) -> Any:
        if self._definition.options.atomic:
            return atomic.job_transaction(self._attempt, self._outcome, self._write_lock)
        return _NOTHING

    def _start_clock(self) -> None:
        self._called, self._outcome.reservation = True, None
        if timeout := self._attempt.claim.timeout:
            self._attempt.deadline = time.monotonic() + timeout

    def _accept(self, value: Any) -> None:
        attempt = self._attempt
        # One that saw the request to stop may have returned early. One that didn't has done its
        # work, which only a transaction can take back.
        undone = self._definition.options.atomic and attempt.is_stopped()
        if attempt.saw_stop or attempt.lost or undone:
            raise attempt.stop_error()
        if attempt.journal and attempt.journal.suspension:
            raise attempt.journal.suspension
        if value is not None and inspect.iscoroutine(value):
            value.close()
            raise TypeError(
                "The handler returned a coroutine and ran none of it. Is an async function under "
                "a sync decorator?"
            )
        self._returned = value
        self._outcome.has_steps = attempt.journal is not None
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
                "Commit it, or use `with transaction.atomic():`."
            )

    # From there to the outcome

    def _settle_success(self) -> None:
        if self._definition.options.atomic:
            self._outcome.ending = Ending.COMMITTED
        self._announce(signals.job_succeeded, value=self._returned)

    def _settle_error(self, error: BaseException) -> None:
        outcome = self._outcome
        self._tidy()
        if journal := self._attempt.journal:
            with suppress(Error, GiveUp, failures.Cancelled):  # Its next run repeats a little.
                journal.close()
            self._tidy()
        outcome.value = outcome.note = None
        if self._attempt.committed:
            logger.exception("%s committed, but then an on_commit callback failed.", outcome.claim)
            self._settle_success()
        elif not verdicts.excuse(self._attempt, outcome, error, called=self._called):
            self._fail(error)
        if not outcome.exception:
            failures.release_frames(error)

    def _fail(self, error: BaseException) -> None:
        standing = verdicts.standing_of(self._attempt)
        self._tidy()
        if verdicts.fail(self._attempt, self._outcome, error, standing):
            self._announce(signals.job_failed, exception=error, final=self._outcome.delay is None)
        self._tidy()

    def _announce(self, signal: Signal, **details: Any) -> None:
        if internals.has_receivers(signal):
            try:
                job = CurrentJob(self._attempt)
                signal.send_robust(self._definition.sender, job=job, **details)
            except BaseException:  # Such as SystemExit, which send_robust lets through.
                logger.exception("A signal receiver failed for %s.", self._attempt.claim)
            self._tidy()


def failed_outside_handler(claim: Claim, error: BaseException) -> Outcome:
    """Without an outcome, the job would stay claimed for the runner's lifetime."""
    logger.error("%s failed outside its handler.", claim, exc_info=error)
    return Outcome(claim, Ending.FAILED, delay=60, failure=masked_logs.failure_of(error, claim))
