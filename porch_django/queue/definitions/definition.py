"""A function and its options: all that porch knows about one kind of job."""

import hashlib
import inspect
import json
import string
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from asgiref.sync import iscoroutinefunction

from porch_django.queue.codec import payloads
from porch_django.queue.definitions import names, wrappers
from porch_django.queue.definitions.options import Options
from porch_django.queue.definitions.parameters import BY_POSITION, Parameters, listed
from porch_django.queue.schedules import timing
from porch_django.support import clock
from porch_django.support.internals import decorators

_SCOPE = "scope"  # In a key, the tenant, unless a parameter has this name.
_FORMATTER = string.Formatter()


class Definition:
    mails_failures = False  # Whether something other than porch tells ADMINS.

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
        self.timing = timing.parse(options.cron, options.every, options.tz)

        self.parameters = Parameters(function)
        self._keyed: set[str] = set()  # The parameters that key templates name.
        self._on_top = False
        self._check()

    def skip(self) -> None:
        """Called in place of the function, for a job that was cancelled before it could start."""

    def _check(self) -> None:
        first, required = self.parameters.positions[:1], self.parameters.required
        owner = getattr(self.function, "__qualname__", "").rpartition(".")[0]
        if owner and not owner.endswith("<locals>") and first in (["self"], ["cls"]):
            raise TypeError("a runner has no object to call a method on. Use a plain function.")
        if inspect.isgeneratorfunction(self.function) or inspect.isasyncgenfunction(self.function):
            raise TypeError("calling a generator runs none of its code. Remove the yield.")
        if self.is_async and self.options.atomic:
            raise TypeError("atomic=True needs a sync handler, as Django's transactions do.")
        if self.timing and required:
            raise TypeError(f"a tick passes no arguments. Give {listed(required)} a default.")
        if self.options.on_failure is not None:
            self._check_on_failure()
        if isinstance(self.options.unique, str):
            self._check_template(self.options.unique)
            if self.timing:
                self._check_key_of_tick()
        for limit in (self.options.concurrency, self.options.rate):
            if limit and limit.key is not None:
                self._check_template(limit.key)

    def _check_on_failure(self) -> None:
        callback = getattr(self.options.on_failure, "definition", None)
        if not isinstance(callback, Definition):
            given = self.options.on_failure
            raise TypeError(f"on_failure must be a function under @job, not {given!r}.")
        takes, gives = callback.parameters, self.parameters
        if faults := takes.faults(dict.fromkeys(gives.names)):
            raise TypeError(f"on_failure, {callback.kind}, must take the same arguments: {faults}.")
        if optional := takes.required - (gives.names - gives.defaults.keys()):
            raise TypeError(f"on_failure, {callback.kind}, needs a default for {listed(optional)}.")
        if "*" not in (masked := callback.sensitive_names):
            self._check_masked_by(callback.kind, self.sensitive_names - masked)

    def _check_masked_by(self, kind: str, unmasked: set[str]) -> None:
        if "*" in unmasked:
            raise ValueError(f"on_failure, {kind}, must be sensitive too.")
        # The decorator may also name local variables, which are no arguments.
        if shown := {name for name in unmasked if self.parameters.may_receive(name)}:
            raise ValueError(
                f"on_failure, {kind}, would show {listed(shown)}. Give it @sensitive_variables too."
            )

    @cached_property
    def sensitive_names(self) -> set[str]:
        """What the handler asks to have masked, whatever its name. "*" is every argument."""
        return {"*"} if self.options.sensitive else decorators.sensitive_variables(self.function)

    def _check_template(self, template: str) -> None:
        known = self.parameters.names | {_SCOPE}
        try:
            fields = _fields(template)
        except (TypeError, ValueError):
            fields = []
        if not fields or not all(
            name in known and "{" not in spec and conversion in (None, "r", "s", "a")
            for name, spec, conversion in fields
        ):
            choices = ", ".join(f"{{{name}}}" for name in sorted(known))
            raise ValueError(f"the key {template!r} must name parameters in braces ({choices}).")
        self._keyed.update(name for name, _, _ in fields if name in self.parameters.names)

    def _check_key_of_tick(self) -> None:
        try:
            self.unique_key("{}")
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(
                f"a tick passes no arguments, and the defaults don't fit the key "
                f"{self.options.unique!r} ({error}). Change the key or the defaults."
            ) from None

    def check_on_top(self) -> None:
        """Refuse a decorator above `@job`. It can be seen only once its module has run."""
        if not self._on_top and getattr(self.sender, "__wrapped__", None) is self.function:
            wrappers.check_on_top(self.sender)
        self._on_top = True

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Mapping[str, Any]:
        """A call's arguments by name, without defaults."""
        try:
            arguments = self.parameters.bind(args, kwargs, self._keyed)
        except TypeError as error:
            raise TypeError(f"{self.kind}: {error}.") from None
        self.check_arguments(arguments)
        return arguments

    def check_arguments(self, arguments: Mapping[str, Any]) -> None:
        if faults := self.parameters.faults(arguments):
            raise TypeError(f"The arguments don't fit the handler of {self.kind}: {faults}.")

    def restore(self, decoded: dict[str, Any]) -> dict[str, Any]:
        """A payload's arguments, with the enum members that the annotations name."""
        if not (hint_for := self.parameters.hint_for):
            return decoded
        return {k: payloads.restore(v, hint_for(k), f"Argument {k!r}") for k, v in decoded.items()}

    def call(self, /, **decoded: Any) -> Any:
        """Call the function with a payload's arguments."""
        if not self._on_top:
            self.check_on_top()
        arguments = self.restore(decoded)
        if BY_POSITION not in arguments:
            return self.function(**arguments)
        args = [*map(arguments.pop, self.parameters.by_position(arguments.pop(BY_POSITION)))]
        return self.function(*args, **arguments)

    def key(self, template: str | None, payload: str | bytes, scope: str = "") -> str:
        """Fill a template from a stored payload, so that producers and runners agree."""
        if template is None:
            return ""
        values = {**self._stored_defaults, **payloads.decode(payload, simple=True)}
        if _SCOPE not in self.parameters.names:
            values[_SCOPE] = scope
        # Field by field: run together, "{a}{b}" would take 1 and 23 for a duplicate of 12 and 3.
        return json.dumps(
            [
                format(_FORMATTER.convert_field(values[name], conversion), spec)
                for name, spec, conversion in _fields(template)
            ]
        )

    @cached_property
    def _stored_defaults(self) -> dict[str, Any]:
        """Each as a key would see it if it were passed, so that both calls get one key."""
        defaults = self.parameters.defaults.copy()
        for name, value in self.parameters.defaults.items():
            with suppress(TypeError, ValueError):
                defaults[name] = payloads.simplified(value)
        return defaults

    def unique_key(self, payload: str) -> str | None:
        if not self.options.unique:
            return None
        if isinstance(self.options.unique, str):
            key = self.key(self.options.unique, payload)
        else:
            # An argument that repeats its default makes no new job.
            defaults, given = self._stored_defaults, payloads.decode(payload, simple=True)
            stated = {
                name: value
                for name, value in payloads.simple_json(payload).items()
                if name not in defaults or repr(given[name]) != repr(defaults[name])
            }
            stated.pop(BY_POSITION, None)
            key = json.dumps(stated, sort_keys=True)
        return digest(self.kind, key)[:16].hex()


def digest(*parts: str) -> bytes:
    """Stored rows depend on this, and so do runners of different versions side by side."""
    return hashlib.sha256(json.dumps(parts).encode()).digest()


def _fields(template: str) -> list[tuple[str, str, str | None]]:
    """Each field's name, format and conversion."""
    parts = _FORMATTER.parse(template)
    return [(name, spec or "", how) for _, name, spec, how in parts if name is not None]
