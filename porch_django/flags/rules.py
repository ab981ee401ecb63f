"""Who a flag is on for, and why."""

import enum
import struct
from dataclasses import dataclass
from hashlib import sha256

from django.core.exceptions import SynchronousOnlyOperation

from porch_django import logs
from porch_django.flags import registry
from porch_django.models.flag_state import FlagState, actor_id

logger = logs.Guarded(__name__)

_first_eight_bytes = struct.Struct(">Q").unpack_from
_logged: set[tuple[str, str]] = set()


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

    __slots__ = ("_actors", "_buckets", "_name", "fixed", "segments")

    def __init__(self, name: str, state: FlagState) -> None:
        # The answer, if it is the same for everyone.
        self.fixed = None if state.on and state.narrowed else state.on
        self.segments = state.segments
        self._name = name
        self._actors = frozenset(state.actors)
        self._buckets = int((state.percent or 0) * 100)

    def judge(self, actor: object) -> Verdict:
        if self.fixed is not None:
            return _EVERYONE if self.fixed else _OFF
        key = actor_id(actor)
        if not key:
            return _NO_ACTOR
        if key in self._actors:
            return _LISTED
        if self._buckets and bucket(self._name, key) < self._buckets:
            return _WITHIN_PERCENT
        for segment in self.segments:
            if _in_segment(segment, actor):
                return Verdict(True, Reason.IN_SEGMENT, segment)
        return _NO_MATCH


def judge(name: str, rule: Rule | None, actor: object, default: bool | None = None) -> Verdict:
    if rule:
        return rule.judge(actor)
    return Verdict(registry.answer_without_row(name, default), Reason.NO_ROW)


def _in_segment(name: str, actor: object) -> bool:
    test = registry.segments.get(name)
    if test is None:
        _log_once(name, "is not registered")
        return False
    try:
        return bool(test(actor))
    except SynchronousOnlyOperation:
        raise  # No fault of the segment's: the caller asks again outside the event loop.
    except Exception as error:
        _log_once(name, f"raised {type(error).__name__}", error)
        return False


def _log_once(name: str, fault: str, error: Exception | None = None) -> None:
    if (name, fault) not in _logged:
        _logged.add((name, fault))
        logger.error("Segment %r %s, which counts as no match.", name, fault, exc_info=error)
