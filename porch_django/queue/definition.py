"""A function and its options: all that porch knows about one kind of job."""

import hashlib
import inspect
import json
import string
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from inspect import Parameter
from typing import Any

from asgiref.sync import iscoroutinefunction

from porch_django import clock
from porch_django.queue import names, payloads
from porch_django.queue.cron import Cron
from porch_django.queue.options import Options

_FORMATTER = string.Formatter()


class Definition:
    def __init__(self, kind: str, function: Callable[..., Any], options: Options) -> None:
        self.kind = names.check(kind, "kind")
        self.function = function
        self.sender: object = function  # Of its signals.
        self.options = options
        aliases = [options.aliases] if isinstance(options.aliases, str) else options.aliases
        if not isinstance(aliases, Iterable):
            raise TypeError(f"aliases must be a list of kinds, not {aliases!r}.")
        self.kinds = (self.kind, *(names.check(alias, "kind") for alias in aliases))
        self.is_async = bool(iscoroutinefunction(function))
        self.timeout = clock.seconds(options.timeout, "timeout") if options.timeout else None
        self.limited = bool(options.concurrency or options.rate)
        self.cron = None if options.cron is None else Cron.parse(options.cron, options.tz)

        self._signature = inspect.signature(function)
        parameters = self._signature.parameters.values()
        named = [p for p in parameters if p.kind is not Parameter.VAR_KEYWORD]
        self._names = {p.name for p in named}
        self._positions = [p.name for p in named if p.kind is Parameter.POSITIONAL_OR_KEYWORD]
        self._defaults = {p.name: p.default for p in named if p.default is not Parameter.empty}
        self._required = self._names - self._defaults.keys()
        self._takes_any = len(named) < len(parameters)
        self._check()

    def _check(self) -> None:
        for parameter in self._signature.parameters.values():
            if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.POSITIONAL_ONLY):
                raise TypeError(
                    f"arguments are stored by name, so {parameter} can't be "
                    f"{parameter.kind.description}. Use named parameters."
                )
        owner = getattr(self.function, "__qualname__", "").rpartition(".")[0]
        if owner and not owner.endswith("<locals>") and self._positions[:1] in (["self"], ["cls"]):
            raise TypeError("a runner has no object to call a method on. Use a plain function.")
        if inspect.isgeneratorfunction(self.function) or inspect.isasyncgenfunction(self.function):
            raise TypeError("calling a generator runs none of its code. Remove the yield.")
        if self.is_async and self.options.atomic:
            raise TypeError("atomic=True needs a sync handler, as Django's transactions do.")
        if self.cron and self._required:
            raise TypeError(f"cron passes no arguments. Give {_listed(self._required)} a default.")
        if isinstance(self.options.unique, str):
            self._check_template(self.options.unique)
        for limit in (self.options.concurrency, self.options.rate):
            if limit and limit.key is not None:
                self._check_template(limit.key)

    def _check_template(self, template: str) -> None:
        try:
            fields = _fields(template)
        except (TypeError, ValueError):
            fields = []
        if not fields or not all(
            name in self._names and "{" not in spec and conversion in (None, "r", "s", "a")
            for name, spec, conversion in fields
        ):
            choices = ", ".join(f"{{{name}}}" for name in sorted(self._names)) or "it has none"
            raise ValueError(f"the key {template!r} must name parameters in braces ({choices}).")

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Mapping[str, Any]:
        """A call's arguments by name, without defaults."""
        arguments = kwargs
        if args:
            try:
                self._signature.bind(*args, **kwargs)
            except TypeError as error:
                raise TypeError(f"{self.kind}: {error}.") from None
            arguments = {**dict(zip(self._positions, args, strict=False)), **kwargs}
        self.check_arguments(arguments)
        return arguments

    def check_arguments(self, arguments: Mapping[str, Any]) -> None:
        given = arguments.keys()
        if self._required <= given and (self._takes_any or given <= self._names):
            return
        faults = {
            "missing": self._required - given,
            "unexpected": set() if self._takes_any else given - self._names,
        }
        found = "; ".join(f"{what} {_listed(which)}" for what, which in faults.items() if which)
        raise TypeError(f"The arguments don't fit the handler of {self.kind}: {found}.")

    def key(self, template: str | None, payload: str | bytes) -> str:
        """Fill a template from a stored payload, so that producers and runners agree."""
        if template is None:
            return ""
        values = {**self._stored_defaults, **payloads.decode(payload)}
        # Field by field: run together, "{a}{b}" would take 1 and 23 for a twin of 12 and 3.
        return json.dumps(
            [
                format(_FORMATTER.convert_field(values[name], conversion), spec)
                for name, spec, conversion in _fields(template)
            ]
        )

    @cached_property
    def _stored_defaults(self) -> dict[str, Any]:
        """Each as it would arrive if it were passed, so that both calls get one key."""
        defaults = self._defaults.copy()
        for name, value in self._defaults.items():
            with suppress(TypeError, ValueError):
                defaults[name] = payloads.decode_value(payloads.encode_value(value))
        return defaults

    def unique_key(self, payload: str) -> str | None:
        if not self.options.unique:
            return None
        if isinstance(self.options.unique, str):
            key = self.key(self.options.unique, payload)
        else:
            # An argument that repeats its default makes no new job.
            defaults, given = self._stored_defaults, payloads.decode(payload)
            stated = {
                name: value
                for name, value in json.loads(payload).items()
                if name not in defaults or repr(given[name]) != repr(defaults[name])
            }
            key = json.dumps(stated, sort_keys=True)
        return digest(self.kind, key)[:16].hex()


def digest(*parts: str) -> bytes:
    """Stored rows depend on this, and so do runners of different versions side by side."""
    return hashlib.sha256(json.dumps(parts).encode()).digest()


def _fields(template: str) -> list[tuple[str, str, str | None]]:
    """Each field's name, format and conversion."""
    parts = _FORMATTER.parse(template)
    return [(name, spec or "", how) for _, name, spec, how in parts if name is not None]


def _listed(found: set[str]) -> str:
    return ", ".join(sorted(map(repr, found)))
