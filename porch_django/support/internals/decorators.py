"""What Django's decorators keep to themselves."""

import inspect
from collections.abc import Collection
from typing import Any

from django.views.decorators import debug


def sensitive_variables(function: Any) -> set[str]:
    """The names that `@sensitive_variables` gives a function, under any other decorators.

    "*" stands for every argument: it gave no names, or that of `**kwargs`.
    """
    marks: list[Collection[str]] = []

    def look(layer: Any) -> bool:
        code = getattr(layer, "__code__", None)
        if code and code.co_name == "sensitive_variables_wrapper":
            # The wrapper's attribute of this name is set only by a call.
            marks.append(inspect.getclosurevars(layer).nonlocals["variables"] or "*")
        return False

    innermost = inspect.unwrap(function, stop=look)
    if code := getattr(innermost, "__code__", None):
        of_coroutines = vars(debug)["coroutine_functions_to_sensitive_variables"]
        mark = of_coroutines.get(hash(f"{code.co_filename}:{code.co_firstlineno}"), ())
        marks.append("*" if mark == "__ALL__" else mark)
    names = {name for mark in marks for name in mark}
    return {"*"} if code and names and inspect.getargs(code).varkw in names else names


def keep_from_page_cache(request: Any) -> None:
    """`cache_page` stores a response before any middleware can add to its `Vary`."""
    getattr(request, "_request", request)._cache_update_cache = False  # REST framework wraps it.
