"""Threads that depend on each other, so that the death of one is never missed."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from porch_django.support.threads import at_fork

_thread = threading.local()
_open: set["ThreadGroup"] = set()


class ThreadGroup:
    """`on_death` gets the name and the error of a thread that dies, and runs on that thread.

    Each thread does its work inside `around()`.
    """

    def __init__(
        self,
        on_death: Callable[[str, BaseException], None],
        around: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        self.on_death = on_death
        self.around = around

    @contextmanager
    def starting(self) -> Iterator[None]:
        """Threads that `start` makes in this block join the group, as do those that they start."""
        _open.add(self)
        before, _thread.group = getattr(_thread, "group", None), self
        try:
            yield
        finally:
            _thread.group = before

    def close(self) -> None:
        """Depend on shared threads no longer."""
        _open.discard(self)


def start(
    name: str, target: Callable[..., object], *args: Any, shared: bool = False
) -> threading.Thread:
    """Start a daemon thread in the caller's group. Every group depends on a `shared` one."""
    group = None if shared else getattr(_thread, "group", None)

    def run() -> None:
        _thread.group = group
        try:
            with group.around() if group else nullcontext():
                target(*args)
        except BaseException as error:
            if not (groups := _open.copy() if shared else {group} - {None}):
                raise
            for each in filter(None, groups):
                each.on_death(name, error)

    thread = threading.Thread(target=run, name=name, daemon=True)
    thread.start()
    return thread


def patched_by() -> str | None:
    """The library that has replaced threads with greenlets in this process, if one has."""
    if (gevent := sys.modules.get("gevent.monkey")) and gevent.is_module_patched("threading"):
        return "gevent"
    if (eventlet := sys.modules.get("eventlet.patcher")) and eventlet.is_monkey_patched("thread"):
        return "eventlet"
    return None


at_fork(after_in_child=_open.clear)
