"""The kinds that this process can run."""

import inspect
from collections.abc import Callable

from porch_django.queue.definitions import names
from porch_django.queue.definitions.definition import Definition

_definitions: dict[str, Definition] = {}
_spellings = {("queue name", "default"): "default"}

# Kinds that no decorator registers are looked up by their prefix when a job of theirs appears.
finders: dict[str, Callable[[str], Definition | None]] = {}

# What is to be called once the project's handlers are imported. None from then on.
_waiting: list[Callable[[], object]] | None = []


def after_discovery(callback: Callable[[], object]) -> None:
    """For declarations that need the settings, made by code that is imported before them."""
    if _waiting is None:
        callback()
    else:
        _waiting.append(callback)


def end_discovery() -> None:
    global _waiting
    while _waiting:
        _waiting.pop(0)()
    _waiting = None


def register(definition: Definition) -> None:
    claimed = [("queue name", definition.options.queue), *(("kind", k) for k in definition.kinds)]
    for what, name in claimed:
        check_name(name, what)
    if len({kind.lower() for kind in definition.kinds}) < len(set(definition.kinds)):
        raise ValueError(f"two of the kinds {definition.kinds} differ only in case. Rename one.")
    for kind in definition.kinds:
        other = _definitions.get(kind)
        if other and not _is_reimport(other.function, definition.function):
            raise ValueError(
                f"the kind {kind!r} already belongs to {path_of(other.function)}. Rename one."
            )
    _definitions.update(dict.fromkeys(definition.kinds, definition))
    _spellings.update({(what, name.lower()): name for what, name in claimed})


def check_name(name: object, what: str) -> str:
    """A valid name that differs from every registered one by more than letter case."""
    name = names.check(name, what)
    known = _spellings.get((what, name.lower()), name)
    if known != name:
        raise ValueError(f"The {what} {name!r} differs from {known!r} only in case. Use {known!r}.")
    return name


def get(kind: str) -> Definition | None:
    return _definitions.get(kind)


def find(kind: str) -> Definition | None:
    """Like `get`, but may import code."""
    if kind not in _definitions:
        for prefix, finder in finders.items():
            if kind.startswith(prefix) and (definition := finder(kind)):
                _definitions[kind] = definition
    return get(kind)


def known() -> dict[str, Definition]:
    """Every kind, aliases included."""
    return _definitions.copy()


def path_of(function: Callable[..., object]) -> str:
    return f"{function.__module__}.{getattr(function, '__qualname__', type(function).__name__)}"


def _is_reimport(old: Callable[..., object], new: Callable[..., object]) -> bool:
    if "<locals>" in path_of(new) or path_of(old) != path_of(new):
        return old is new
    old_code, new_code = (getattr(inspect.unwrap(f), "__code__", f) for f in (old, new))
    return old_code == new_code
