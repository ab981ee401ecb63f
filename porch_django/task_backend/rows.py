"""A task as a row of porch's tables, and that row as a `TaskResult`."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.utils import timezone
from django.utils.datastructures import MultiValueDict
from django.utils.module_loading import import_string

from porch_django import conf
from porch_django.models import Job, KeptResult
from porch_django.queue import failures
from porch_django.queue.codec import payloads, refusals
from porch_django.queue.definitions import names
from porch_django.support import clock, internals
from porch_django.task_backend import packages
from porch_django.task_backend.packages import Package

DEFAULT_ALIAS = "default"
_STATUSES = {
    "waiting": "READY",
    "running": "RUNNING",
    "succeeded": "SUCCESSFUL",
    "failed": "FAILED",
    "discarded": "FAILED",
}


class NotATask(LookupError):
    pass


def task_named(kind: str) -> tuple[Package, Any]:
    """The Task behind a kind. Whatever else a stored path may name is never called."""
    path = names.task_path(kind)
    # Importing a `__main__` module would run a program.
    if not path or "__main__" in path.split("."):
        raise NotATask(f"{path or kind!r} is not the path of a Task that a runner can import.")
    try:
        task = import_string(path)
    except (Exception, SystemExit) as error:
        raise NotATask(f"{path!r} can't be imported: {error!r}.") from error
    if not (package := packages.of(task)):
        raise NotATask(f"{path!r} names a {type(task).__name__}, not a Task.")
    return package, task


def as_json(result: Any, value: Any, subject: str) -> Any:
    """The value as a JSON column would give it back, by the rules of the result's package."""
    _check(value, subject)
    return json.loads(json.dumps(replace(result, args=value, kwargs={}).args))


def _check(value: Any, subject: str) -> None:
    """Refuse what that conversion would cut short, or spend long on only to be too large."""
    limit = room = conf.get().max_payload_bytes
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, int):
            room -= payloads.least_digits(item)
        elif isinstance(item, (str, list, tuple, dict, Sequence, Mapping)):
            room -= len(item)
        if room < 0:
            raise refusals.too_large(subject, limit)
        if isinstance(item, (str, int, bytes)):
            continue
        if isinstance(item, MultiValueDict):
            item = payloads.single_values(item, subject)
        if isinstance(item, (list, tuple, Sequence)):
            pending += item
        elif isinstance(item, Mapping):
            pending += [*item, *item.values()]


def payload_of(result: Any) -> str:
    """Stored rows depend on these keys. Those that hold their default are left out."""
    stored = {"args": result.args, "kwargs": result.kwargs}
    if result.backend != DEFAULT_ALIAS:
        stored["backend"] = result.backend
    if result.task.run_after:
        # Only the instant counts, so any class of datetime or zone will do.
        stored["run_after"] = datetime.fromisoformat(result.task.run_after.isoformat())
    return payloads.encode(stored)


def read(row: Job | KeptResult, package: Package, task: Any) -> Any:
    stored = payloads.decode(row.payload, simple=True)
    args, kwargs = stored.get("args", []), stored.get("kwargs", {})
    if not (isinstance(args, list) and isinstance(kwargs, dict)):
        raise payloads.BadPayload('A task\'s payload needs a list "args" and an object "kwargs".')
    alias = stored.get("backend", DEFAULT_ALIAS)
    # A queue or a backend that has since left the settings must not strand its tasks.
    with suppress(package.invalid_task, ImproperlyConfigured):
        task = task.using(
            backend=alias,
            priority=row.priority,
            run_after=stored.get("run_after"),
            queue_name=row.queue,
        )

    state = row.state if isinstance(row, Job) else row.status
    errors = failures.load(row.errors)
    # Django counts attempts by this list, and only the latest failures are stored.
    runners = [None] * (row.attempts - len(errors)) + [failure.runner_id for failure in errors]
    if state in ("running", "succeeded"):
        runners.append(row.runner_id)
    started_at = _moment(row.started_at) if runners else None
    finished_at = row.finished_at if isinstance(row, KeptResult) else None
    if isinstance(row, Job) and state == "failed" and errors:
        finished_at = errors[-1].at
    if isinstance(row, KeptResult) and state == "discarded" and not errors:
        errors.append(failures.Failure.of(failures.Cancelled(row.note or "")))

    result = package.base.TaskResult(
        task=task,
        id=row.result_id or "",
        status=package.base.TaskResultStatus(_STATUSES[state]),
        enqueued_at=_moment(row.enqueued_at),
        started_at=started_at,
        last_attempted_at=started_at,
        finished_at=_moment(finished_at),
        args=args,
        kwargs=kwargs,
        backend=alias,
        errors=[error_of(package, failure) for failure in errors],
        worker_ids=["unknown" if runner is None else str(runner) for runner in runners],
    )
    if isinstance(row, KeptResult) and row.value is not None:
        internals.set_return_value(result, payloads.decode_value(row.value))
    return result


def error_of(package: Package, failure: failures.Failure) -> Any:
    return package.base.TaskError(exception_class_path=failure.error, traceback=failure.traceback)


def _moment(stamp: int | None) -> datetime | None:
    if not stamp:
        return None
    moment = clock.to_datetime(stamp)
    return (
        moment if settings.USE_TZ else timezone.make_naive(moment, timezone.get_default_timezone())
    )
