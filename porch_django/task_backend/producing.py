"""The producer's side: enqueueing a task, and reading its result."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any
from uuid import UUID

from django.utils import timezone

from porch_django.queue import enqueue, names, results
from porch_django.queue.dialects.base import NewJob, Placement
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
        id=secrets.token_hex(16),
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
    placement = enqueue.adjust(
        Placement(task.queue_name, int(task.priority)), run_after=task.run_after
    )
    enqueue.insert(kind, placement, NewJob(rows.payload_of(result), None, result.id))
    return result


def fetch(package: Package, result_id: str | UUID) -> Any:
    row = results.row_of(result_id)
    if row is None:
        raise package.no_result(result_id)
    try:
        return rows.read(row, *rows.task_named(row.kind))
    except rows.NotATask as error:
        raise package.no_result(f"{result_id}: {error}") from error
