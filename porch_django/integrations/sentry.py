"""Job middleware that reports to Sentry, with sentry-sdk 2 or 3."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, cast
from weakref import WeakKeyDictionary

import sentry_sdk
from django.dispatch import receiver
from sentry_sdk import traces
from sentry_sdk.integrations.dedupe import DedupeIntegration
from sentry_sdk.scope import Scope, add_global_event_processor, use_isolation_scope, use_scope

from porch_django import signals
from porch_django.integrations import sentry_masking, trace_headers
from porch_django.queue import masked_logs, middleware
from porch_django.queue.attempts import SNOOZES, Attempt, CurrentJob, current_attempt
from porch_django.queue.masking import Masked

if TYPE_CHECKING:
    from porch_django.models import Job

__all__ = ["Sentry"]

_VERSION_2 = sentry_sdk.VERSION.startswith("2.")
_sdk: Any = sentry_sdk  # For the names that only one version has.
_OP, _ORIGIN = "queue.process", "auto.queue.porch"
_TASK_LOGGERS = ("django.tasks", "django_tasks")
# Whether a failure is final is known only after the middleware has exited.
_scopes_of_failed: WeakKeyDictionary[Attempt, tuple[Scope, Scope]] = WeakKeyDictionary()


class Sentry:
    """A scope and a root span for each attempt, and one event for each that fails."""

    def enqueue(self, kind: str, meta: dict[str, Any]) -> None:
        if sentry_sdk.is_initialized():
            headers = sentry_sdk.get_current_scope().iter_trace_propagation_headers()
            trace_headers.store(meta, "sentry", dict(headers))

    @contextmanager
    def run(self, job: CurrentJob) -> Iterator[None]:
        sentry_masking.cover_logs_and_spans(_options())
        with _job_scope(job.kind, job.queue, job.id, job.attempt) as scope, _root_span(job):
            try:
                yield
            except SNOOZES:
                return  # The span ends well, and the job still snoozes.
            except BaseException:
                _scopes_of_failed[current_attempt.get()] = scope, _snapshot()
                raise

    @contextmanager
    def untraced(self) -> Iterator[None]:
        """Where spans are streamed, a query with no parent is a trace of its own."""
        scope: Any
        with sentry_sdk.new_scope() as scope:
            if _VERSION_2:
                scope.streamed_span = _sdk.traces.NoOpStreamedSpan()
            else:
                scope.span = _sdk.traces.NoOpSpan()
            yield

    def flush(self, seconds: float) -> None:
        sentry_sdk.flush(seconds)


@contextmanager
def _job_scope(kind: str, queue: str, job_id: int, attempt: int) -> Iterator[Scope]:
    with sentry_sdk.isolation_scope() as scope:
        scope.clear_breadcrumbs()
        tags = {"kind": kind, "queue": queue, "id": job_id, "attempt": attempt}
        scope.set_tags({f"porch.{name}": str(its) for name, its in tags.items()})
        sentry_sdk.get_current_scope().set_transaction_name(kind, source="task")
        yield scope


@contextmanager
def _root_span(job: CurrentJob) -> Iterator[None]:
    headers = trace_headers.stored(job.meta, "sentry")
    details: dict[str, Any] = {
        "messaging.system": "porch",
        "messaging.destination.name": job.queue,
        "messaging.message.id": str(job.id),
        "messaging.message.retry.count": job.attempt - 1,
    }
    if _VERSION_2 and not _sdk.tracing_utils.has_span_streaming_enabled(_options()):
        root = _sdk.continue_trace(headers, op=_OP, name=job.kind, source="task", origin=_ORIGIN)
        with _sdk.start_transaction(root) as span:
            span.update_data(details)
            yield
            span.set_status("ok")
    else:
        traces.continue_trace(headers)
        details |= {"sentry.op": _OP, "sentry.origin": _ORIGIN}
        details["sentry.segment.name.source"] = "task"
        with traces.start_span(name=job.kind, attributes=details, parent_span=None):
            yield


def _snapshot() -> Scope:
    """The current scope, for an event that is sent after its span has ended."""
    scope = sentry_sdk.get_current_scope().fork()
    scope.set_context("trace", scope.get_trace_context())
    return scope


def _options() -> dict[str, Any]:
    return sentry_sdk.get_client().options


def _is_on() -> bool:
    listed = any(isinstance(one, Sentry) for one in middleware.instances())
    return listed and sentry_sdk.is_initialized()


@receiver(signals.job_failed)
def _report_failure(*, job: CurrentJob, exception: BaseException, final: bool, **_: Any) -> None:
    if not _is_on():
        return
    attempt = current_attempt.get()
    masked = masked_logs.masked_job(attempt.claim)
    if scopes := _scopes_of_failed.pop(attempt, None):
        with use_isolation_scope(scopes[0]), use_scope(scopes[1]):
            _capture(exception, masked, final)
    else:  # It failed outside this middleware.
        with _job_scope(job.kind, job.queue, job.id, job.attempt):
            _capture(exception, masked, final)


@receiver(signals.job_lost)
def _report_loss(*, job: "Job", attempt: int, exception: Exception, final: bool, **_: Any) -> None:
    if not _is_on():
        return
    with _job_scope(job.kind, job.queue, job.pk, attempt) as scope:
        # With no traceback to go by, Sentry would put every kind in one issue.
        scope.fingerprint = ["porch", job.kind, type(exception).__name__]
        traces.continue_trace(trace_headers.stored(middleware.read_meta(job.meta), "sentry"))
        scope.set_context("trace", scope.get_trace_context())  # Or the runner's would be used.
        _capture(exception, Masked(job.kind, job.payload), final)


def _capture(error: BaseException, job: Masked, final: bool) -> None:
    options = {"client_options": _options()} if _VERSION_2 else {}
    mechanism = {"type": "porch", "handled": False}
    event, hint = _sdk.utils.event_from_exception(error, mechanism=mechanism, **options)
    if _options()["data_collection"]["queues"]:
        arguments = {str(name): sentry_masking.scrubbed(its, job) for name, its in job.arguments}
        event["contexts"] = {"porch": {"arguments": arguments}}
    _forget_earlier_events(error)
    sentry_sdk.capture_event(event, hint, tags={"porch.final": str(final).lower()})


def _forget_earlier_events(error: BaseException) -> None:
    """The SDK drops an exception that it has seen, even in a log line that was then dropped."""
    if _VERSION_2:
        cast(Any, DedupeIntegration).reset_last_seen()
    else:
        vars(error).pop("_handled_by_sentry", None)


@add_global_event_processor
def _process(event: Any, hint: dict[str, Any]) -> Any:
    if not _is_on():
        return event
    if record := hint.get("log_record"):
        ended = current_attempt.get(None) and "porch.kind" not in event.get("tags", {})
        if hasattr(record, "job_failure") or (ended and record.name in _TASK_LOGGERS):
            return None  # The failure has an event of its own.
    sentry_masking.mask_event(event)
    return event
