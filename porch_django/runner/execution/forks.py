"""A process that a handler forks must end with the handler, and never go on as a second worker."""

import os
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from porch_django.support.threads import at_fork

_pid = os.getpid()  # Asking twice for each job would be a tenth of a short job's cost.
_withheld: list[int] = []


def call(handler: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    pid = _pid
    try:
        value = handler(**arguments)
    except BaseException as error:
        if _pid != pid:
            _end(error)
        raise
    if _pid != pid:
        _end(SystemExit())
    return value


def _end(error: BaseException) -> NoReturn:
    """With no clean-up: a commit, a rollback or a close would act on the parent's connections."""
    status = 1
    with suppress(Exception):
        if isinstance(error, SystemExit) and isinstance(error.code, int | None):
            status = error.code or 0
        else:
            traceback.print_exception(error)
        sys.stdout.flush()
    os._exit(status)


def withhold(descriptor: int) -> None:
    """Keep it from forks, since another process takes its closing for the end of this one."""
    _withheld.append(descriptor)


def _after_fork() -> None:
    global _pid
    _pid = os.getpid()
    while _withheld:
        os.close(_withheld.pop())


at_fork(after_in_child=_after_fork)
