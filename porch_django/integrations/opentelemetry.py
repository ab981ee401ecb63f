"""Job middleware that makes OpenTelemetry spans, by the conventions for messaging."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from opentelemetry import context, propagate, trace
from opentelemetry.instrumentation.utils import suppress_instrumentation

from porch_django.integrations import trace_headers
from porch_django.queue import masked_logs
from porch_django.queue.attempts import SNOOZES, CurrentJob, current_attempt

__all__ = ["Tracing"]


class Tracing:
    """A producer span for each enqueue, and under it a consumer span for each attempt."""

    def __init__(self) -> None:
        self._tracer = trace.get_tracer("porch_django")

    def enqueue(self, kind: str, meta: dict[str, Any]) -> None:
        headers: dict[str, str] = {}
        with self._span("send", kind, trace.SpanKind.PRODUCER):
            propagate.inject(headers)
        trace_headers.store(meta, "opentelemetry", headers)

    @contextmanager
    def run(self, job: CurrentJob) -> Iterator[None]:
        details = {
            "messaging.message.id": str(job.id),
            "porch.queue": job.queue,
            "porch.attempt": job.attempt,
        }
        token = context.attach(propagate.extract(trace_headers.stored(job.meta, "opentelemetry")))
        try:
            with self._span("process", job.kind, trace.SpanKind.CONSUMER, **details) as span:
                try:
                    yield
                except BaseException as error:
                    if not isinstance(error, SNOOZES):
                        _record(span, error)
                    raise
        finally:
            context.detach(token)

    def untraced(self) -> AbstractContextManager[None]:
        return suppress_instrumentation()

    def flush(self, seconds: float) -> None:
        # The SDK's provider has this method, and the API's stand-in doesn't.
        if force_flush := getattr(trace.get_tracer_provider(), "force_flush", None):
            force_flush(int(seconds * 1000))

    def _span(
        self, operation: str, kind: str, role: trace.SpanKind, **details: Any
    ) -> AbstractContextManager[trace.Span]:
        return self._tracer.start_as_current_span(
            f"{operation} {kind}",
            kind=role,
            attributes={
                "messaging.system": "porch",
                "messaging.operation.name": operation,
                "messaging.operation.type": operation,
                "messaging.destination.name": kind,
                **details,
            },
            # The SDK's own record would repeat masked arguments.
            record_exception=False,
            set_status_on_exception=False,
        )


def _record(span: trace.Span, error: BaseException) -> None:
    if span.is_recording():
        failure = masked_logs.failure_of(error, current_attempt.get().claim)
        span.set_status(trace.StatusCode.ERROR, failure.message)
        span.set_attribute("error.type", failure.error)
        details = {
            "exception.type": failure.error,
            "exception.message": failure.message,
            "exception.stacktrace": failure.traceback,
        }
        span.add_event("exception", details)
