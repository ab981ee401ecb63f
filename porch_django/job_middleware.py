"""Middleware for `PORCH["JOB_MIDDLEWARE"]`. See docs/how-to/carry-context.md."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from django.utils import timezone, translation

if TYPE_CHECKING:
    from porch_django.jobs import CurrentJob

__all__ = ["Locale"]


class Locale:
    """Runs a job in the language and the time zone that were active when it was enqueued."""

    def enqueue(self, kind: str, meta: dict[str, Any]) -> None:
        meta["language"] = translation.get_language()
        zone = timezone.get_current_timezone()
        # pytz calls the name `zone`. One with no name, such as a fixed offset, goes as its offset.
        name = getattr(zone, "key", None) or getattr(zone, "zone", None)
        meta["timezone"] = name or timezone.now().astimezone(zone).utcoffset()

    @contextmanager
    def run(self, job: "CurrentJob") -> Iterator[None]:
        with ExitStack() as active:
            if "language" in job.meta:
                active.enter_context(translation.override(job.meta["language"]))
            if isinstance(zone := job.meta.get("timezone"), str):
                active.enter_context(timezone.override(ZoneInfo(zone)))
            elif zone is not None:
                active.enter_context(timezone.override(timezone.get_fixed_timezone(zone)))
            yield
