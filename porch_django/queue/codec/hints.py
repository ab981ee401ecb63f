"""Which enums an annotation names, and where.

A member is stored as its value. Only the handler's annotations turn it back, so no class is ever
looked up by a name from the database.
"""

import builtins
import sys
import typing
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from enum import Enum, Flag
from functools import cached_property
from types import NoneType, UnionType
from typing import Annotated, Any, ForwardRef, Literal, TypeVar, Union, get_args, get_origin

Namespace = dict[str, Any]
_Option = tuple[Any, Namespace]  # An annotation, and the globals in which its text is read.

_QUALIFIERS = ("Final", "NotRequired", "ReadOnly", "Required")


class Hint:
    """The types allowed at one place in a value. Lazy, since an alias may contain itself."""

    def __init__(self, options: Iterable[_Option]) -> None:
        self._options = [found for option in options for found in _alternatives(*option, ())]
        self.enums: list[type[Enum]] = [t for t, _ in self._options if _is_enum(t)]

    @classmethod
    def of(cls, annotation: Any, namespace: Namespace) -> "Hint | None":
        """None if it names no enum at any depth."""
        hint = cls([(annotation, namespace)])
        return hint if hint.has_enums else None

    @cached_property
    def has_enums(self) -> bool:
        pending, seen = [self], []
        while pending:
            hint = pending.pop()
            if hint.enums:
                return True
            if (types := [annotation for annotation, _ in hint._options]) not in seen:
                seen.append(types)
                pending += hint._parts.values()
        return False

    @cached_property
    def _parts(self) -> dict[tuple[str, object], "Hint"]:
        found: dict[tuple[str, object], list[_Option]] = {}
        for annotation, namespace in self._options:
            for place, part in _parts_of(annotation):
                found.setdefault(place, []).append((part, namespace))
        return {
            (role, at): Hint(options if at is None else options + found.get((role, None), []))
            for (role, at), options in found.items()
        }

    def part(self, role: Literal["item", "key", "value"], at: object = None) -> "Hint | None":
        """The hint for a sequence's item at an index, a dict's keys, or its value at a key."""
        hint = self._parts.get((role, at)) or self._parts.get((role, None))
        return hint if hint and hint.has_enums else None

    @cached_property
    def needs_member(self) -> bool:
        """Whether a bare value here would be compared with members, and equal none of them."""
        return bool(self.enums) and all(
            not issubclass(t, str | int | float) if _is_enum(t) else t is NoneType or _parts_of(t)
            for t, _ in self._options
        )

    @cached_property
    def _members(self) -> dict[str, Enum]:
        # By repr, which tells 1 from True and takes values that can't be hashed.
        members = {repr(_bare(m)): m for cls in self.enums[::-1] for m in cls.__members__.values()}
        if any(annotation is NoneType for annotation, _ in self._options):
            members.pop("None", None)
        return members

    def member(self, value: object) -> Enum | None:
        """Not by calling the class, whose `_missing_` could give a member for any value."""
        found = self._members.get(repr(_bare(value))) if self.enums else None
        if found is None and type(value) is int:
            for cls in self.enums:
                with suppress(ValueError):
                    if issubclass(cls, Flag) and cls(value).value == value:
                        return cls(value)
        return found


def _bare(value: object) -> object:
    if isinstance(value, Enum):
        return _bare(value.value)
    return [_bare(item) for item in value] if isinstance(value, list | tuple) else value


def _is_enum(annotation: object) -> bool:
    return isinstance(annotation, type(Enum)) and bool(annotation.__members__)


def _alternatives(annotation: Any, names: Namespace, path: tuple[Any, ...]) -> Iterator[_Option]:
    """A union's members, out of their aliases, qualifiers and quotes."""
    if annotation in path:
        return
    origin, args = get_origin(annotation), get_args(annotation)
    inner: Iterable[Any]
    if isinstance(annotation, str):
        inner = [evaluate(annotation, names)]
    elif isinstance(annotation, ForwardRef):
        inner = [annotation.__forward_arg__]
        if module := sys.modules.get(annotation.__forward_module__ or ""):  # A TypedDict's field.
            names = vars(module)
    elif origin in (Union, UnionType):
        inner = args
    elif origin is Literal:
        inner = map(type, args)
    elif origin is Annotated or getattr(origin, "_name", None) in _QUALIFIERS:
        inner = args[:1]
    elif isinstance(annotation, TypeVar):
        inner = annotation.__constraints__ or [annotation.__bound__ or Any]
    elif isinstance(annotation, typing.NewType):
        inner = [annotation.__supertype__]
    elif type(origin or annotation).__name__ == "TypeAliasType":
        inner = [Any]
        with suppress(NameError, TypeError):
            inner = [origin.__value__[args] if origin else annotation.__value__]
    else:
        yield (NoneType if annotation is None else annotation), names
        return
    for each in inner:
        yield from _alternatives(each, names, (*path, annotation))


def _parts_of(annotation: Any) -> list[tuple[tuple[str, object], Any]]:
    """What a container's annotation says of its contents, or nothing if it is no container."""
    cls, args = get_origin(annotation) or annotation, get_args(annotation)
    if not isinstance(cls, type):
        return []
    if issubclass(cls, dict) and hasattr(cls, "__total__"):
        return [(("value", name), part) for name, part in fields_of(cls).items()]
    if issubclass(cls, Mapping):
        keys, values = args if len(args) == 2 else (Any, Any)
        return [(("key", None), keys), (("value", None), values)]
    if cls is tuple and args and args[-1] is not ...:
        return [(("item", index), part) for index, part in enumerate(args)]
    if cls in (list, tuple) or cls.__module__ == "collections.abc":
        return [(("item", None), args[0] if args else Any)]
    return []


def fields_of(typed_dict: type) -> dict[str, Any]:
    try:
        return typed_dict.__annotations__
    except NameError:  # From Python 3.14, they are evaluated here.
        return {}


class _Unknown(type):
    """Stands for a name that only type checkers see, so that the rest can still be read."""

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return cls

    def __getitem__(cls, item: object) -> Any:
        return cls


_UNKNOWN = _Unknown("Unknown", (), {})


class _Names(ChainMap[str, Any]):
    def __missing__(self, name: str) -> Any:
        return getattr(typing, name, _UNKNOWN)


def globals_of(thing: object) -> Namespace:
    return getattr(sys.modules.get(thing.__module__), "__dict__", {})


def evaluate(annotation: Any, namespace: Namespace) -> Any:
    """`typing.get_type_hints` gives up on a whole function if one name is missing."""
    if not isinstance(annotation, str):
        return annotation
    try:
        return eval(annotation, {}, _Names({}, namespace, vars(builtins)))
    except Exception:
        return Any
