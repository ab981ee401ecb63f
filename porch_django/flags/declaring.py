"""What an app says in code: its flags and its segments."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from asgiref.sync import iscoroutinefunction
from django.core.exceptions import ImproperlyConfigured

from porch_django.flags import registry
from porch_django.flags.reading import ais_on, is_on
from porch_django.values.flag_state import clean_name, clean_switch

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
