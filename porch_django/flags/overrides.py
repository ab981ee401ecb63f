"""Forcing flags in tests."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast
from unittest import TestCase

from asgiref.sync import iscoroutinefunction

from porch_django.flags import registry
from porch_django.values.flag_state import clean_name, clean_switch

__all__ = ["override_flags"]

Target = TypeVar("Target", bound=Callable[..., Any])


class override_flags:
    """Force flags on or off for everyone, in every thread, without touching the database.

    A context manager, and a decorator of functions, async functions and `TestCase` classes.
    """

    def __init__(self, values: Mapping[str, bool]) -> None:
        self._values = {
            clean_name(name): clean_switch(on, f"The override of {name!r}")
            for name, on in values.items()
        }

    def __enter__(self) -> None:
        registry.overrides.append(self._values)

    def __exit__(self, *exception: object) -> None:
        # By identity, and not simply the last: threads and tasks may leave in any order.
        places = [i for i, values in enumerate(registry.overrides) if values is self._values]
        del registry.overrides[places[-1]]

    def __call__(self, target: Target) -> Target:
        if isinstance(target, type):
            self._decorate_class(target)
            return cast(Target, target)

        def run(*args: Any, **kwargs: Any) -> Any:
            with self:
                return target(*args, **kwargs)

        async def arun(*args: Any, **kwargs: Any) -> Any:
            with self:
                return await target(*args, **kwargs)

        return cast(Target, functools.wraps(target)(arun if iscoroutinefunction(target) else run))

    def _decorate_class(self, case: Any) -> None:
        if not issubclass(case, TestCase):
            raise TypeError(f"{case.__name__} is not a TestCase. Decorate its methods instead.")
        inherited = case.setUpClass.__func__

        def set_up_class(cls: type[TestCase]) -> None:
            with self:  # For `setUpTestData`.
                inherited(cls)
            # Entered last, so that a subclass's overrides win over its parent's.
            cls.enterClassContext(self)

        case.setUpClass = classmethod(set_up_class)
