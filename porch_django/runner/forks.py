"""A process that a handler forks must end with the handler, and never go on as a second worker."""

import os
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn


def call(handler: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    pid = os.getpid()
    try:
        value = handler(**arguments)
    except BaseException as error:
        if os.getpid() != pid:
            _end(error)
        raise
    if os.getpid() != pid:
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
