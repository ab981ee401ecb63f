"""Whether and when a failed job runs again. The runner's handler decides, not the row."""

from porch_django.queue.definitions.definition import Definition
from porch_django.queue.definitions.options import Options, default_backoff
from porch_django.support import clock, logs

logger = logs.SafeLogger(__name__)


def delay_after(definition: Definition | None, attempts: int) -> float | None:
    """Seconds until the next run after so many failures, or None if there is to be none."""
    options = definition.options if definition else Options()
    if attempts >= options.max_attempts:
        return None
    try:
        backoff = options.backoff
        return clock.seconds(backoff(attempts) if callable(backoff) else backoff, "backoff")
    except BaseException:  # The app's code. Whatever it does, the failure must be recorded.
        kind = definition and definition.kind
        logger.exception("The backoff of %s gave no duration, so the default applies.", kind)
        return default_backoff(attempts)
