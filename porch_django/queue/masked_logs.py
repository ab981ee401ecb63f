"""Keeping masked arguments out of log records, and so out of error mail.

Django's HTML mail and error trackers read the variables of each frame in a record's traceback.
A frame can't be edited, so the record gets a copy of the exception, with frames made for it.
"""

import logging
from collections.abc import Iterator
from traceback import TracebackException, walk_tb
from types import FrameType, FunctionType, TracebackType
from typing import Any

from django.views.debug import get_default_exception_reporter_filter

from porch_django.queue.attempts import current_attempt
from porch_django.queue.claims import Claim
from porch_django.queue.failures import Failure
from porch_django.queue.masking import Masked
from porch_django.support import logs

# Those that report a task's failure, or a signal receiver's, while a job runs.
_DJANGOS_LOGGERS = ("django.tasks", "django_tasks", "django.dispatch")
_RUNNERS_LOGGERS = ("porch_django.runner.", "porch_django.queue.")
_MOST_EXCEPTIONS = 50


def install() -> None:
    logs.filterer.addFilter(_mask_record)
    for name in _DJANGOS_LOGGERS:
        logging.getLogger(name).addFilter(_mask_record)


def failure_of(error: BaseException, claim: Claim) -> Failure:
    return Failure.of(error, masked_job(claim).scrub)


def masked_job(claim: Claim) -> Masked:
    return Masked(claim.definition.kind, claim.payload)


def _mask_record(record: logging.LogRecord) -> bool:
    args = record.args if isinstance(record.args, tuple) else ()
    error = record.exc_info[1] if record.exc_info else None
    if error is None and not any(isinstance(arg, BaseException) for arg in args):
        return True
    attempt = current_attempt.get(None)
    if claim := next((arg for arg in args if isinstance(arg, Claim)), attempt and attempt.claim):
        if not (job := masked_job(claim)).hides_anything:
            return True
    elif record.name.startswith(_RUNNERS_LOGGERS):
        job = Masked("", "{}")  # The runner's own frames may hold any job's payload.
    else:
        return True
    if args:
        record.args = tuple(copy_of(a, job) if isinstance(a, BaseException) else a for a in args)
    if error is not None:
        copy = copy_of(error, job)
        record.exc_info = (type(copy), copy, copy.__traceback__)
    return True


def copy_of(error: BaseException, job: Masked, seen: set[int] | None = None) -> Exception:
    """It reads like the error, causes included, but repeats no masked value."""
    seen = set() if seen is None else seen
    seen.add(id(error))

    def copies(*others: BaseException | None) -> list[Exception]:
        return [
            copy_of(other, job, seen)
            for other in others
            if other is not None and id(other) not in seen and len(seen) < _MOST_EXCEPTIONS
        ]

    members = copies(*error.exceptions) if isinstance(error, BaseExceptionGroup) else []
    names = {"__module__": type(error).__module__, "__qualname__": type(error).__qualname__}
    lookalike: Any = type(type(error).__name__, (ExceptionGroup if members else Exception,), names)
    if isinstance(error, BaseExceptionGroup) and members:
        args: list[object] = [job.scrub(error.message), members]
    else:  # Not str(error), which may raise.
        args = [job.scrub(str(TracebackException(type(error), error, None, limit=0)))]
    copy: Exception = lookalike(*args)
    for note in getattr(error, "__notes__", None) or ():
        copy.add_note(job.scrub(str(note)))
    for cause in copies(error.__cause__):
        copy.__cause__ = cause
    for context in copies(None if error.__suppress_context__ else error.__context__):
        copy.__context__ = context
    reporter_filter = get_default_exception_reporter_filter()
    generators = vars(copy)["generators"] = []  # A frame has variables while its generator lives.
    for frame, line in reversed(list(walk_tb(error.__traceback__))):
        # Django's filter goes first: it could not tell `@sensitive_variables` from the new frames.
        variables = dict(reporter_filter.get_traceback_frame_variables(None, frame))
        generators.append(_generator_like(frame, line or 1, job.variables(variables)))
        copy.__traceback__ = TracebackType(
            copy.__traceback__, generators[-1].gi_frame, 0, line or 1
        )
    return copy


def _generator_like(frame: FrameType, line: int, variables: dict[str, Any]) -> Any:
    """One that never starts has a frame with no link to its caller, and so to no real variable."""

    def template() -> Iterator[None]:
        yield

    code = template.__code__.replace(
        co_filename=frame.f_code.co_filename,
        co_name=frame.f_code.co_name,
        co_firstlineno=line,
        co_varnames=tuple(map(str, variables)),
        co_argcount=len(variables),
        co_nlocals=len(variables),
    )
    return FunctionType(code, {"__name__": frame.f_globals.get("__name__")})(*variables.values())
