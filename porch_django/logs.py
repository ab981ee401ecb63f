"""porch's loggers. A project's handler may raise or hang, as one that uses a network does."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from porch_django.threads import in_thread

_PATIENCE_SECONDS = 0.1
_thread = threading.local()


class Guarded(logging.Logger):
    """Stands before the logger of the same name, and keeps its handlers from harming the caller."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._real = logging.getLogger(name)

    def isEnabledFor(self, level: int) -> bool:
        return self._real.isEnabledFor(level)

    def handle(self, record: logging.LogRecord) -> None:
        if getattr(_thread, "impatient", False):
            with suppress(TimeoutError, RuntimeError):  # RuntimeError: no thread could be started.
                in_thread(lambda: self._deliver(record)).result(_PATIENCE_SECONDS)
        else:
            self._deliver(record)

    def _deliver(self, record: logging.LogRecord) -> None:
        try:
            self._real.handle(record)
        except Exception:
            logging.NullHandler().handleError(record)  # Prints both to stderr.


@contextmanager
def impatiently() -> Iterator[None]:
    """For code that others depend on: handlers run apart from its thread."""
    before, _thread.impatient = getattr(_thread, "impatient", False), True
    try:
        yield
    finally:
        _thread.impatient = before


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
