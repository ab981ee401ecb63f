"""Calling a handler, so that it ends as it would in a program of its own."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from porch_django.queue.attempts import SNOOZES, Attempt, GiveUp, RetryAfter, Snooze, Suspension
from porch_django.runner.execution import event_loop, forks
from porch_django.support import tenants
from porch_django.support.internals.workers import OwnSyncThread, forget_running_loop

T = TypeVar("T")


class _TenantThread(ThreadPoolExecutor):
    """For the ORM calls under a sync handler's `asyncio.run()`, which would start in public."""

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        return super().submit(tenants.carry(fn), *args, **kwargs)


def call(attempt: Attempt, arguments: dict[str, Any]) -> Any:
    try:
        if attempt.claim.definition.is_async:
            return event_loop.get().call(acall, attempt, arguments)
        return _call_sync(attempt, arguments)
    finally:
        forget_running_loop()


def _call_sync(attempt: Attempt, arguments: dict[str, Any]) -> Any:
    try:
        with OwnSyncThread(executor=_TenantThread(1) if tenants.in_use() else None):
            return forks.call(attempt.claim.definition.call, arguments)
    except BaseException as error:
        return _end(attempt, arguments, error)


async def acall(attempt: Attempt, arguments: dict[str, Any]) -> Any:
    # In this task and no new one: SystemExit in a task that nothing wraps would stop the loop.
    definition, loop = attempt.claim.definition, asyncio.get_running_loop()
    task, inside = asyncio.current_task(), True
    assert task is not None

    def stop() -> None:
        if inside:
            attempt.saw_stop = True
            task.cancel()

    attempt.interrupt = lambda: loop.call_soon_threadsafe(stop)
    if attempt.cancelled:
        attempt.interrupt()
    timer = loop.call_later(timeout, stop) if (timeout := attempt.claim.timeout) else None
    try:
        tenants.activate(tenants.current())  # For code that reads `connection.tenant` on the loop.
        return await definition.call(**arguments)
    except BaseException as error:
        return _end(attempt, arguments, error)
    finally:
        inside = False
        if timer:
            timer.cancel()


def _end(attempt: Attempt, arguments: dict[str, Any], error: BaseException) -> None:
    """Raise what the error stands for, or return if that is a success."""
    if isinstance(error, SystemExit) and error.code in (0, None):
        return
    if isinstance(error, asyncio.CancelledError) and attempt.saw_stop:
        raise attempt.stop_error() from error
    if isinstance(error, TypeError):
        attempt.claim.definition.check_arguments(arguments)  # Python names only the first.
    if isinstance(error, BaseExceptionGroup):
        _raise_steering(error)
    raise  # The caller is handling it.


def _raise_steering(group: BaseExceptionGroup[Any]) -> None:
    """A `TaskGroup` wraps what its tasks raise. A snooze must not hide another task's failure."""
    members = _members(group)
    for member in members:
        if isinstance(member, GiveUp):
            raise GiveUp(str(member)) from group
    if waits := [member.seconds for member in members if isinstance(member, RetryAfter)]:
        raise RetryAfter(max(waits)) from group
    if all(isinstance(member, SNOOZES) for member in members):
        if steps := [member for member in members if isinstance(member, Suspension)]:
            first = min(steps, key=lambda step: step.seconds)  # Its next run waits for the rest.
            raise Suspension(first.seconds, first.batch_id) from group
        raise Snooze(max(member.seconds for member in members)) from group


def _members(error: BaseException) -> list[Any]:
    if isinstance(error, BaseExceptionGroup):
        return [member for part in error.exceptions for member in _members(part)]
    return [error]
