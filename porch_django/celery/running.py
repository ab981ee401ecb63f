"""One run of a task, with its hooks in Celery's order. A runner and `apply` both use it."""

import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from porch_django.celery import refusals
from porch_django.celery.exceptions import Retry
from porch_django.queue.attempts import SNOOZES, current_attempt
from porch_django.support import logs

if TYPE_CHECKING:
    from porch_django.celery.task import Task

logger = logs.SafeLogger(__name__)


@dataclass(repr=False)
class Request(refusals.Refusing):
    id: str | None = None
    args: Sequence[Any] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    retries: int = 0
    called_directly: bool = True
    is_eager: bool = False
    # What `Task.retry` was given.
    retry: Retry | None = None
    next_call: tuple[Sequence[Any], Mapping[str, Any]] | None = None
    max_retries: int | None = None

    def __repr__(self) -> str:  # With no arguments, which error reports would show.
        return f"<Request {self.id}, {self.retries} retries>"


class ExceptionInfo:
    def __init__(self, error: Exception) -> None:
        self.type, self.exception, self.tb = type(error), error, error.__traceback__
        self.exc_info = self.type, error, self.tb

    @property
    def traceback(self) -> str:
        return str(self)

    def __str__(self) -> str:
        return "".join(traceback.format_exception(*self.exc_info))


_requests: ContextVar[Mapping["Task", Request]] = ContextVar("porch_celery_requests")


def request_of(task: "Task") -> Request | None:
    return _requests.get({}).get(task)


@contextmanager
def serving(task: "Task", request: Request) -> Iterator[None]:
    token = _requests.set({**_requests.get({}), task: request})
    try:
        yield
    finally:
        _requests.reset(token)


def trace(task: "Task", request: Request, *, throw: bool = False) -> tuple[str, Any]:
    """The state, and what the task returned or raised. With `throw`, no hook sees an error."""
    call = request.id, request.args, request.kwargs

    def notify(hook: Callable[..., object], *args: Any) -> None:
        try:
            hook(*args)
        except Exception:
            if request.is_eager:
                raise
            logger.exception("A hook of the task %s raised. Its outcome stands.", task.name)

    with serving(task, request):
        try:
            task.before_start(*call)
            state, value = "SUCCESS", task(*request.args, **request.kwargs)
            if not request.is_eager and (attempt := current_attempt.get()).saw_stop:
                raise attempt.stop_error()  # It returned early, which fails the job.
        except SNOOZES:  # It has not ended, so no hook is due.
            raise
        except Exception as error:
            if throw:
                raise
            if isinstance(error, Retry):
                notify(task.on_retry, error.exc, *call, ExceptionInfo(error))
                return "RETRY", error
            state, value = "FAILURE", error
            notify(task.on_failure, error, *call, ExceptionInfo(error))
        else:
            notify(task.on_success, value, *call)
        notify(task.after_return, state, value, *call, None)
    return state, value
