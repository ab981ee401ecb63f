"""`@job`, and the handler that it returns."""

import difflib
import functools
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Any, Generic, ParamSpec, Protocol, TypeVar, Unpack, overload

from asgiref.sync import markcoroutinefunction, sync_to_async

from porch_django.clock import Duration
from porch_django.queue import enqueue, registry
from porch_django.queue.definition import Definition
from porch_django.queue.dialects.base import NewJob, Placement
from porch_django.queue.enqueue import JobRef
from porch_django.queue.options import Options, OptionValues

P = ParamSpec("P")
R = TypeVar("R")

_MAPPINGS = (dict, Mapping)  # The first is far quicker to test for.


class Handler(Generic[P, R]):
    """A registered function. Call it to run it here, or enqueue it for a runner."""

    def __init__(self, definition: Definition, placement: Placement) -> None:
        functools.update_wrapper(self, definition.function, updated=())
        self.kind = definition.kind
        self._definition = definition
        self._placement = placement
        if definition.is_async:
            markcoroutinefunction(self)

    def __repr__(self) -> str:
        return f"<Handler {self.kind}>"

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        value: R = self._definition.function(*args, **kwargs)
        return value

    def enqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> JobRef:
        """Insert one job, inside the caller's transaction."""
        return enqueue.insert(self.kind, self._placement, self._new_job(args, kwargs))

    async def aenqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> JobRef:
        job = self._new_job(args, kwargs)
        return await sync_to_async(enqueue.insert)(self.kind, self._placement, job)

    def enqueue_many(self, iterable_of_kwargs: Iterable[Mapping[str, Any]]) -> int:
        """Insert a job for each dict of arguments, all or none, and return how many."""
        jobs = (self._new_job((), kwargs) for kwargs in iterable_of_kwargs)
        return enqueue.insert_many(self.kind, self._placement, jobs)

    def using(
        self,
        *,
        delay: Duration | None = None,
        run_after: datetime | None = None,
        priority: int | None = None,
        queue: str | None = None,
    ) -> "Handler[P, R]":
        """A copy that enqueues with other options."""
        placement = enqueue.adjust(
            self._placement, delay=delay, run_after=run_after, priority=priority, queue=queue
        )
        return Handler(self._definition, placement)

    def _new_job(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> NewJob:
        if not isinstance(kwargs, _MAPPINGS):
            raise TypeError(f"Each job needs a dict of arguments, not {type(kwargs).__name__}.")
        return enqueue.new_job(self._definition, self._definition.bind(args, kwargs))


class _Decorator(Protocol):
    def __call__(self, function: Callable[P, R], /) -> Handler[P, R]: ...


@overload
def job(kind: Callable[P, R], **options: Unpack[OptionValues]) -> Handler[P, R]: ...
@overload
def job(kind: str | None = None, **options: Unpack[OptionValues]) -> _Decorator: ...
def job(kind: Any = None, **options: Unpack[OptionValues]) -> Any:
    """Register a function as the handler of `kind`, which defaults to its dotted path."""
    if callable(kind):
        return _register(None, options, kind)
    return functools.partial(_register, kind, options)


def _register(kind: str | None, options: OptionValues, function: Callable[P, R]) -> Handler[P, R]:
    path = registry.path_of(function)
    try:
        _refuse_unknown(options)
        name = path.replace(".<locals>", "") if kind is None else kind
        definition = Definition(name, function, Options(**options))
        registry.register(definition)
    except (TypeError, ValueError) as error:
        raise type(error)(f"@job on {path}: {error}") from None
    definition.sender = handler = Handler[P, R](definition, enqueue.placement_of(definition))
    return handler


def _refuse_unknown(options: OptionValues) -> None:
    known = OptionValues.__annotations__
    for name in options.keys() - known:
        close = difflib.get_close_matches(name, known, n=1)
        raise TypeError(f"there is no option {name!r}. Use {', '.join(close or known)}.")
