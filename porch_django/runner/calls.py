"""Calling a handler: as it is, in an event loop, or in the transaction that ends its job."""

import asyncio
import inspect
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from asgiref.sync import async_to_sync
from django.db import Error, transaction
from django.db.transaction import TransactionManagementError

from porch_django.queue import dialects, failures, limits, payloads
from porch_django.queue.claims import Claim, Ending, Outcome
from porch_django.queue.control import Run
from porch_django.queue.dialects.base import Dialect
from porch_django.queue.failures import Cancelled
from porch_django.queue.transitions import finish
from porch_django.runner import forks
from porch_django.runner.turns import Turn


class ClaimLost(Exception):
    pass


class NotItsFault(Exception):
    """The job's transaction could not begin, or lost to another."""


class TooLate(Exception):
    """The job missed its rate's turn."""


class InDoubt(Exception):
    """The commit lost its connection, and may have gone through."""


def call(run: Run, arguments: dict[str, Any], outcome: Outcome) -> None:
    definition = run.claim.definition
    run.claim.unused_turn = None
    if definition.timeout:
        run.deadline = time.monotonic() + definition.timeout
    try:
        if definition.is_async:
            # Not asyncio.run, which would send every job's ORM calls through one shared thread.
            value = async_to_sync(_await)(run, arguments)
        else:
            value = forks.call(definition.call, arguments)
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
            outcome.value = payloads.encode_value(value, definition.parameters.returns)
        except Exception as error:
            outcome.note = failures.clip(str(error), 1000)
    run.returned = value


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
    return await definition.call(**arguments)


def call_atomically(run: Run, arguments: dict[str, Any], outcome: Outcome, turn: Turn) -> None:
    db, stage, committer = dialects.current(), "begin", None

    def committed() -> None:
        """Runs before the handler's own callbacks, which may take any time."""
        outcome.ending = Ending.COMMITTED
        run.committed = True
        turn.end()

    try:
        with _begun_in_time(db, run.claim):
            transaction.on_commit(committed, db.alias)
            stage = "handler"
            call(run, arguments, outcome)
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
        if run.committed:
            raise
        if stage == "begin" or (stage == "end" and db.is_busy(error)):
            raise NotItsFault from error
        # Django may have connected anew by now.
        if committer and not (committer is db.connection.connection and db.connection.is_usable()):
            raise InDoubt from error
        raise


@contextmanager
def _begun_in_time(db: Dialect, claim: Claim) -> Iterator[None]:
    """The job's transaction. On SQLite, the wait to begin it can outlast a rate's turn."""
    for _ in range(2):
        with db.writing():
            if not claim.unused_turn or time.monotonic() <= claim.start_by:
                yield
                return
            # Committed by itself, since the handler may roll back.
            if not limits.renew_turn(db, claim):
                break
    raise TooLate
