import logging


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
