"""A task as a kind of job."""

import functools
import inspect
import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from porch_django.celery import running, sending, values
from porch_django.queue.attempts import current_attempt
from porch_django.queue.definitions.definition import Definition
from porch_django.queue.definitions.options import Options, Rate

if TYPE_CHECKING:
    from porch_django.celery.task import Task

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600}


class TaskDefinition(Definition):
    def __init__(self, task: "Task", function: Callable[..., Any]) -> None:
        @functools.wraps(function, updated=())
        def handler(*args: Any, **kwargs: Any) -> Any:
            return self._run(values.unpack(list(args)), values.unpack(kwargs))

        # The core stores arguments by name, and so would refuse a task that takes `*args`.
        vars(handler)["__signature__"] = inspect.signature(lambda **arguments: None)
        self.task = task
        self.signature = inspect.signature(task.run, follow_wrapped=False)
        parameters = inspect.signature(task.run).parameters.values()
        self.labels = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        timeout = task.soft_time_limit or task.time_limit or None
        options = Options(max_attempts=1, timeout=timeout, rate=_rate(task.rate_limit))
        super().__init__(task.name, handler, options)
        self.sender = task
        self.parameters.positions = self.labels  # Masking goes by them.
        self.parameters.wrapped = True

    def _run(self, args: list[Any], kwargs: dict[str, Any]) -> Any:
        attempt = current_attempt.get()
        claim = attempt.claim
        task_id = sending.task_id(claim.id, claim.result_id)
        request = running.Request(task_id, args, kwargs, claim.attempts, called_directly=False)
        state, value = running.trace(self.task, request)
        # Celery has sent the retry by now, so it happens even if the task caught the exception.
        if retry := request.retry:
            from porch_django.celery import rows  # noqa: PLC0415

            if request.next_call:
                rows.replace_arguments(sending.by_name(self.labels, *request.next_call))
            wait = max(0, sending.seconds_until(retry.when or 0))
            rows.expire_retry(wait)
            # A failure is final, unless its attempt has called `retry`.
            attempt.options = replace(self.options, max_attempts=claim.attempts + 2, backoff=wait)
            raise retry.exc or retry
        if state != "SUCCESS":
            raise value
        return values.pack(value) if claim.keeps_result else None


def _rate(limit: str | float | None) -> Rate | None:
    text, _, unit = str(limit or 0).partition("/")
    try:
        count, per = float(text), _UNITS[unit]
    except (KeyError, ValueError):
        raise ValueError(f"rate_limit is {limit!r}. Use '10/s', '10/m' or '10/h'.") from None
    return Rate(math.ceil(count), per=per * math.ceil(count) / count) if count else None
