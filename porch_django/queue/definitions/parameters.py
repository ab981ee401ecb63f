"""What a handler takes and returns, as seen through the decorators around it."""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import ContextDecorator, suppress
from enum import Enum
from functools import cached_property
from inspect import Parameter, Signature
from typing import Any, Unpack, get_args, get_origin

from django.views.decorators.debug import sensitive_variables

from porch_django.queue.codec import hints, payloads
from porch_django.queue.codec.hints import Hint

# A payload's key that lists the arguments to pass by position. A wrapper may put its own before
# them, so their names are only labels.
BY_POSITION = "$by_position"

_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
# The wrappers of `transaction.atomic` and the like, which pass every argument on as it is.
_PASS_ALL_ON = [wrap(lambda: None).__code__ for wrap in (ContextDecorator(), sensitive_variables())]

if sys.version_info >= (3, 14):
    from annotationlib import Format

    _UNEVALUATED = {"annotation_format": Format.FORWARDREF}
else:
    _UNEVALUATED: dict[str, Any] = {}


def arguments_in(payload: str | bytes) -> dict[str, Any]:
    """By name, as they were enqueued."""
    arguments = payloads.decode(payload)
    arguments.pop(BY_POSITION, None)
    return arguments


def _signatures(function: Any) -> Iterator[Signature]:
    """From the outermost wrapper inwards, as far as the first that names all that it takes."""
    while hasattr(function, "__wrapped__") and not (
        inspect.ismethod(function) or hasattr(function, "__signature__")
    ):
        if getattr(function, "__code__", None) not in _PASS_ALL_ON:
            with suppress(ValueError):  # One written in C, such as `functools.cache`, has none.
                signature = inspect.signature(function, follow_wrapped=False, **_UNEVALUATED)
                yield signature
                if not any(p.kind in _VARIADIC for p in signature.parameters.values()):
                    return
        function = function.__wrapped__
    yield inspect.signature(function, **_UNEVALUATED)


class Parameters:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        layers = list(_signatures(function))
        self._outer, self._inner = layers[0], layers[-1]
        # A wrapper that takes `*args` or `**kwargs` may supply or consume any argument.
        self.wrapped = len(layers) > 1
        self._named: dict[str, Parameter] = {}
        for layer in layers:
            for parameter in layer.parameters.values():
                if parameter.kind not in _VARIADIC:
                    self._named.setdefault(parameter.name, parameter)
        named, outer = self._named.values(), self._outer.parameters
        self.names = set(self._named)
        self.positions = [p.name for p in named if p.kind in _POSITIONAL]
        self.defaults = {p.name: p.default for p in named if p.default is not Parameter.empty}
        self.required = (self.names & outer.keys()) - self.defaults.keys()
        self._takes_any = any(p.kind is Parameter.VAR_KEYWORD for p in outer.values())
        for parameter in self._inner.parameters.values():
            if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.POSITIONAL_ONLY):
                raise TypeError(
                    f"arguments are stored by name, so {parameter} can't be "
                    f"{parameter.kind.description}. Use named parameters."
                )

    def may_receive(self, name: str) -> bool:
        inner = self._inner.parameters.values()
        return name in self.names or any(p.kind is Parameter.VAR_KEYWORD for p in inner)

    def by_position(self, labels: list[str]) -> list[str]:
        """Which of a payload's positional arguments to pass that way, in this function's order.

        They may have been stored for another function, as those of an `on_failure` job are.
        """
        takes_only_any = self._takes_any and not self.positions
        if not self.wrapped and (takes_only_any or self.names.issuperset(labels)):
            return []
        own = self.positions[: len(labels)]
        return own if sorted(own) == sorted(labels) else labels

    def bind(
        self, args: tuple[Any, ...], kwargs: Mapping[str, Any], keyed: Set[str]
    ) -> Mapping[str, Any]:
        """A call's arguments by name. Keys are made from those in `keyed`."""
        if BY_POSITION in kwargs:
            raise TypeError(f"the name {BY_POSITION!r} is reserved. Rename it")
        if args:
            self._outer.bind(*args, **kwargs)
        elif not self.wrapped:
            return kwargs
        if not self.wrapped:
            return {**dict(zip(self.positions, args, strict=False)), **kwargs}
        names = self._labels(len(args), kwargs.keys(), keyed)
        if unknown := keyed - {*names, *kwargs, *self.defaults}:
            raise TypeError(f"its key needs {listed(unknown)}. Pass the arguments by name")
        if not args:
            return kwargs
        return {**dict(zip(names, args, strict=True)), **kwargs, BY_POSITION: names}

    def _labels(self, count: int, keywords: Set[str], keyed: Set[str]) -> list[str]:
        """Names for a wrapper's positional arguments, or numbers if they don't fit the function."""
        names = self.positions[:count]
        if all(name in self._outer.parameters for name in names) and len(names) == count:
            return names
        needed = {name for name in self.positions if name not in self.defaults}
        fits = len(names) == count and keywords.isdisjoint(names) and needed <= {*names, *keywords}
        # They would also fit one place on, behind a first argument that the wrapper supplies.
        could_shift = count < len(self.positions) and self.positions[count] not in keywords
        if keyed - keywords and (not fits or (could_shift and names[0] not in keyed)):
            raise TypeError(
                f"a decorator hides which argument is {listed(keyed - keywords)}, which its key "
                "needs. Pass the arguments by name"
            )
        return names if fits else [str(number) for number in range(count)]

    def faults(self, arguments: Mapping[str, Any]) -> str:
        """Empty if the arguments fit."""
        given: Set[str] = arguments.keys()
        if self.required <= given and (self._takes_any or given <= self.names):
            return ""
        if BY_POSITION in given:  # Only the call can tell.
            return ""
        faults = {
            "missing": self.required - given,
            "unexpected": set() if self._takes_any else given - self.names,
        }
        return "; ".join(f"{what} {listed(which)}" for what, which in faults.items() if which)

    @cached_property
    def hint_for(self) -> Callable[[str], Hint | None] | None:
        """Finds an argument's hint. None if no annotation names an enum.

        Read at first use, when the names that the module defines further down exist.
        """
        annotations = {name: parameter.annotation for name, parameter in self._named.items()}
        rest = None
        for parameter in self._inner.parameters.values():
            if parameter.kind is Parameter.VAR_KEYWORD:
                rest = hints.evaluate(parameter.annotation, self._namespace)
        if get_origin(rest) is Unpack:
            annotations, rest = {**hints.fields_of(get_args(rest)[0]), **annotations}, None
        found = {name: Hint.of(its, self._namespace) for name, its in annotations.items()}
        for name, default in self.defaults.items():
            if annotations[name] is Parameter.empty and isinstance(default, Enum):
                found[name] = Hint([(type(default), {})])
        other = Hint.of(rest, self._namespace)
        if not other and not any(found.values()):
            return None
        found[BY_POSITION] = None
        return lambda name: found.get(name, other)

    @cached_property
    def returns(self) -> Hint | None:
        return return_hint(self._function)

    @property
    def _namespace(self) -> hints.Namespace:
        return _namespace_of(self._function)


def return_hint(function: Callable[..., Any]) -> Hint | None:
    try:
        *_, inner = _signatures(function)
    except (TypeError, ValueError):  # One written in C has no signature, nor has every mock.
        return None
    if inner.return_annotation is Signature.empty:
        return None
    return Hint.of(inner.return_annotation, _namespace_of(function))


def _namespace_of(function: Callable[..., Any]) -> hints.Namespace:
    function = inspect.unwrap(getattr(function, "func", function))
    return getattr(function, "__globals__", None) or hints.globals_of(function)


def listed(found: Set[str]) -> str:
    return ", ".join(sorted(map(repr, found)))
