"""Steps, which a job that runs again skips once they are done. See docs/reference/steps.md."""

# Each function imports what needs the models, so that this can be imported before `django.setup()`.
# ruff: noqa: PLC0415

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, cast, overload

from asgiref.sync import sync_to_async

from porch_django.queue.batches.handle import AnyJobs, for_thread
from porch_django.queue.batches.status import BatchStatus
from porch_django.queue.lifecycle.enqueue import PreparedJob
from porch_django.queue.steps.errors import BatchFailed
from porch_django.support.clock import Duration

if TYPE_CHECKING:
    from django.db.models import QuerySet

__all__ = [
    "BatchFailed",
    "aatomic",
    "abatch",
    "aeach",
    "arun",
    "asleep",
    "atomic",
    "batch",
    "each",
    "run",
    "sleep",
]

P = ParamSpec("P")
T = TypeVar("T")


def run(name: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Call it at least once, and return its value as a later run will see it."""
    from porch_django.queue.steps import calls

    return cast(T, calls.run(name, partial(function, *args, **kwargs)))


def atomic(name: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """As `run`, in one transaction with the store, so that its writes happen exactly once."""
    from porch_django.queue.steps import calls

    return cast(T, calls.atomic(name, partial(function, *args, **kwargs)))


def each(name: str, items: "QuerySet[Any, T] | Sequence[T]") -> Iterator[T]:
    """The items that are not yet done. One is done when the next is asked for."""
    from porch_django.queue.steps import loops

    return loops.each(name, items)


def sleep(name: str, duration: Duration) -> None:
    """Free the thread, and go on this long after the step was first reached."""
    from porch_django.queue.steps import waits

    waits.sleep(name, duration)


def batch(name: str, jobs: Iterable[PreparedJob]) -> BatchStatus:
    """Create a batch once, and free the thread until it has succeeded, or raise `BatchFailed`."""
    from porch_django.queue.steps import waits

    return waits.batch(name, jobs)


@overload
async def arun(
    name: str, function: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs
) -> T: ...
@overload
async def arun(name: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T: ...
async def arun(name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    from porch_django.queue.steps import calls

    return await _beside_others(calls.arun(name, partial(function, *args, **kwargs)))


async def aatomic(name: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Takes a sync function, as Django's transactions do."""
    return await _beside_others(sync_to_async(atomic)(name, partial(function, *args, **kwargs)))


def aeach(name: str, items: "QuerySet[Any, T] | Sequence[T]") -> AsyncIterator[T]:
    from porch_django.queue.steps import loops

    return loops.aeach(name, items)


async def asleep(name: str, duration: Duration) -> None:
    await _beside_others(sync_to_async(sleep)(name, duration))


async def abatch(name: str, jobs: AnyJobs) -> BatchStatus:
    return await _beside_others(sync_to_async(batch)(name, for_thread(jobs)))


def _beside_others(step: Awaitable[T]) -> Awaitable[T]:
    from porch_django.queue.steps import tasks

    return tasks.beside_others(step)
