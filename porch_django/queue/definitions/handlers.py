"""`@job`, and the handler that it returns."""

import difflib
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, ParamSpec, Protocol, TypeVar, Unpack, overload

from asgiref.sync import markcoroutinefunction, sync_to_async
from django.views.decorators.debug import sensitive_variables

from porch_django.db.rows import NewJob
from porch_django.queue.definitions import registry
from porch_django.queue.definitions.definition import Definition
from porch_django.queue.definitions.options import Options, OptionValues
from porch_django.queue.lifecycle import enqueue
from porch_django.queue.lifecycle.enqueue import EnqueueOptions, JobRef, PreparedJob

P = ParamSpec("P")
R = TypeVar("R")

_MAPPINGS = (dict, Mapping)  # The first is far quicker to test for.
# Keeps arguments out of the report of an error in a view. On a sync function it covers all that the
# function calls, except generators. On an async one it covers that frame alone.
_unreported = sensitive_variables()


class Handler(Generic[P, R]):
    """A registered function. Call it to run it here, or enqueue it for a runner."""

    def __init__(self, definition: Definition, template: NewJob) -> None:
        functools.update_wrapper(self, definition.function, updated=())
        self.kind = definition.kind
        self.definition = definition
        self.template = template
        if definition.is_async:
            markcoroutinefunction(self)

    def __repr__(self) -> str:
        return f"<Handler {self.kind}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        """By name, as a function is. A copy from `using` takes its options along."""
        if self is self.definition.sender:
            return self.definition.function.__qualname__
        return _with_template, (self.definition.sender, self.template)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        value: R = self.definition.function(*args, **kwargs)
        return value

    @_unreported
    def enqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> JobRef:
        """Insert one job, inside the caller's transaction."""
        return enqueue.insert(self._new_job(args, kwargs))

    @_unreported
    async def aenqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> JobRef:
        job = _unreported(self._new_job)(args, kwargs)
        return await sync_to_async(_unreported(enqueue.insert))(job)

    @_unreported
    def enqueue_many(self, iterable_of_kwargs: Iterable[Mapping[str, Any]]) -> int:
        """Insert a job for each dict of arguments, all or none, and return how many."""
        new_job = functools.partial(_unreported(self._new_job), ())  # A generator calls it.
        return enqueue.insert_many(map(new_job, iterable_of_kwargs))

    @_unreported
    def prepare(self, /, *args: P.args, **kwargs: P.kwargs) -> PreparedJob:
        """A job for a batch or a schedule. Nothing is written."""
        return PreparedJob(self._new_job(args, kwargs))

    def using(self, **options: Unpack[EnqueueOptions]) -> "Handler[P, R]":
        """A copy that enqueues with other options."""
        return Handler(self.definition, enqueue.adjust(self.template, **options))

    def _new_job(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> NewJob:
        if not isinstance(kwargs, _MAPPINGS):
            raise TypeError(f"Each job needs a dict of arguments, not {type(kwargs).__name__}.")
        return enqueue.fill(self.template, self.definition, self.definition.bind(args, kwargs))


def _with_template(handler: Handler[P, R], template: NewJob) -> Handler[P, R]:
    return Handler(handler.definition, template)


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
    template = enqueue.template(definition.kind, definition)
    definition.sender = handler = Handler[P, R](definition, template)
    return handler


def _refuse_unknown(options: OptionValues) -> None:
    known = OptionValues.__annotations__
    for name in options.keys() - known:
        close = difflib.get_close_matches(name, known, n=1)
        raise TypeError(f"there is no option {name!r}. Use {', '.join(close or known)}.")
