"""What is stored about a failed attempt. It is bounded, and safe in any database or log."""

import inspect
import json
import os
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import dropwhile
from pathlib import Path
from typing import Any, TypeVar

E = TypeVar("E", bound=Exception)

KEPT = 10
_MESSAGE_CHARS = 1000
_TRACEBACK_CHARS = 8000
_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_PORCH = f"{Path(__file__).parents[1]}{os.sep}"


def stored_by_name(error: type[E]) -> type[E]:
    """Rows keep an error's path, and `django.tasks` imports it. So it must be the public one."""
    error.__module__ = "porch_django.jobs"
    return error


@stored_by_name
class Crashed(Exception):
    """The job killed its process."""


@stored_by_name
class Cancelled(Exception):
    """A person cancelled the job."""

    def __init__(self, message: str = "A person cancelled it.") -> None:
        super().__init__(message)


@dataclass(frozen=True, slots=True)
class Failure:
    error: str  # The exception's class, as a dotted path.
    message: str
    traceback: str
    attempt: int = 0
    at: int = 0  # Milliseconds since the epoch.
    runner_id: int | None = None

    @classmethod
    def of(cls, error: BaseException, scrub: Callable[[str], str] = str) -> "Failure":
        """`scrub` takes secrets out. It goes first, since clipping could leave half of one."""
        report = traceback.TracebackException.from_exception(error)
        # The runner's own frames are the same for every job, so start at the app's first.
        frames = list(dropwhile(lambda frame: frame.filename.startswith(_PORCH), report.stack))
        report.stack[:] = frames or report.stack
        # Each part is clipped first, so that a huge message leaves room for the frames.
        parts = "".join(clip(scrub(part), _TRACEBACK_CHARS // 4) for part in report.format())
        return cls(
            clip(f"{type(error).__module__}.{type(error).__qualname__}", _MESSAGE_CHARS),
            clip(scrub(str(report)), _MESSAGE_CHARS),
            clip(parts, _TRACEBACK_CHARS),
        )

    def __str__(self) -> str:
        name = self.error.rpartition(".")[2]
        return f"{name}: {self.message}" if self.message else name


def release_frames(error: BaseException | None) -> None:
    """Free the variables of a failed attempt, and with them its files, locks and cursors.

    They would otherwise live until a garbage collection, or for as long as a log record does.
    """
    pending, seen = [error], set()
    while pending:
        if (error := pending.pop()) is None or id(error) in seen:
            continue
        seen.add(id(error))
        pending += [error.__cause__, error.__context__]
        pending += error.exceptions if isinstance(error, BaseExceptionGroup) else ()
        for frame, _ in traceback.walk_tb(error.__traceback__):
            # To clear a suspended coroutine's frame would end it, and it may be another job's.
            if not frame.f_code.co_flags & _RESUMABLE:
                with suppress(RuntimeError):  # It is still running.
                    frame.clear()
        error.__traceback__ = None


def clip(text: str, limit: int) -> str:
    if len(text) > limit:
        text = f"{text[: limit // 2]} [{len(text) - limit:,} characters cut] {text[-limit // 2 :]}"
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def load(stored: str | None) -> list[Failure]:
    """Oldest first. Keys that a later version added are passed over."""
    try:
        return [_read(entry) for entry in json.loads(stored or "[]")]
    except (KeyError, RecursionError, TypeError, ValueError):
        # Written by hand. It must not stop the next failure from being recorded.
        return [Failure("builtins.ValueError", clip(str(stored), _MESSAGE_CHARS), "")]


def _read(entry: Any) -> Failure:
    texts = entry["error"], entry["message"], entry["traceback"]
    attempt, at, runner_id = entry["attempt"], entry["at"], entry["runner_id"]
    counts = all(type(n) is int and 0 <= n < 2**63 for n in (attempt, at, runner_id or 0))
    if not (counts and all(isinstance(text, str) for text in texts)):
        raise TypeError
    # Only for its escapes: NUL and lone surrogates, which no page can show.
    error, message, trace = (clip(text, len(text)) for text in texts)
    return Failure(error, message, trace, attempt, at, runner_id)


def append(stored: str | None, failure: Failure) -> str:
    return json.dumps([asdict(entry) for entry in [*load(stored), failure][-KEPT:]])
