"""Whether and when a failed job runs again. The runner's handler decides, not the row."""

from porch_django.db import dialects
from porch_django.queue.attempts import Attempt, GiveUp, RetryAfter
from porch_django.queue.codec.payloads import BadPayload
from porch_django.queue.definitions.options import Errors, Options, default_backoff
from porch_django.support import clock, logs

logger = logs.SafeLogger(__name__)


def delay_for(attempt: Attempt, error: BaseException) -> float | None:
    """Seconds until the next run after this error, or None if there is to be none."""
    options, attempts = attempt.options, attempt.claim.attempts + 1
    if isinstance(error, GiveUp | BadPayload):
        return None
    if isinstance(error, RetryAfter):
        return error.seconds if attempts < options.max_attempts else None
    retry_on = options.retry_on
    if retry_on is not None and not attempt.timed_out and not _is_among(error, retry_on):
        return None
    return delay_after(attempt.claim.definition.kind, options, attempts)


def _is_among(error: BaseException, classes: Errors) -> bool:
    if isinstance(error, classes) or dialects.is_disconnect(error):
        return True
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    return bool(members) and all(_is_among(member, classes) for member in members)


def delay_after(kind: str, options: Options | None, attempts: int) -> float | None:
    """Seconds until the next run after so many failures, or None if there is to be none."""
    if options is None:  # Only a runner that has the handler may give up on the job.
        return default_backoff(attempts)
    if attempts >= options.max_attempts:
        return None
    try:
        backoff = options.backoff
        return clock.seconds(backoff(attempts) if callable(backoff) else backoff, "backoff")
    except BaseException:  # The app's code. Whatever it does, the failure must be recorded.
        message = "The backoff of %s gave no duration, so the default applies."
        logger.exception(message, kind)
        return default_backoff(attempts)
