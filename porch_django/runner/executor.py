"""Running one job and telling how it ended. `drain()` and the worker threads both use this."""

import asyncio
import inspect
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from typing import Any

from asgiref.sync import async_to_sync
from django.db import Error, transaction
from django.db.transaction import TransactionManagementError
from django.dispatch import Signal

from porch_django import internals, signals
from porch_django.queue import dialects, failures, payloads, retries
from porch_django.queue.claims import Ending, Outcome
from porch_django.queue.control import CurrentJob, GiveUp, Run, Snooze, running
from porch_django.queue.failures import Cancelled, Failure
from porch_django.queue.transitions import finish
from porch_django.runner import forks

logger = logging.getLogger(__name__)

_UNREACHABLE_SECONDS = 1


class _ClaimLost(Exception):
    pass


class _NotItsFault(Exception):
    """One of porch's own statements failed."""


class Executor:
    def __init__(self, tidy: Callable[[], bool] = lambda: False) -> None:
        """`tidy` rolls back any transaction left open, and says whether there was one."""
        self._tidy = tidy

    def execute(self, run: Run) -> Outcome:
        # An empty context has no time zone, language or variable of an earlier job.
        return Context().run(self._execute, run)

    def _execute(self, run: Run) -> Outcome:
        running.set(run)
        outcome = Outcome(run.claim, Ending.SUCCEEDED)
        self._announce(signals.job_started, run)
        try:
            value = self._attempt(run, outcome)
        except BaseException as error:
            self._tidy()
            outcome.seconds = time.monotonic() - run.began
            if outcome.ending is not Ending.COMMITTED:
                self._judge(run, outcome, error)
                return outcome
            logger.exception("%s committed, but then an on_commit callback failed.", run.claim)
            value = None
        else:
            outcome.seconds = time.monotonic() - run.began
        self._announce(signals.job_succeeded, run, value=value)
        return outcome

    def _attempt(self, run: Run, outcome: Outcome) -> Any:
        arguments = payloads.decode(run.claim.payload)
        if run.claim.definition.options.atomic:
            value = _call_atomically(run, arguments, outcome)
        else:
            value = _call(run, arguments, outcome)
        if self._tidy():
            raise TransactionManagementError(
                "The handler left a transaction open, so its writes were rolled back. "
                "Use `with transaction.atomic():`."
            )
        if run.claim.definition.options.atomic:
            outcome.ending = Ending.COMMITTED  # In a test's transaction no commit ever comes.
        return value

    def _judge(self, run: Run, outcome: Outcome, error: BaseException) -> None:
        claim, attempt = run.claim, run.claim.attempts + 1
        outcome.value = outcome.note = None
        if run.lost or isinstance(error, _ClaimLost):
            outcome.ending = Ending.LOST
            finish.log_refusal([claim])
        elif isinstance(error, Snooze):
            outcome.ending, outcome.delay = Ending.SNOOZED, error.seconds
        elif isinstance(error, _NotItsFault):
            outcome.ending, outcome.delay = Ending.UNSTARTED, _UNREACHABLE_SECONDS
            logger.warning(
                "%s will run again unless it committed, with no attempt spent: %r",
                claim,
                error.__cause__,
            )
        else:
            final = run.cancelled or isinstance(error, GiveUp | payloads.BadPayload)
            outcome.ending, outcome.exception = Ending.FAILED, error
            outcome.failure = Failure.of(error)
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


def _call(run: Run, arguments: dict[str, Any], outcome: Outcome) -> Any:
    definition = run.claim.definition
    if definition.timeout:
        run.deadline = time.monotonic() + definition.timeout
    try:
        if definition.is_async:
            # Not asyncio.run, which would send every job's ORM calls through one shared thread.
            value = async_to_sync(_await)(run, arguments)
        else:
            value = forks.call(definition.function, arguments)
    except TypeError:
        definition.check_arguments(arguments)  # Python would name only the first that is wrong.
        raise
    except asyncio.CancelledError:
        _raise_if_stopped(run)
        raise
    if run.cancelled or definition.timeout:
        _raise_if_stopped(run)
    if value is not None and inspect.iscoroutine(value):
        value.close()
        raise TypeError(
            "The handler returned a coroutine and ran none of it. Is an async function under "
            "a sync decorator?"
        )
    if run.claim.keeps_result:
        try:
            outcome.value = payloads.encode_value(value)
        except Exception as error:
            outcome.note = failures.clip(str(error), 1000)
    return value


def _raise_if_stopped(run: Run) -> None:
    """A handler that was told to stop may have returned early, so its work can't count as done."""
    if run.cancelled:
        raise Cancelled
    if time.monotonic() >= run.deadline:
        raise TimeoutError(f"It ran past its timeout of {run.claim.definition.timeout:g} s.")


async def _await(run: Run, arguments: dict[str, Any]) -> Any:
    definition, loop = run.claim.definition, asyncio.get_running_loop()
    # In this task and no new one: SystemExit in a task that nothing wraps would end the loop.
    task = asyncio.current_task()
    assert task is not None

    def interrupt() -> None:
        with suppress(RuntimeError):  # The loop has just closed.
            loop.call_soon_threadsafe(task.cancel)

    run.interrupt = interrupt
    if run.cancelled:
        task.cancel()
    if definition.timeout:
        loop.call_later(definition.timeout, task.cancel)
    return await definition.function(**arguments)


def _call_atomically(run: Run, arguments: dict[str, Any], outcome: Outcome) -> Any:
    db, stage, committer = dialects.current(), "begin", None

    def committed() -> None:
        outcome.ending = Ending.COMMITTED

    try:
        with db.writing():
            transaction.on_commit(committed, db.alias)
            stage = "handler"
            value = _call(run, arguments, outcome)
            if transaction.get_rollback(db.alias):
                raise TransactionManagementError(
                    "The handler returned with its transaction marked for rollback. To catch a "
                    "database error and go on, put `transaction.atomic()` inside the `try`."
                )
            stage = "end"
            # Last, so that a runner frozen in the handler holds no lock that stops a takeover.
            if not finish.succeed(db, [outcome]):
                raise _ClaimLost
            committer = db.connection.connection
    except Error as error:
        # A commit that lost its connection may have gone through. If it did the row is gone, and
        # handing the job back changes nothing. Django may have connected anew by now.
        in_doubt = committer is not None and (
            committer is not db.connection.connection or not db.connection.is_usable()
        )
        if stage == "begin" or (stage == "end" and db.is_busy(error)) or in_doubt:
            raise _NotItsFault from error
        raise
    return value
