"""With the real SDK, of whichever major version is installed."""

import json
import logging
from importlib import import_module

import pytest
from asgiref.sync import sync_to_async
from django.http import HttpResponse
from django.urls import path
from django.views.decorators.debug import sensitive_variables

from porch_django.db import dialects
from porch_django.jobs import Snooze, job
from porch_django.models import Job
from porch_django.queue import middleware
from porch_django.queue.lifecycle import recover
from porch_django.testing import drain
from tests.app.models import Note
from tests.integrations.tracing import get, imports_before_setup
from tests.runner.helpers import settled
from tests.task_backend.api import TASKS, tasks
from tests.waiting import wait_for

sentry_sdk = pytest.importorskip("sentry_sdk")
LoggingIntegration = pytest.importorskip("sentry_sdk.integrations.logging").LoggingIntegration
DjangoIntegration = pytest.importorskip("sentry_sdk.integrations.django").DjangoIntegration

VERSION_2 = sentry_sdk.VERSION.startswith("2.")
SECRET = "hunter2-" + "s3cr3t"  # In two parts, since an event quotes lines of source.
urlpatterns = []
pytestmark = pytest.mark.filterwarnings("ignore:Using span streaming API")


class Inbox(sentry_sdk.Transport):
    def __init__(self):
        super().__init__()
        self.items = []

    def capture_envelope(self, envelope):
        self.items += [(item.type, json.loads(item.get_bytes())) for item in envelope.items]

    def of(self, kind):
        sentry_sdk.flush()
        return [body for its_kind, body in self.items if its_kind == kind]

    def roots(self):
        """Each root span's name, trace and status."""
        streamed = [span for batch in self.of("span") for span in batch["items"]]
        whole = [
            {"name": t["transaction"], **t["contexts"]["trace"]} for t in self.of("transaction")
        ]
        return [*(span for span in streamed if span["is_segment"]), *whole]


@pytest.fixture(params=["static", "stream"] if VERSION_2 else ["stream"])
def sentry(request, configure):
    configure(JOB_MIDDLEWARE=["porch_django.integrations.sentry.Sentry"])

    def start(**options):
        sentry_sdk.init(
            transport=(inbox := Inbox()),
            traces_sample_rate=1,
            auto_enabling_integrations=False,
            integrations=[DjangoIntegration(), LoggingIntegration(event_level=logging.ERROR)],
            **{"data_collection": {}, **options},
            **({"trace_lifecycle": request.param} if VERSION_2 else {}),
        )
        return inbox

    with sentry_sdk.isolation_scope():
        yield start
    sentry_sdk.get_client().close()
    sentry_sdk.get_global_scope().set_client(None)


def tags(event, *names):
    return tuple(event["tags"][f"porch.{name}"] for name in names)


def sign_in(user, password):
    header = f"Basic {password[::-1]}"
    Note.objects.filter(text=password).exists()
    logging.getLogger("shop").warning("Trying %s", password)
    sentry_sdk.set_extra("tried", {"with": [password.encode()]})
    sentry_sdk.traces.start_span(name=f"GET /{password}", attributes={"url": password}).end()
    sentry_sdk.set_tag("shop", "north")
    raise ValueError(f"{password} is wrong for {user}") from KeyError(password, len(header))


async def asign_in(user, password):
    await sync_to_async(sign_in)(user, password)


@tasks.task
def sign_in_task(user, password):
    sign_in(user, password)


@pytest.mark.parametrize("handler", [sign_in, asign_in])
def test_one_masked_event_for_each_failed_attempt(sentry, start_runner, handler):
    inbox = sentry()
    job("sign_in", max_attempts=2, backoff=0.01, queue="mail")(handler).enqueue("ann", SECRET)
    start_runner()
    settled()
    events, pk = inbox.of("event"), str(Job.objects.get().pk)
    assert [tags(event, "kind", "queue", "id", "attempt", "final") for event in events] == [
        ("sign_in", "mail", pk, "1", "false"),
        ("sign_in", "mail", pk, "2", "true"),
    ]
    assert SECRET not in str(inbox.items) and SECRET[::-1] not in str(inbox.items)
    event = events[1]
    error = event["exception"]["values"][-1]
    assert (error["type"], error["value"]) == ("ValueError", "******** is wrong for ann")
    assert error["stacktrace"]["frames"][-1]["vars"]["user"] == "'ann'"
    assert event["contexts"]["porch"]["arguments"]["user"] == "ann"
    assert (event["transaction"], event["tags"]["shop"]) == ("sign_in", "north")
    assert [c["message"] for c in event["breadcrumbs"]["values"]].count("Trying ********") == 1


def test_a_task_makes_one_masked_event_too(db, sentry, settings):
    inbox, settings.TASKS = sentry(), TASKS
    sign_in_task.enqueue("ann", SECRET)
    drain(raise_errors=False)
    assert [tags(event, "final") for event in inbox.of("event")] == [("true",)]
    assert SECRET not in str(inbox.items)


def divide(n):
    return n / 0


@tasks.task
def divide_task(n):
    return n / 0


@pytest.fixture(params=["porch first", "the SDK first"])
def either_order(request):
    """Of the event processors, which depends on whether `init` comes before porch's import."""
    import_module("porch_django.integrations.sentry")

    def arrange():
        sentry_sdk.scope.global_event_processors.sort(
            key=lambda one: one.__module__.startswith("porch"),
            reverse=request.param == "porch first",
        )

    return arrange


def test_a_failure_with_no_secret_is_not_taken_for_its_log_lines_duplicate(
    db, sentry, settings, either_order
):
    inbox, settings.TASKS = sentry(), TASKS
    either_order()
    job("divide", max_attempts=1)(divide).enqueue(1)
    divide_task.enqueue(1)
    drain(raise_errors=False)
    assert [tags(event, "final") for event in inbox.of("event")] == [("true",)] * 2


def test_a_failure_that_the_handler_reported_still_says_that_it_is_final(db, sentry):
    inbox = sentry()

    @job("divide", max_attempts=1)
    def report_and_raise():
        try:
            divide(1)
        except ZeroDivisionError:
            sentry_sdk.capture_exception()
            raise

    report_and_raise.enqueue()
    drain(raise_errors=False)
    assert [event["tags"].get("porch.final") for event in inbox.of("event")] == [None, "true"]


def test_the_projects_filters_apply_to_a_failure(db, sentry):
    inbox = sentry(ignore_errors=[ZeroDivisionError])
    job("divide", max_attempts=1)(divide).enqueue(1)
    drain(raise_errors=False)
    assert not inbox.of("event") and Job.objects.get().state == "failed"


def connect(where):
    Note.objects.filter(text=where).exists()
    raise OSError(f"No answer from {where}")


@pytest.mark.parametrize(
    ("handler", "where"),
    [(connect, "postgres://ann:{}@db/shop"), (sensitive_variables("where")(connect), "{}")],
)
def test_a_urls_password_and_a_sensitive_variable_are_masked(db, sentry, handler, where):
    inbox = sentry()
    job("connect", max_attempts=1)(handler).enqueue(where.format(SECRET))
    drain(raise_errors=False)
    (event,) = inbox.of("event")
    assert event["exception"]["values"][0]["value"] == f"No answer from {where.format('*' * 8)}"
    assert SECRET not in str(inbox.items)


def test_a_handlers_own_events_are_masked(db, sentry):
    inbox = sentry(attach_stacktrace=True)

    @job("note")
    def note(token):
        logging.getLogger("shop").error("Odd: %s", token)
        sentry_sdk.capture_message(f"Odd: {token}")

    note.enqueue(SECRET)
    drain()
    assert [tags(event, "kind") for event in inbox.of("event")] == [("note",)] * 2
    assert SECRET not in str(inbox.items)


def test_the_projects_own_hook_still_sees_each_log(db, sentry):
    seen = []
    sentry(before_send_log=lambda log, hint: seen.append(log["body"]))
    job("note")(lambda token: sentry_sdk.logger.info("Odd: {it}", it=token)).enqueue(SECRET)
    drain()
    assert seen == ["Odd: ********"]


def test_a_producers_event_holds_no_argument(db, sentry):
    inbox, handler = sentry(), job("sign_in")(sign_in)
    handler.enqueue("ann", SECRET)
    with pytest.raises(TypeError) as caught:
        handler.enqueue(object(), SECRET)
    sentry_sdk.capture_exception(caught.value)
    (event,) = inbox.of("event")
    assert "INSERT" in str(event["breadcrumbs"]) and SECRET not in str(inbox.items)


def test_arguments_follow_the_sdks_setting_and_short_secrets_spare_the_tags(db, sentry):
    inbox = sentry(data_collection={"queues": False})
    job("divide", sensitive=True)(lambda n: n / 0).enqueue(1)
    drain(raise_errors=False)
    (event,) = inbox.of("event")
    assert "porch" not in event["contexts"] and tags(event, "attempt") == ("1",)


def test_a_snooze_is_no_failure(db, sentry):
    inbox = sentry()

    @job("nap")
    def nap():
        raise Snooze(600)

    nap.enqueue()
    drain()
    assert [root["status"] for root in inbox.roots() if root["name"] == "nap"] == ["ok"]
    assert not inbox.of("event") and Job.objects.get().attempts == 0


@pytest.mark.parametrize(
    ("crashed", "error", "final"), [(True, "Crashed", "true"), (False, "TimeoutError", "false")]
)
def test_a_crash_and_a_hard_timeout(transactional_db, sentry, crashed, error, final):
    inbox = sentry()
    with sentry_sdk.isolation_scope():
        sentry_sdk.traces.new_trace()
        job("sign_in")(sign_in).enqueue("ann", SECRET)
    Job.objects.update(state="running", runner_id=7, claim=1, alone=True, crashes_alone=1)
    ids = [Job.objects.get().pk]
    departure = recover.Departure(crashed, [] if crashed else ids)
    with middleware.untraced():
        recover.release(dialects.current(), 7, ids, departure)
    (event,) = inbox.of("event")
    assert event["contexts"]["trace"]["trace_id"] in Job.objects.get().meta
    assert event["exception"]["values"][0]["type"] == error
    assert tags(event, "kind", "attempt", "final") == ("sign_in", "1", final)
    assert SECRET not in str(inbox.items)


def test_one_trace_from_view_to_job_and_none_of_the_runners(sentry, start_runner, settings):
    handler = job("sign_in", max_attempts=1)(sign_in)
    urlpatterns[:] = [path("go", lambda request: HttpResponse(handler.enqueue("ann", SECRET)))]
    settings.ROOT_URLCONF = __name__
    inbox = sentry()
    get("/go")
    start_runner()
    with sentry_sdk.traces.start_span(name="test"):  # Or its own queries would be traces.
        wait_for(Job.objects.filter(state="failed").exists)
    view, attempt = [root for root in inbox.roots() if root["name"] != "test"]
    (event,) = inbox.of("event")
    assert (view["name"], attempt["name"]) == ("/go", "sign_in")
    assert view["trace_id"] == attempt["trace_id"] == event["contexts"]["trace"]["trace_id"]
    assert event["contexts"]["trace"]["span_id"] == attempt["span_id"]


def test_jobs_run_where_the_sdk_was_never_started(db, sentry):
    job("divide", max_attempts=1)(divide).enqueue(1)
    with pytest.raises(ZeroDivisionError):
        drain()
    assert Job.objects.get().meta is None


def test_it_can_be_imported_before_setup():
    assert imports_before_setup("porch_django.integrations.sentry")
