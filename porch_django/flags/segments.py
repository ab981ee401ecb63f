"""Asking a segment about an actor. It is the app's code, and its faults must not spread."""

import inspect
from collections.abc import AsyncIterator, Awaitable, Iterator

from django.core.exceptions import SynchronousOnlyOperation

from porch_django.flags import registry
from porch_django.flags.savepoints import Savepoints
from porch_django.support import logs, tenants
from porch_django.support.threads import in_event_loop

logger = logs.SafeLogger(__name__)

_logged: set[tuple[str, str]] = set()


def matches(name: str, actor: object) -> bool:
    test = registry.segments.get(name)
    if test is None:
        _log_once(name, "is not registered")
        return False
    if tenants.in_use() and in_event_loop():
        raise SynchronousOnlyOperation  # Here, even `connection.tenant` would say public.
    savepoints = Savepoints()
    try:
        with savepoints.watching():
            answer = _truth(test(actor))
    except SynchronousOnlyOperation:
        raise  # No fault of the segment's: the caller asks again outside the event loop.
    except Exception as error:
        savepoints.roll_back()
        _log_once(name, f"raised {type(error).__name__}", error)
        return False
    savepoints.release()
    return answer


def _truth(answer: object) -> bool:
    if answer is True or answer is False:
        return answer
    # These are always true, whatever they would come to.
    if callable(answer) or isinstance(answer, Awaitable | Iterator | AsyncIterator):
        if inspect.iscoroutine(answer):
            answer.close()
        raise TypeError(
            f"A segment must return True or False, not a {type(answer).__name__}. "
            "Work the answer out in the segment, with no async code."
        )
    return bool(answer)


def _log_once(name: str, fault: str, error: Exception | None = None) -> None:
    if (name, fault) not in _logged:
        _logged.add((name, fault))
        logger.error("Segment %r %s, which counts as no match.", name, fault, exc_info=error)
