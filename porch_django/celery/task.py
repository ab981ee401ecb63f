"""`Task`: the object that a decorated function becomes."""

import functools
import random
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, NoReturn

from django.db import DEFAULT_DB_ALIAS, transaction
from django.views.decorators.debug import sensitive_variables

from porch_django.celery import refusals, running, sending, values
from porch_django.celery.definition import TaskDefinition
from porch_django.celery.exceptions import MaxRetriesExceededError, Retry
from porch_django.celery.result import AsyncResult, EagerResult
from porch_django.celery.running import Request
from porch_django.celery.sending import CALL_OPTIONS
from porch_django.db import dialects
from porch_django.db.rows import NewJob
from porch_django.queue.attempts import SNOOZES
from porch_django.queue.definitions import registry
from porch_django.queue.lifecycle.enqueue import PreparedJob

if TYPE_CHECKING:
    from porch_django.celery.app import Celery

Args = Sequence[Any] | None
Kwargs = Mapping[str, Any] | None


class Task(refusals.Refusing):
    name: str
    app: "Celery"
    run: Callable[..., Any]
    definition: TaskDefinition

    queue: str | None = None
    priority: int | None = None
    expires: float | datetime | None = None
    ignore_result = False
    max_retries: int | None = 3
    default_retry_delay: float = 180
    autoretry_for: Sequence[type[Exception]] = ()
    retry_kwargs: Mapping[str, Any] = {}
    retry_backoff: float = False
    retry_backoff_max = 600
    retry_jitter = True
    rate_limit: str | float | None = None
    time_limit: float | None = None
    soft_time_limit: float | None = None
    acks_late = False  # Either way, a task runs again after a crash.

    MaxRetriesExceededError = MaxRetriesExceededError
    AsyncResult = AsyncResult

    def __repr__(self) -> str:
        return f"<@task: {self.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.name,)

    @property
    def kind(self) -> str:
        return self.name

    @property
    def request(self) -> Request:
        request: Request = running.request_of(self) or vars(self).setdefault("_idle", Request())
        return request

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if running.request_of(self):
            return self.run(*args, **kwargs)
        with running.serving(
            self, Request(**{**vars(self.request), "args": args, "kwargs": kwargs})
        ):
            return self.run(*args, **kwargs)

    @sensitive_variables()
    def delay(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.apply_async(args, kwargs)

    def delay_on_commit(self, /, *args: Any, **kwargs: Any) -> None:
        if self.app.conf.task_always_eager or dialects.alias() != DEFAULT_DB_ALIAS:
            transaction.on_commit(functools.partial(self.delay, *args, **kwargs))
        else:  # The row commits with the caller's write, which leaves no moment to lose it in.
            self.delay(*args, **kwargs)

    @sensitive_variables()
    def apply_async(self, args: Args = None, kwargs: Kwargs = None, **options: Any) -> Any:
        args, kwargs = args or (), kwargs or {}
        if not self.app.conf.task_always_eager:
            return sending.send(self._job(args, kwargs, options))
        self._check_call(args, kwargs)
        return self.apply(*values.delivered([args, kwargs]), **options)

    @sensitive_variables()
    def prepare(self, /, *args: Any, **kwargs: Any) -> PreparedJob:
        """porch's own: the call, for `schedules.set` or a batch to store."""
        return PreparedJob(self._job(args, kwargs, {}))

    def _job(self, args: Any, kwargs: Any, options: dict[str, Any]) -> NewJob:
        self._check_call(args, kwargs)
        options = self.call_options() | options
        return sending.new_job(self.app.conf, self.name, args, kwargs, options)

    def _check_call(self, args: Any, kwargs: Any) -> None:
        sending.check_call(self.name, args, kwargs)
        try:
            self.definition.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.name}: {error}.") from None

    def call_options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in CALL_OPTIONS if hasattr(Task, name)}

    def apply(
        self,
        args: Args = None,
        kwargs: Kwargs = None,
        *,
        task_id: str | None = None,
        retries: int | None = None,
        throw: bool | None = None,
        **options: Any,
    ) -> EagerResult:
        """Run it here and now, and its retries with no wait."""
        refusals.check_options("option of a call", options, CALL_OPTIONS)
        task_id, retries = task_id or str(uuid.uuid4()), retries or 0
        call = args or (), kwargs or {}
        while True:
            request = Request(task_id, *call, retries, called_directly=False, is_eager=True)
            throw = self.app.conf.task_eager_propagates if throw is None else throw
            state, value = running.trace(self, request, throw=throw)
            if not (request.retry and value is request.retry):
                return EagerResult(task_id, value, state)
            call, retries, throw = request.next_call or call, retries + 1, None

    def s(self, /, *args: Any, **kwargs: Any) -> "Signature":
        return Signature(self, args, kwargs)

    def retry(
        self,
        args: Args = None,
        kwargs: Kwargs = None,
        exc: BaseException | None = None,
        throw: bool = True,
        eta: datetime | None = None,
        countdown: float | None = None,
        max_retries: int | None = None,
        **others: Any,
    ) -> Retry:
        refusals.check_options("option of retry()", others)
        request = self.request
        if request.called_directly:
            raise exc or Retry("Task can be retried")
        if max_retries is not None:
            request.max_retries = max_retries
        limit = self.max_retries if request.max_retries is None else request.max_retries
        call = request.args if args is None else args, request.kwargs if kwargs is None else kwargs
        if limit is not None and request.retries >= limit:
            raise exc or self.MaxRetriesExceededError(
                f"Can't retry {self.name}[{request.id}]", task_args=call[0], task_kwargs=call[1]
            )
        if args is not None or kwargs is not None:
            request.next_call = self._merged(*call, keywords_win=args is None)
        when = eta or (self.default_retry_delay if countdown is None else countdown)
        sending.seconds_until(when)  # A bad one fails here, where the traceback shows it.
        request.retry = Retry(exc=exc, when=when)
        if throw:
            raise request.retry
        return request.retry

    def _merged(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], *, keywords_win: bool
    ) -> tuple[list[Any], dict[str, Any]]:
        """A retry may give by name what the call gave by position, or the reverse."""
        args, kwargs = list(args), dict(kwargs)
        for position, name in enumerate(self.definition.labels[: len(args)]):
            given = kwargs.pop(name, args[position])
            if keywords_win:
                args[position] = given
        return args, kwargs

    def update_state(
        self, task_id: str | None = None, state: str | None = None, meta: Any = None
    ) -> None:
        request = self.request
        if task_id not in (None, request.id):
            raise ValueError("A task can update only its own state. Leave task_id out.")
        if state in ("SUCCESS", "FAILURE", "REVOKED"):
            raise ValueError(f"A task reaches {state} by ending. Return a value, or raise.")
        if not (request.called_directly or request.is_eager):
            from porch_django.celery import rows  # noqa: PLC0415

            rows.store_state(state, meta)

    def before_start(self, task_id: Any, args: Any, kwargs: Any) -> None: ...
    def on_success(self, retval: Any, task_id: Any, args: Any, kwargs: Any) -> None: ...
    def on_retry(self, exc: Any, task_id: Any, args: Any, kwargs: Any, einfo: Any) -> None: ...
    def on_failure(self, exc: Any, task_id: Any, args: Any, kwargs: Any, einfo: Any) -> None: ...
    def after_return(
        self, status: str, retval: Any, task_id: Any, args: Any, kwargs: Any, einfo: Any
    ) -> None: ...


@dataclass(frozen=True)
class Signature(refusals.Refusing):
    """A task with its arguments, for `add_periodic_task`."""

    task: Task
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __or__(self, other: object) -> NoReturn:
        raise TypeError(refusals.message("name", "chain"))


def with_autoretry(task: Task) -> Callable[..., Any]:
    plain = task.run
    known = ("args", "kwargs", "eta", "countdown", "max_retries")
    refusals.check_options("option in retry_kwargs", task.retry_kwargs, known)

    @functools.wraps(plain)
    def run(*args: Any, **kwargs: Any) -> Any:
        try:
            return plain(*args, **kwargs)
        except (Retry, *SNOOZES):
            raise
        except tuple(task.autoretry_for) as error:
            options = dict(task.retry_kwargs)
            if task.retry_backoff:
                wait = int(max(1, task.retry_backoff)) * 2**task.request.retries
                wait = min(wait, int(task.retry_backoff_max))
                options["countdown"] = random.randint(0, wait) if task.retry_jitter else wait
            if task.request.max_retries is not None:
                options["max_retries"] = task.request.max_retries
            raise task.retry(exc=error, **options) from error

    return run


def _named(name: str) -> object:
    return registry.known()[name].sender
