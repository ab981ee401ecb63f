"""With the real SDK."""

import pytest
from asgiref.sync import sync_to_async
from django.db.backends.utils import CursorWrapper
from django.http import HttpResponse
from django.urls import path

from porch_django.jobs import Snooze, job
from porch_django.models import Job
from porch_django.testing import drain
from tests.app.models import Note
from tests.integrations.tracing import get, imports_before_setup
from tests.runner.helpers import settled

pytest.importorskip("opentelemetry.sdk")

from opentelemetry import baggage, context, trace
from opentelemetry.instrumentation import dbapi
from opentelemetry.instrumentation.utils import suppress_instrumentation
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

SECRET = "hunter2-s3cr3t"
urlpatterns = []


@pytest.fixture
def spans(configure, monkeypatch):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)  # It can be set only once.
    configure(JOB_MIDDLEWARE=["porch_django.integrations.opentelemetry.Tracing"])
    return exporter.get_finished_spans


@pytest.fixture
def traced_queries(spans, monkeypatch):
    """The tracer that each driver's instrumentation uses, on whichever database this is."""
    tracer = dbapi.CursorTracer(dbapi.DatabaseApiIntegration("tests", "other_sql"))
    execute = CursorWrapper.execute
    monkeypatch.setattr(
        CursorWrapper,
        "execute",
        lambda self, *args: tracer.traced_execution(self, lambda *a: execute(self, *a), *args),
    )


def sign_in(password):
    Note.objects.count()
    raise ValueError(f"{password} is wrong")


async def asign_in(password):
    await sync_to_async(sign_in)(password)


@pytest.mark.parametrize("function", [sign_in, asign_in])
def test_one_trace_from_view_to_job(start_runner, spans, traced_queries, settings, function):
    handler = job("sign_in", max_attempts=2, backoff=0.01)(function)
    urlpatterns[:] = [path("go", lambda request: HttpResponse(handler.enqueue(SECRET)))]
    settings.ROOT_URLCONF = __name__
    with trace.get_tracer("tests").start_as_current_span("view") as view:
        get("/go")
    with suppress_instrumentation():
        start_runner()
        settled()
    # Had the runner's queries made spans, each would be in a trace of its own.
    assert {span.context.trace_id for span in spans()} == {view.context.trace_id}
    (sent,) = [span for span in spans() if span.kind is trace.SpanKind.PRODUCER]
    attempts = [span for span in spans() if span.kind is trace.SpanKind.CONSUMER]
    assert (sent.name, sent.parent.span_id) == ("send sign_in", view.context.span_id)
    assert [span.attributes["porch.attempt"] for span in attempts] == [1, 2]
    for span in attempts:
        assert (span.name, span.parent.span_id) == ("process sign_in", sent.context.span_id)
        assert span.status.description == "******** is wrong"
        # A job that opens its connection also has Django's own statements for that.
        queries = [child.to_json() for child in spans() if child.parent == span.context]
        assert sum(Note._meta.db_table in query for query in queries) == 1
        assert not any(Job._meta.db_table in query for query in queries)
    assert not any(SECRET in span.to_json() for span in spans())


def test_a_snooze_is_no_error(db, spans):
    @job("nap")
    def nap():
        raise Snooze(600)

    nap.enqueue()
    drain()
    assert [(span.status.is_ok, span.events) for span in spans()] == [(True, ())] * 2
    assert Job.objects.get().attempts == 0


@pytest.mark.parametrize(
    ("sent", "seen"), [("north", "north"), ("x" * 4000, None)], ids=["few", "many"]
)
def test_baggage_is_carried_unless_it_would_fill_the_meta(db, spans, sent, seen):
    found = []
    token = context.attach(baggage.set_baggage("a", sent, baggage.set_baggage("b", sent)))
    job("look")(lambda: found.append(baggage.get_baggage("a"))).enqueue()
    context.detach(token)
    drain()
    assert found == [seen]
    assert len({span.context.trace_id for span in spans()}) == 1


def test_it_can_be_imported_before_setup():
    assert imports_before_setup("porch_django.integrations.opentelemetry")
