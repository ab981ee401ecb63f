"""What is secret, and a job's arguments as they may be shown or sent.

Whatever puts arguments, return values or errors before a person, or hands them to another
service, goes through here. Only the handler and the table get the real values.
"""

import functools
import inspect
import json
import re
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import suppress
from dataclasses import replace
from os.path import commonprefix
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from django.conf import settings
from django.utils.encoding import force_str
from django.utils.module_loading import import_string

from porch_django.queue import failures
from porch_django.queue.codec import marks, payloads
from porch_django.queue.definitions import names, registry
from porch_django.queue.definitions.parameters import BY_POSITION
from porch_django.support.internals import decorators

STARS = "********"

# These see a name as lower-case words joined by "_".
_SECRET = re.compile(
    r"""pass_?(word|wd|phrase|code) | secret(?!ar) | token(?!i[sz]) | credential | cookie
    | authori[sz]ation | (api|access|private|session)key | session_?id | card_?number | _keys?(_|$)
    | (^|_)(o?auth|bearer|cvc|cvv|dsn|jwt|t?otp|pass|pin|pwd?|signature|ssn)(_|$)""",
    re.VERBOSE,
)
_ABOUT_A_SECRET = re.compile(
    r"^(max|min|num|is|has)_|(?<!session)(?<!secret)_ids?$|_(pk|count|at|type|name|length)$"
)
_LOOKUP_KEY = re.compile(
    r"(cache|file|foreign|idempotency|object|partition|primary|public|routing|s_3|sort|storage"
    r"|unique)_keys?"
)
_WORD_OF_NAME = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
_NAME_IN_TEXT = re.compile(r"[\w-]+( key\b)?", re.IGNORECASE)
_URL_USER = r"""://[^\s/:?#"\[]*:(?!\d+(?:[\s/?#"]|$))"""  # Not a host and its port.
_URL_PASSWORD = re.compile(rf"""({_URL_USER})([^\s/"]+)@""")

_SHORT_CHARS = 6  # A shorter value is masked only as a whole word, or no error could be read.
_START_CHARS = 16  # This much of a value's start gives it away, as in a message that cuts it.
_MOST_WORK = 10**8  # Values times characters. Past it, a text is masked whole.


class _Mask:
    def __repr__(self) -> str:
        return STARS


MASK = _Mask()


@functools.lru_cache(maxsize=1024)
def is_secret(name: str) -> bool:
    words = "_".join(_WORD_OF_NAME.findall(name)).lower()
    return bool(_SECRET.search(_LOOKUP_KEY.sub("", words))) and not _ABOUT_A_SECRET.search(words)


def masked(value: Any, hidden: list[Any] | None = None) -> Any:
    """A copy with `MASK` under each secret name, at any depth, and stars for each URL's password.

    `hidden` gets what was there.
    """
    hidden = [] if hidden is None else hidden
    if isinstance(value, str) and "://" in value:
        for _, password in _URL_PASSWORD.findall(value):
            hidden += [password, unquote(password)]
        return _URL_PASSWORD.sub(rf"\1{STARS}@", value)
    if isinstance(value, dict):
        # Headers and form fields often come as {"name": ..., "value": ...},
        label = value.get("name", value.get("Name"))
        return {
            masked(key, hidden): _under(label if key in ("value", "Value") else key, its, hidden)
            for key, its in value.items()
        }
    if not isinstance(value, list | tuple):
        return value
    if len(value) == 2 and isinstance(value[0], str):  # or as pairs.
        items = [masked(value[0], hidden), _under(value[0], value[1], hidden)]
    else:
        items = [masked(item, hidden) for item in value]
    return items if isinstance(value, list) else tuple(items)


def _under(name: object, value: Any, hidden: list[Any], *, always: bool = False) -> Any:
    if always or (isinstance(name, str) and is_secret(name)):
        hidden.append(value)
        return MASK
    return masked(value, hidden)


def masked_text(text: str) -> str:
    """For JSON that is cut short or broken, where nobody can tell where a value ends."""
    name = next((name for name in _NAME_IN_TEXT.finditer(text) if is_secret(name[0])), None)
    ends = [found.end() for found in (name, re.search(_URL_USER, text)) if found]
    return f"{text[: min(ends)]} {STARS}" if ends else text


def leaves(value: Any) -> Iterator[Any]:
    """Every key and single value, at any depth."""
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, Mapping):
            pending += [*item, *item.values()]
        elif isinstance(item, list | tuple | Set):
            pending += item
        else:
            yield item


class Masked:
    """One job's arguments with the secret ones masked, and a way to keep those out of any text."""

    def __init__(self, kind: str, payload: str | bytes) -> None:
        self.arguments: list[tuple[str | int, Any]] = []  # By name or, in a task, by position too.
        self.unreadable: str | None = None  # What may be shown of a payload that can't be decoded,
        self.problem = ""  # and why it can't.
        self._kind = kind
        self._hidden: list[Any] = []
        definition = registry.get(kind)
        function = _task_function(kind) or (definition and definition.function)
        self._marked = decorators.sensitive_variables(function) | marks.read(payload)
        self._sensitive = bool(definition and definition.options.sensitive) or "*" in self._marked
        self._positions = definition.parameters.positions if definition else []
        try:
            self.arguments = self._mask(payloads.decode(payload))
        except (payloads.BadPayload, RecursionError) as error:
            self._mask_unreadable(force_str(payload, errors="replace"))
            self.problem = self.scrub(str(error))

    @property
    def hides_anything(self) -> bool:
        return bool(self._hidden)

    @property
    def by_name(self) -> dict[str, Any]:
        return {self._parameter(name): its for name, its in self.arguments}

    def _mask(self, stored: dict[str, Any]) -> list[tuple[str | int, Any]]:
        unsure = self._mislabelled(stored.pop(BY_POSITION, None))
        given: list[tuple[Any, Any]] = list(stored.items())
        args, kwargs = stored.get("args", []), stored.get("kwargs", {})
        if names.task_path(self._kind) and isinstance(args, list) and isinstance(kwargs, dict):
            given = [*enumerate(args), *kwargs.items()]
        shown = []
        for name, its in given:
            always = self._sensitive or name in unsure or self._parameter(name) in self._marked
            shown.append((name, _under(self._parameter(name), its, self._hidden, always=always)))
        return shown

    def _mislabelled(self, labels: object) -> list[object]:
        """Under a decorator that adds or takes an argument, a secret may bear another's name."""
        if isinstance(labels, list) and labels != self._positions:
            return labels if self._has_secret(self._positions) else []
        return []

    def _has_secret(self, parameters: list[str]) -> bool:
        return bool(self._marked) or any(map(is_secret, parameters))

    def _parameter(self, name: str | int) -> str:
        if isinstance(name, str):
            return name
        known = _positional_names(self._kind)
        return known[min(name, len(known) - 1)]

    def _mask_unreadable(self, text: str) -> None:
        positions = [*self._positions, *_positional_names(self._kind)]
        unnamed = self._sensitive or self._has_secret(positions)
        self.unreadable = STARS if unnamed else masked_text(text)
        if self.unreadable != text:
            self._hidden.append(text.removeprefix(self.unreadable.removesuffix(f" {STARS}")))
            with suppress(ValueError, RecursionError):  # It may still be JSON.
                _under("", json.loads(text), self._hidden, always=unnamed)

    def scrub(self, text: str) -> str:
        """The text without the masked values that it repeats."""
        if len(self._spellings) * len(text) > _MOST_WORK:
            return STARS
        for spelling in self._spellings:
            if spelling[:_START_CHARS] in text:
                text = _without(spelling, text)
        return text

    @functools.cached_property
    def _spellings(self) -> list[str]:
        """Longest first, since one may hold another."""
        found: set[str] = set()
        for leaf in leaves(self._hidden):
            if leaf is not None and not isinstance(leaf, bool) and (text := str(leaf)).strip():
                raw = text.encode(errors="backslashreplace")
                found |= {text, text.strip(), quote(raw), quote_plus(raw), repr(raw)[2:-1]}
                found |= {repr(text)[1:-1], json.dumps(text)[1:-1]}
                found.add(json.dumps(text, ensure_ascii=False)[1:-1])
                found.add(text if isinstance(leaf, str) else repr(leaf))
        return sorted(found, key=lambda spelling: (-len(spelling), spelling))

    def failures(self, errors: str | None) -> list[failures.Failure]:
        """The job's stored failures. They may date from before a value counted as secret."""
        return [
            replace(one, message=self.scrub(one.message), traceback=self.scrub(one.traceback))
            for one in failures.load(errors)
        ]

    def meta(self, stored: str | None) -> list[tuple[str, Any]]:
        """The job's meta, masked by the rules for its arguments."""
        try:
            meta = payloads.decode(stored) if stored else {}
            return [
                (key, _under(key, its, [], always=self._sensitive)) for key, its in meta.items()
            ]
        except (payloads.BadPayload, RecursionError):
            return [("meta", MASK)]

    def stored_under(self, name: str, stored: str) -> Any:
        """A step's value, masked as an argument of that name would be."""
        try:
            return _under(name, payloads.decode_value(stored), [], always=self._sensitive)
        except (ValueError, RecursionError):
            return MASK

    def variables(self, variables: Mapping[str, Any]) -> dict[str, Any]:
        """A frame's variables. Any but a plain, unmasked argument may be made from a secret."""
        shown = self.by_name
        return {
            name: its if type(its) in (str, int, float, bool) and its == shown.get(name) else MASK
            for name, its in variables.items()
        }


def _without(spelling: str, text: str) -> str:
    if len(spelling) < _SHORT_CHARS:
        return re.sub(rf"(?<![^\W_])(?<!, line ){re.escape(spelling)}(?![^\W_])", STARS, text)
    kept, done = [], 0
    while (start := text.find(spelling[:_START_CHARS], done)) >= 0:
        kept.append(text[done:start])
        same = commonprefix([spelling, text[start : start + len(spelling)]])  # noqa: RUF071 (text)
        done = start + len(same)
    return STARS.join([*kept, text[done:]])


def _task_function(kind: str) -> Callable[..., Any] | None:
    return _task(kind)[0]


def _positional_names(kind: str) -> tuple[str, ...]:
    """A task's, by position. The last stands for all further ones, and "" for an unknown one."""
    return _task(kind)[1]


def _task(kind: str) -> tuple[Callable[..., Any] | None, tuple[str, ...]]:
    path = names.task_path(kind)
    # As in a runner: a project without tasks imports no stored path, and none runs a program.
    configured = settings.is_overridden("TASKS")  # type: ignore[misc]
    if path and configured and "__main__" not in path.split("."):
        return _import_task(path)
    return None, ("",)


@functools.lru_cache(maxsize=1024)
def _import_task(path: str) -> tuple[Callable[..., Any] | None, tuple[str, ...]]:
    try:
        task = import_string(path)
        parameters = list(inspect.signature(task.func).parameters.values())[task.takes_context :]
    except (Exception, SystemExit):
        return None, ("",)
    named = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "")
    return task.func, (*named, rest)
