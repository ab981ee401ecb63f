"""Helpers for a project's own tests. See docs/reference/testing.md."""

from contextlib import closing
from datetime import datetime
from typing import Any

from porch_django.db import dialects
from porch_django.flags.overrides import override_flags
from porch_django.queue.definitions import names, registry
from porch_django.queue.definitions.handlers import Handler
from porch_django.queue.definitions.options import whole_number
from porch_django.queue.definitions.parameters import arguments_in
from porch_django.support import clock

__all__ = ["drain", "enqueued", "override_flags"]


def drain(
    *, until: datetime | None = None, raise_errors: bool = True, max_jobs: int = 10_000
) -> int:
    """Run due jobs in this thread, and those that come due by `until`. Returns how many ran."""
    from porch_django.runner import inline  # noqa: PLC0415

    if not isinstance(until, datetime | None):
        raise TypeError(f"until must be a datetime, not {until!r}. Add it to timezone.now().")
    whole_number(max_jobs, "max_jobs")
    count = 0
    with closing(inline.run_due(clock.to_stamp(until) if until else None, max_jobs)) as outcomes:
        for outcome in outcomes:
            count += 1
            error = outcome.exception
            # Ctrl-C and a test runner's own exits get through either way.
            if error and (raise_errors or not isinstance(error, Exception | SystemExit)):
                raise error
    return count


def enqueued(handler_or_kind: Handler[..., Any] | str) -> list[dict[str, Any]]:
    """The arguments of each waiting job of this kind, oldest first."""
    from porch_django.models import Job, State  # noqa: PLC0415

    kind = getattr(handler_or_kind, "kind", handler_or_kind)
    if not isinstance(kind, str):
        raise TypeError(f"enqueued() takes a @job handler, a task or a kind, not {kind!r}.")
    kinds = (
        definition.kinds if (definition := registry.get(kind)) else [kind, names.task_kind(kind)]
    )
    jobs = Job.objects.using(dialects.alias()).filter(state=State.WAITING, kind__in=kinds)
    found = [*map(arguments_in, jobs.order_by("pk").values_list("payload", flat=True))]
    return [definition.restore(arguments) for arguments in found] if definition else found
