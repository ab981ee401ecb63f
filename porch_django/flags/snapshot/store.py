"""The process's map of committed flags, and when it is refilled."""

import math
import threading
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field, replace
from time import monotonic

from django.core.signals import setting_changed
from django.db import Error
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate
from django.dispatch import receiver

from porch_django import conf
from porch_django.flags.rules import Rule
from porch_django.flags.snapshot import loading
from porch_django.flags.snapshot.loading import Loaded, flag_alias
from porch_django.flags.snapshot.table import Table
from porch_django.support import logs
from porch_django.support.internals import harness
from porch_django.support.threads import at_fork, in_thread
from porch_django.wake.stamp import Stamp, private_word

logger = logs.SafeLogger(__name__)

MAX_WAIT = 2.0  # How long reads wait for a refill, when there are older values to fall back on.
RETRY_AFTER = 1.0  # The time between attempts on a database that is down.
ABANDON_AFTER = 30.0  # After this long, a refill that hangs is no longer joined.

_STALE = "Flags keep their last known values until they can be read: %s"
_DEFAULTS = "Flags give their defaults, because %s"

Rules = dict[str, Rule]


@dataclass(frozen=True, slots=True)
class Snapshot:
    """The flags as last read. Each commit of a change rewrites `word`, which processes share.

    They are fresh while `word` still holds the value that was `seen`, until `expires`.
    """

    rules: Rules
    word: memoryview
    seen: int
    expires: float
    failing: bool = False
    table: Table = field(default_factory=Table)

    def is_fresh(self) -> bool:
        return self.word[0] == self.seen and monotonic() < self.expires


@dataclass(slots=True)
class Refill:
    """One query, shared by all the threads that need it."""

    word: memoryview
    seen: int
    began: float
    outcome: Future[Rules] = field(default_factory=Future)

    def can_be_joined(self) -> bool:
        current = self.word[0] == self.seen and monotonic() < self.began + ABANDON_AFTER
        return current and not self.outcome.done()


_UNKNOWN = Snapshot({}, private_word(), 0, -math.inf)

snapshot = _UNKNOWN
_latest: Refill | None = None
_stamp = Stamp()
_lock = threading.Lock()  # Never held during a query.


def rules() -> Rules:
    """The committed flags, or the last known ones while the database does not answer."""
    global _latest
    if (known := snapshot).is_fresh():
        return known.rules
    alias = flag_alias()
    with _lock:
        if snapshot.is_fresh():
            return snapshot.rules
        if _latest and _latest.can_be_joined():
            refill, mine = _latest, False
        else:
            # The stamp is read before the rows, so a change between the two causes another refill.
            refill, mine = Refill(*_stamp.watch(alias), monotonic()), True
            _latest = refill
    if mine:
        _start(refill, alias)
    patience = None if snapshot is _UNKNOWN else refill.began + MAX_WAIT - monotonic()
    try:
        return refill.outcome.result(patience)
    except TimeoutError:
        return _stop_waiting()


def _stop_waiting() -> Rules:
    global snapshot
    with _lock:
        known = snapshot
        if not (known.failing or known is _UNKNOWN or known.is_fresh()):
            snapshot = replace(known, failing=True)
        first = snapshot is not known
    if first:
        logger.warning(_STALE, f"no answer within {MAX_WAIT:g} s")
    return known.rules


def _start(refill: Refill, alias: str) -> None:
    def finish(loaded: Future[Loaded]) -> None:
        try:
            _succeed(refill, loaded.result())
        except BaseException as error:
            _fail(refill, error)

    table = snapshot.table
    try:
        found = loading.load_on_callers_connection(alias, table, failing=snapshot.failing)
        if found is None:
            attempt = in_thread(lambda: loading.load_on_new_connection(alias, table))
            attempt.add_done_callback(finish)
        else:
            _succeed(refill, found)
    except BaseException as error:
        _fail(refill, error)
        if not isinstance(error, Error):
            raise


def _succeed(refill: Refill, loaded: Loaded) -> None:
    global snapshot
    refresh = conf.get().flag_refresh
    expires = math.inf if refresh is None else refill.began + refresh
    with _lock:
        if refill is _latest:  # A slow refill must not replace the values of a later one.
            snapshot = Snapshot(loaded.rules, refill.word, refill.seen, expires, table=loaded.table)
    refill.outcome.set_result(loaded.rules)


def _fail(refill: Refill, error: BaseException) -> None:
    global snapshot
    with _lock:
        known = snapshot
        # With no table, no flag is set. In an outage, a default could open one that is off.
        tolerated = loading.NoTable if known is _UNKNOWN else Error
        if not isinstance(error, tolerated):
            refill.outcome.set_exception(error)
            return
        if refill is _latest:
            # Not a whole FLAG_REFRESH: this refill may have been for a change.
            expires = monotonic() + RETRY_AFTER
            snapshot = replace(
                known, word=refill.word, seen=refill.seen, expires=expires, failing=True
            )
    if not known.failing:
        logger.warning(_DEFAULTS if known is _UNKNOWN else _STALE, error)
    refill.outcome.set_result(known.rules)


def publish() -> None:
    """Tell every process that shares `RUN_DIR`, this one too, that a change has committed."""
    _stamp.bump(flag_alias())


def warm() -> None:
    with suppress(Error):
        rules()


@receiver(post_migrate)
def _after_migrate(*, app_config: object, **kwargs: object) -> None:
    # Data migrations write without the model's own methods.
    if getattr(app_config, "label", None) == "porch":
        publish()


@receiver(connection_created)
def _follow_flushes(*, connection: BaseDatabaseWrapper, **kwargs: object) -> None:
    harness.after_flush(connection, publish)


@receiver(setting_changed)
def _forget(*, setting: str, **kwargs: object) -> None:
    global snapshot, _latest, _stamp
    if setting in {"PORCH", "DATABASE_ROUTERS"}:
        with _lock:
            snapshot, _latest, _stamp = _UNKNOWN, None, Stamp()


def _after_fork() -> None:
    """The threads that held the locks, or were refilling, don't exist in the child."""
    global snapshot, _latest, _stamp, _lock
    _latest, _stamp, _lock = None, Stamp(), threading.Lock()
    if snapshot is not _UNKNOWN:
        snapshot = replace(snapshot, expires=-math.inf)


at_fork(after_in_child=_after_fork)
