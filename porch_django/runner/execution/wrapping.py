"""The middleware around one attempt."""

import time
from contextlib import AbstractContextManager
from contextvars import Context, copy_context

from asgiref.sync import sync_to_async
from django.db.transaction import TransactionManagementError

from porch_django.db import dialects
from porch_django.queue import failures, middleware
from porch_django.queue.attempts import Attempt, CurrentJob
from porch_django.runner.connections.write_lock import WriteLockBusy, WriteLockHolder
from porch_django.runner.execution.atomic import TransactionTrouble
from porch_django.support import internals, logs

logger = logs.SafeLogger(__name__)


class Wrapping:
    """Not an `ExitStack`, in which a middleware could swallow a failure or undo a success."""

    def __init__(self, attempt: Attempt, write_lock: WriteLockHolder) -> None:
        self._attempt = attempt
        self._write_lock = write_lock
        self._entered: list[AbstractContextManager[object]] = []
        self._context = Context()

    def __enter__(self) -> None:
        began = time.monotonic()
        try:
            with self._write_lock.released():
                self._enter_each()
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        self._attempt.start_by += time.monotonic() - began

    def _enter_each(self) -> None:
        job, atomic = CurrentJob(self._attempt), self._attempt.claim.definition.options.atomic
        before = atomic and internals.innermost_atomic(dialects.current().connection)
        for run in middleware.hooks("run"):
            manager = run(job)
            manager.__enter__()
            self._entered.append(manager)
        if atomic and internals.innermost_atomic(dialects.current().connection) is not before:
            raise TransactionManagementError(
                "A middleware opened a transaction around an atomic job, which must commit by "
                "itself. Have it pass over such jobs."
            )

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None or self._attempt.committed:
            self._exit_after_success()
        elif (latest := self._exit_after(error)) is not error and not isinstance(
            error, TransactionTrouble | WriteLockBusy
        ):
            raise latest

    def _exit_after_success(self) -> None:
        while self._entered:
            try:
                self._entered.pop().__exit__(None, None, None)
            except BaseException as error:
                logger.exception("%s succeeded, but then a middleware failed.", self._attempt.claim)
                failures.release_frames(error)

    def _exit_after(self, error: BaseException) -> BaseException:
        """A middleware may replace the error, as by turning it into a `Snooze`."""
        while self._entered:
            try:
                self._entered.pop().__exit__(type(error), error, error.__traceback__)
            except BaseException as raised:
                error = raised
        return error

    # On the event loop. Middleware may query, so it runs on a thread. A context variable can be
    # reset only in the context that set it, so both halves share one.

    async def __aenter__(self) -> None:
        await sync_to_async(self._enter_in_own_context)()

    def _enter_in_own_context(self) -> None:
        self._context = copy_context()
        self._context.run(self.__enter__)
        for variable, value in self._context.items():
            variable.set(value)  # For the handler: `sync_to_async` carries these back to it.

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        await sync_to_async(self.__exit__, context=self._context)(kind, error, traceback)
