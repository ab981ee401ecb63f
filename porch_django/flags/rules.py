"""Who a flag is on for, and why."""

import enum
import struct
from dataclasses import dataclass
from hashlib import sha256

from porch_django.flags import registry, segments
from porch_django.flags.visitors import visitor_id
from porch_django.support import tenants
from porch_django.support.internals.decorators import keep_from_page_cache
from porch_django.values.flag_actor import ListedObject, identify, model_of, user_model
from porch_django.values.flag_state import FlagState

_first_eight_bytes = struct.Struct(">Q").unpack_from


class Reason(enum.Enum):
    NO_ROW = enum.auto()
    OFF = enum.auto()
    EVERYONE = enum.auto()
    NO_ACTOR = enum.auto()
    LISTED = enum.auto()
    WITHIN_PERCENT = enum.auto()
    IN_SEGMENT = enum.auto()
    NO_MATCH = enum.auto()


@dataclass(frozen=True, slots=True)
class Verdict:
    on: bool
    reason: Reason
    segment: str = ""


_OFF = Verdict(False, Reason.OFF)
_EVERYONE = Verdict(True, Reason.EVERYONE)
_NO_ACTOR = Verdict(False, Reason.NO_ACTOR)
_LISTED = Verdict(True, Reason.LISTED)
_WITHIN_PERCENT = Verdict(True, Reason.WITHIN_PERCENT)
_NO_MATCH = Verdict(False, Reason.NO_MATCH)


def bucket(name: str, key: str) -> int:
    """Frozen: any change would move users in and out of every running rollout."""
    digest = sha256(f"{name}:{key}".encode("utf-8", "surrogatepass")).digest()
    number: int = _first_eight_bytes(digest)[0]
    return number % 10_000


class Rule:
    """A flag's state, prepared for quick answers."""

    __slots__ = ("_buckets", "_ids", "_name", "_objects", "fixed", "listed", "segments")

    def __init__(self, name: str, state: FlagState) -> None:
        # The answer, if it is the same for everyone.
        self.fixed = None if state.on and state.narrowed else state.on
        self.segments = state.segments
        self.listed = len(state.actors)
        self._name = name
        self._ids = {entry for entry in state.actors if isinstance(entry, str)}
        self._objects: dict[tuple[str, str], set[str]] = {}  # To the schemas of each.
        for entry in state.actors:
            if isinstance(entry, ListedObject):
                self._objects.setdefault((entry.model, entry.id), set()).add(entry.schema)
        self._buckets = int((state.percent or 0) * 100)

    def judge(self, given: object) -> Verdict:
        if self.fixed is not None:
            return _EVERYONE if self.fixed else _OFF
        actor, key = identify(given)
        if not key:
            # Segments are written for users, and "not staff" must not open a flag to the public.
            if self._buckets and (key := visitor_id(given)):
                keep_from_page_cache(given)
                return _WITHIN_PERCENT if bucket(self._name, key) < self._buckets else _NO_MATCH
            return _NO_ACTOR
        if actor is not given:  # A request, whose page is now this user's alone.
            keep_from_page_cache(given)
        if key in self._ids:
            return _LISTED
        # A bare id that is checked is taken for a user's.
        schemas = self._objects and self._objects.get((model_of(actor) or user_model(), key))
        if schemas and ("" in schemas or tenants.current_schema() in schemas):
            return _LISTED
        if self._buckets and bucket(self._name, key) < self._buckets:
            return _WITHIN_PERCENT
        for segment in self.segments:
            if segments.matches(segment, actor):
                return Verdict(True, Reason.IN_SEGMENT, segment)
        return _NO_MATCH


def judge(name: str, rule: Rule | None, actor: object, default: bool | None = None) -> Verdict:
    if rule:
        return rule.judge(actor)
    return Verdict(registry.answer_without_row(name, default), Reason.NO_ROW)
