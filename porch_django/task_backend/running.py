"""The runner's side: a Task as a kind of job, with Django's signals around each run."""

from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from asgiref.sync import iscoroutinefunction, sync_to_async
from django.db import Error
from django.dispatch import receiver
from django.utils import timezone

from porch_django import signals
from porch_django.db import dialects
from porch_django.models import Job
from porch_django.queue.attempts import Snooze, current, current_attempt
from porch_django.queue.codec import payloads
from porch_django.queue.definitions.definition import Definition
from porch_django.queue.definitions.options import Options
from porch_django.queue.failures import Failure
from porch_django.support import internals
from porch_django.task_backend import packages, rows
from porch_django.task_backend.backend import TaskBackend
from porch_django.task_backend.packages import Package

_ONE_ATTEMPT = Options(keep=True, max_attempts=1)
_UNREACHABLE_SECONDS = 1


@dataclass(slots=True)
class _Attempt:
    package: Package
    backend: TaskBackend
    result: Any


# Each job runs in a context of its own, so this is set only while a task is the job.
_attempt: ContextVar[_Attempt] = ContextVar("porch_task_attempt")


def find(kind: str) -> Definition:
    _backends(packages.PRIMARY)  # First: a project that doesn't use the backend imports no path.
    return TaskDefinition(kind, *rows.task_named(kind))


def _backends(package: Package) -> dict[str, TaskBackend]:
    ours = {b.alias: b for b in package.backends.all() if isinstance(b, TaskBackend)}
    if not ours:
        raise LookupError("No backend in the TASKS setting is porch's.")
    for backend in ours.values():
        backend.max_attempts  # noqa: B018 (a bad value should hold tasks back, not fail them)
    return ours


class TaskDefinition(Definition):
    def __init__(self, kind: str, package: Package, task: Any) -> None:
        self._package, self._task = package, task
        run = self._arun if iscoroutinefunction(task.func) else self._run
        super().__init__(kind, run, _ONE_ATTEMPT)
        self.sender = task
        self.mails_failures = package.mails_failures

    def _run(self, /, **stored: Any) -> Any:
        args, kwargs = self._begin()
        return _storable(self._task.func(*args, **kwargs))

    async def _arun(self, /, **stored: Any) -> Any:
        args, kwargs = await sync_to_async(self._begin)()
        return _storable(await self._task.func(*args, **kwargs))

    def skip(self) -> None:
        self._load()  # For `task_finished`.

    def _begin(self) -> tuple[list[Any], dict[str, Any]]:
        attempt = self._load()
        package, result = attempt.package, attempt.result
        package.signals.task_started.send_robust(type(attempt.backend), task_result=result)
        context = [package.base.TaskContext(task_result=result)] if self._task.takes_context else []
        return [*context, *result.args], result.kwargs

    def _load(self) -> _Attempt:
        package, task = self._package, self._task
        try:
            row = Job.objects.using(dialects.alias()).get(pk=current().id)
        except (Error, Job.DoesNotExist) as error:
            # The task has not started, so this must not cost it what may be its only attempt.
            raise Snooze(_UNREACHABLE_SECONDS) from error
        result, ours = rows.read(row, package, task), _backends(package)
        backend = ours.get(result.backend) or next(iter(ours.values()))
        limit = getattr(task, "max_attempts", None) or backend.max_attempts
        # One task can be enqueued on several backends, so each run brings its own attempts.
        current_attempt.get().options = replace(_ONE_ATTEMPT, max_attempts=limit)
        _attempt.set(_Attempt(package, backend, result))
        return _attempt.get()


def _storable(value: Any) -> Any:
    """As in Django, a return value that JSON can't hold fails the task."""
    try:
        value = rows.as_json(_attempt.get().result, value, "The return value")
        payloads.encode_value(value)
    except Exception:
        # Its work is done, and another run would repeat it.
        current_attempt.get().options = _ONE_ATTEMPT
        raise
    return value


@receiver(signals.job_succeeded)
def _succeeded(*, value: Any, **details: Any) -> None:
    if attempt := _attempt.get(None):
        internals.set_return_value(attempt.result, value)
        _finish(attempt, "SUCCESSFUL")


@receiver(signals.job_failed)
def _failed(*, exception: BaseException, final: bool, **details: Any) -> None:
    # The runner is still handling the exception, where Django's own receiver looks for it.
    if final and (attempt := _attempt.get(None)):
        attempt.result.errors.append(rows.error_of(attempt.package, Failure.of(exception)))
        _finish(attempt, "FAILED")


def _finish(attempt: _Attempt, status: str) -> None:
    # In place, as Django's backends do it: a task's context holds this same frozen object.
    object.__setattr__(attempt.result, "status", attempt.package.base.TaskResultStatus(status))
    object.__setattr__(attempt.result, "finished_at", timezone.now())
    attempt.package.signals.task_finished.send_robust(
        type(attempt.backend), task_result=attempt.result
    )
