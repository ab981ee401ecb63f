"""A function and its options: all that porch knows about one kind of job."""

import hashlib
import inspect
import json
import string
from collections.abc import Callable, Mapping
from inspect import Parameter
from typing import Any

from asgiref.sync import iscoroutinefunction

from porch_django import clock
from porch_django.queue import names, payloads
from porch_django.queue.cron import Cron
from porch_django.queue.options import Options


class Definition:
    def __init__(self, kind: str, function: Callable[..., Any], options: Options) -> None:
        self.kind = names.check(kind, "kind")
        self.function = function
        self.sender: object = function  # Of its signals.
        self.options = options
        aliases = [options.aliases] if isinstance(options.aliases, str) else options.aliases
        self.kinds = (self.kind, *(names.check(alias, "kind") for alias in aliases))
        self.is_async = bool(iscoroutinefunction(function))
        self.timeout = options.timeout and clock.seconds(options.timeout, "timeout")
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
        if inspect.isgeneratorfunction(self.function) or inspect.isasyncgenfunction(self.function):
            raise TypeError("calling a generator runs none of its code. Remove the yield.")
        if self.is_async and self.options.atomic:
            raise TypeError("atomic=True needs a sync handler, as Django's transactions do.")
        if self.cron and self._required:
            raise TypeError(f"cron passes no arguments. Give {_listed(self._required)} a default.")
        limits = (self.options.concurrency, self.options.rate)
        for template in (self.options.unique, *(limit.key for limit in limits if limit)):
            if template is not None and not isinstance(template, bool):
                self._check_template(template)

    def _check_template(self, template: str) -> None:
        parts = string.Formatter().parse(template)
        fields = {field for _, field, _, _ in parts if field is not None}
        if not fields or fields - self._names:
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
        return template.format_map({**self._defaults, **payloads.decode(payload)})

    def unique_key(self, payload: str) -> str | None:
        if not self.options.unique:
            return None
        if isinstance(self.options.unique, str):
            key = self.key(self.options.unique, payload)
        else:
            # An argument that repeats its default makes no new job.
            defaults = self._defaults
            stated = {
                name: value
                for name, value in json.loads(payload).items()
                if name not in defaults or repr(value) != repr(defaults[name])
            }
            key = json.dumps(stated, sort_keys=True)
        return digest(self.kind, key)[:16].hex()


def digest(*parts: str) -> bytes:
    """Stored rows depend on this, and so do runners of different versions side by side."""
    return hashlib.sha256(json.dumps(parts).encode()).digest()


def _listed(found: set[str]) -> str:
    return ", ".join(sorted(map(repr, found)))
