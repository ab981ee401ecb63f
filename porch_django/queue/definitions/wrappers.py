"""Finding a decorator above `@job`, which direct calls would go through and a runner would not."""

import inspect
import sys
from contextlib import suppress
from functools import partial
from typing import Any

from django.core.exceptions import ImproperlyConfigured

_DEEPEST = 5


def check_on_top(handler: Any) -> None:
    """Raise if the function's name in its module has come to mean a wrapper around its handler."""
    name = getattr(handler, "__qualname__", "")
    bound: Any = getattr(sys.modules.get(handler.__module__), "__dict__", {}).get(name)
    while type(bound) is type(handler) and bound is not handler:  # `@job` twice, for two kinds.
        bound = bound.__wrapped__
    if bound is not handler and _leads_to(bound, handler, _DEEPEST):
        raise ImproperlyConfigured(
            f"{handler.__module__}.{name} has a decorator above @job, which a runner would skip. "
            "Put @job on top."
        )


def _leads_to(wrapper: Any, handler: object, depth: int) -> bool:
    if wrapper is handler:
        return True
    if not depth or not callable(wrapper) or type(wrapper).__module__ == "unittest.mock":
        return False
    held = list(getattr(wrapper, "__dict__", {}).values())
    if isinstance(wrapper, partial):
        held += [wrapper.func, *wrapper.args]
    elif inspect.isfunction(wrapper):
        for cell in wrapper.__closure__ or ():
            with suppress(ValueError):  # An empty cell.
                held.append(cell.cell_contents)
    return any(_leads_to(each, handler, depth - 1) for each in held)
