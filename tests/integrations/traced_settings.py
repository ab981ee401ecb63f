"""A project whose tracers send nothing until they are flushed, and then write to the journal."""

import sentry_sdk
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter

from tests.faults.settings import *  # noqa: F403


def record(event, values):
    from tests.faults.app import journal  # noqa: PLC0415 (It reads the settings.)

    for value in values:
        journal.record(event, value)


class Exporter(SpanExporter):
    def export(self, spans):
        record("span", [span.name for span in spans])


class Transport(sentry_sdk.Transport):
    held = []

    def capture_envelope(self, envelope):
        if event := envelope.get_event():
            self.held.append(event["exception"]["values"][-1]["type"])

    def flush(self, timeout, callback=None):
        record("event", [self.held.pop() for _ in list(self.held)])


provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(Exporter(), schedule_delay_millis=3_600_000))
trace.set_tracer_provider(provider)
sentry_sdk.init(transport=Transport(), auto_enabling_integrations=False)
