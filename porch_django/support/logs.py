"""porch's loggers. A project's log handler may raise or hang, as one that uses a network does."""

import functools
import logging
import queue
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from logging.handlers import QueueListener

from django.db import connections
from django.utils.log import AdminEmailHandler

from porch_django.support.threads import at_fork

_FLUSH_SECONDS = 0.25
_MOST_QUEUED = 10_000
_thread = threading.local()
# Its filters see every record of porch's, on the thread that logs it.
filterer = logging.Filterer()


class SafeLogger(logging.Logger):
    """Stands before the logger of the same name, and keeps its handlers from harming the caller."""

    def isEnabledFor(self, level: int) -> bool:
        return logging.getLogger(self.name).isEnabledFor(level)

    def handle(self, record: logging.LogRecord) -> None:
        filterer.filter(record)
        if getattr(_thread, "in_background", False):
            with suppress(queue.Full, RuntimeError):  # RuntimeError: no thread could be started.
                _backlog().put_nowait(record)
        else:
            _deliver(record)


def _deliver(record: logging.LogRecord) -> None:
    try:
        logging.getLogger(record.name).handle(record)
        if getattr(record, "mail_admins", False):
            # Django gives its mail handler to its own logger alone.
            for handler in _handlers("django") - _handlers(record.name):
                if isinstance(handler, AdminEmailHandler) and record.levelno >= handler.level:
                    handler.handle(record)
    except Exception:
        logging.NullHandler().handleError(record)  # Prints both to stderr.


def _handlers(name: str) -> set[logging.Handler]:
    logger = logging.getLogger(name)
    inherited = _handlers(logger.parent.name) if logger.propagate and logger.parent else set()
    return {*logger.handlers, *inherited}


class _Listener(QueueListener):
    def handle(self, record: logging.LogRecord) -> None:
        # Nothing would report this thread's death, since every report passes through it.
        with suppress(BaseException):
            _deliver(record)
            connections.close_all()


@functools.cache
def _backlog() -> queue.Queue[logging.LogRecord]:
    _Listener(records := queue.Queue[logging.LogRecord](_MOST_QUEUED)).start()
    return records


at_fork(after_in_child=_backlog.cache_clear)


@contextmanager
def in_background() -> Iterator[None]:
    """For a thread that others depend on: its records are handled on another."""
    before, _thread.in_background = getattr(_thread, "in_background", False), True
    try:
        yield
    finally:
        _thread.in_background = before
        flush()


def flush() -> None:
    """Give the handlers a moment for the records that wait, in case the process is about to end."""
    records = _backlog()
    with records.all_tasks_done:
        records.all_tasks_done.wait_for(lambda: not records.unfinished_tasks, _FLUSH_SECONDS)


class _OneLine(logging.Formatter):
    """A job's traceback is stored with the job. Any other is shown, since nothing else keeps it."""

    def format(self, record: logging.LogRecord) -> str:
        if getattr(record, "traceback_is_stored", False):
            record = logging.makeLogRecord({**vars(record), "exc_info": None, "exc_text": None})
        return super().format(record)


def show_by_default() -> None:
    """Send porch's lines to stderr, unless the project's LOGGING already sends them somewhere."""
    logger = logging.getLogger("porch_django")
    if not logger.hasHandlers():
        handler = logging.StreamHandler()
        handler.setFormatter(_OneLine("%(asctime)s porch %(levelname)s %(message)s"))
        logger.addHandler(handler)
        logger.setLevel(logger.level or logging.INFO)
