"""What an app says in code: its flags, its segments, and the views that need a flag."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from asgiref.sync import iscoroutinefunction
from django.core.exceptions import ImproperlyConfigured
from django.http import Http404, HttpRequest

from porch_django.flags import registry
from porch_django.flags.reading import ais_on, is_on
from porch_django.flags.writing import clean_switch
from porch_django.models.flag_state import clean_name

View = TypeVar("View", bound=Callable[..., Any])
Test = TypeVar("Test", bound=Callable[[Any], object])


@dataclass(frozen=True, slots=True)
class DeclaredFlag:
    name: str
    default: bool
    description: str

    def is_on(self, actor: object = None) -> bool:
        return is_on(self.name, actor)

    async def ais_on(self, actor: object = None) -> bool:
        return await ais_on(self.name, actor)

    def __bool__(self) -> bool:
        raise TypeError(f"The flag {self.name!r} is not true or false by itself. Call .is_on().")


def declare(name: str, *, default: bool = False, description: str = "") -> DeclaredFlag:
    """Make a flag known, with the answer that it gives until it has a row."""
    name, default = clean_name(name), clean_switch(default, "default")
    if registry.defaults.setdefault(name, default) != default:
        raise ImproperlyConfigured(
            f"The flag {name!r} is declared twice, with different defaults. "
            "Declare it once and import it from there."
        )
    registry.descriptions[name] = description or registry.descriptions.get(name, "")
    return DeclaredFlag(name, default, description)


def segment(name: str) -> Callable[[Test], Test]:
    """Register a test of an actor, which flags can then name in their `segments`."""
    if callable(name):
        raise TypeError('A segment needs a name, as in @segment("staff").')
    name = clean_name(name, "segment")

    def register(test: Test) -> Test:
        if iscoroutinefunction(test):
            raise TypeError(f"The segment {name!r} must be a plain function, not an async one.")
        earlier = registry.segments.get(name, test)
        if _origin(earlier) != _origin(test):
            raise ImproperlyConfigured(
                f"The segment {name!r} is both {_origin(earlier)} and {_origin(test)}. Rename one."
            )
        registry.segments[name] = test
        return test

    return register


def _origin(test: Callable[..., object]) -> str:
    """The same for a function whose module was loaded again."""
    return f"{test.__module__}.{test.__qualname__}" if hasattr(test, "__qualname__") else repr(test)


def required(name: str) -> Callable[[View], View]:
    """Make a view answer 404 while the flag is off for `request.user`."""
    if callable(name):
        raise TypeError('required needs the name of a flag, as in @required("reports").')
    name = clean_name(name)

    def decorate(view: View) -> View:
        def guarded(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
            if not is_on(name, getattr(request, "user", None)):
                raise Http404
            return view(request, *args, **kwargs)

        async def aguarded(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
            if not await ais_on(name, getattr(request, "user", None)):
                raise Http404
            return await view(request, *args, **kwargs)

        return cast(View, functools.wraps(view)(aguarded if iscoroutinefunction(view) else guarded))

    return decorate
