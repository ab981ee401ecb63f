"""The producer's side: enqueueing a task, and reading its result."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any
from uuid import UUID

from django.utils import timezone

from porch_django.db.rows import NewJob
from porch_django.queue import results
from porch_django.queue.definitions import names
from porch_django.queue.lifecycle import enqueue
from porch_django.task_backend import rows
from porch_django.task_backend.packages import Package


def insert(
    package: Package, alias: str, task: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    kind = names.task_kind(task.module_path)
    try:
        rows.task_named(kind)
    except rows.NotATask as error:
        raise package.invalid_task(
            f"{error} No runner would find it. Put @task on a function at the top level of an "
            "importable module."
        ) from None
    result = package.base.TaskResult(
        task=task,
        id=enqueue.new_result_id(),
        status=package.base.TaskResultStatus.READY,
        enqueued_at=timezone.now(),
        started_at=None,
        last_attempted_at=None,
        finished_at=None,
        args=[],
        kwargs={},
        backend=alias,
        errors=[],
        worker_ids=[],
    )
    args, kwargs = rows.as_json(result, [args, kwargs], "The payload")
    result = replace(result, args=args, kwargs=kwargs)
    job = NewJob(kind, rows.payload_of(result), result_id=result.id, queue=task.queue_name)
    enqueue.insert(enqueue.adjust(job, priority=int(task.priority), run_after=task.run_after))
    return result


def fetch(package: Package, result_id: str | UUID) -> Any:
    row = results.row_of(result_id)
    if row is None:
        raise package.no_result(result_id)
    try:
        return rows.read(row, *rows.task_named(row.kind))
    except rows.NotATask as error:
        raise package.no_result(f"{result_id}: {error}") from error
