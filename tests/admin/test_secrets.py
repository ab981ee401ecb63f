"""No page, command, search or mail gives a masked value away."""

import functools
import io
import json
import logging
from datetime import datetime, time
from urllib.parse import quote_plus
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from django.core.management import call_command
from django.test import override_settings
from django.utils.log import AdminEmailHandler
from django.utils.safestring import mark_safe
from django.views.decorators.debug import sensitive_variables

from porch_django import signals
from porch_django.admin import cells
from porch_django.jobs import job
from porch_django.models import Job, KeptResult
from porch_django.monitoring import wording
from porch_django.testing import drain
from tests.admin import rows
from tests.task_backend.api import TASKS, tasks

pytestmark = [pytest.mark.django_db, pytest.mark.filterwarnings("ignore:.*default mailer")]

SECRET = "hunter2-zq"
PADDING = "x" * 3000


def refuse(user, password):
    header = password[::-1]  # noqa: F841 (made from the secret, as an encoded header is)
    try:
        raise KeyError(password)
    except KeyError as error:
        error.add_note(f"tried {password}")
        raise ValueError(f"{user} can't log in with {password!r}") from error


with override_settings(TASKS=TASKS):

    @tasks.task(takes_context=True)
    def log_in(context, user, password):
        refuse(user, password)


@pytest.fixture(autouse=True)
def task_settings(settings):
    settings.TASKS = TASKS


@pytest.fixture
def everywhere(read, admin_client):
    """Each view of a failed job, and of results, that have this payload."""

    def show(payload, kind="mail", message="no route", value=None):
        stored = {"kind": kind, "payload": payload, "errors": rows.errors(message, message)}
        failed = rows.failed(**stored)
        kept = [rows.result(**stored, status="failed"), rows.result(**stored, value=value)]
        call_command("porch", "stuck", stdout=(stuck := io.StringIO()))
        page = f"job/{failed.pk}/change/"
        question = admin_client.post(f"/admin/porch/{page}", {"action": "discard"})
        addresses = ["job/", page, "keptresult/", *(f"keptresult/{k.pk}/change/" for k in kept)]
        return [stuck.getvalue(), question.content.decode(), *map(read, addresses)]

    return show


@pytest.mark.parametrize(
    "payload",
    [
        json.dumps({"author_id": 4711, "password": SECRET}),
        json.dumps({"author_id": 4711, "to": [{"smtp": {"apiToken": [SECRET]}}]}),
        json.dumps({"author_id": 4711, "headers": [["X-Api-Key", SECRET]]}),
        json.dumps({"author_id": 4711, "password": SECRET, "body": PADDING}),
        json.dumps({"author_id": 4711, "body": PADDING, "password": SECRET}),
        json.dumps({"author_id": 4711, "token": SECRET} | {f"a{n}": 0 for n in range(201)}),
        json.dumps({"author_id": 4711, "token": {"$porch": "uuid", "value": SECRET}}),
    ],
    ids=["top", "deep", "pairs", "cut after", "cut before", "many", "bad tag"],
)
def test_a_secret_is_masked_everywhere_and_in_errors_that_repeat_it(everywhere, listed, payload):
    for view in everywhere(payload, message=f"refused {SECRET}", value=json.dumps([SECRET])):
        assert "4711" in view
        assert SECRET not in view
    assert listed(q="4711 refused")
    assert not listed(q="hunter")


@pytest.mark.parametrize("text", ["{'n': 4711, 'password': '%s'}", '{"n":4711,"api key":"%s'])
def test_a_payload_that_cannot_be_read_is_masked_from_its_first_secret(everywhere, listed, text):
    for view in everywhere(text % SECRET):
        assert "4711" in view
        assert SECRET not in view
    assert not listed(q="hunter")


@pytest.mark.parametrize("more", ["", PADDING], ids=["whole", "cut"])
def test_a_return_value_is_masked_by_its_own_names(everywhere, more):
    views = everywhere("{}", value=json.dumps({"pages": 4711, "token": SECRET, "z": more}))
    assert "4711" in views[-1]
    assert SECRET not in "".join(views)


@pytest.mark.parametrize("more", ["", PADDING], ids=["whole", "cut"])
def test_a_sensitive_job_shows_no_argument(everywhere, listed, more):
    job("diagnose", sensitive=True, aliases="old")(lambda text, more: None)
    payload = json.dumps({"text": SECRET, "more": more})
    for view in everywhere(payload, kind="old", message=f"bad {SECRET}"):
        assert "********" in view
        assert SECRET not in view
    assert not listed(q="hunter") | listed(q=f"text={SECRET}")


def test_a_tasks_positional_argument_goes_by_its_parameter(everywhere, listed):
    log_in.enqueue("ada", SECRET)
    kind, payload = Job.objects.values_list("kind", "payload").get()
    for view in everywhere(payload, kind=kind):
        assert "&quot;ada&quot;" in view.replace('"', "&quot;")
        assert SECRET not in view
    assert not listed(q="hunter")


@pytest.mark.parametrize("user", ["ada", PADDING], ids=["whole", "cut"])
def test_a_decorator_that_shifts_the_arguments_unmasks_none(everywhere, user):
    def connect(client, user, password=None): ...

    wrapper = functools.wraps(connect)(lambda *args: connect("client", *args))
    job("connect")(wrapper).enqueue(user, SECRET)
    for view in everywhere(Job.objects.get().payload, kind="connect"):
        assert SECRET not in view
        assert "by_position" not in view


def test_no_search_tells_two_secrets_apart(listed):
    def failed_with(password):
        payload = json.dumps(
            {"user": "ada", "n": 71, "password": password, "in": {"pin": password}}
        )
        return rows.failed(message=f"code 81 for {password} here", payload=payload).pk

    both = {failed_with("q*=8 {zq}"), failed_with("wwwwwww")}
    for typed in ("q", "zq", "*", "=", "8", "{", '"for q"', "password=q", "password=********"):
        assert listed(q=typed) in (set(), both), typed
    for typed in ("ada", "user=ada", "password", "81", "HERE"):
        assert listed(q=typed) == both, typed


@pytest.mark.parametrize("page", ["job", "keptresult"])
@pytest.mark.parametrize("column", ["payload", "payload_head", "errors", "value", "unique_key"])
def test_the_address_cannot_filter_by_stored_text(admin_client, page, column):
    assert admin_client.get(f"/admin/porch/{page}/?{column}__contains=h").status_code == 400


@pytest.mark.parametrize("spell", [str, repr, json.dumps, quote_plus, str.encode, lambda s: s[:20]])
@pytest.mark.parametrize("padding", [0, 490])
def test_a_failure_is_stored_without_the_secret(spell, padding):
    @job("call")
    def call(token):
        raise OSError(f"{'.' * padding}{spell(token)}{'.' * padding * 9} refused")

    call.enqueue('hunter2 "é"\n/and/a/long/tail')
    drain(raise_errors=False)
    errors = Job.objects.get().errors
    assert "refused" in errors
    assert "hunter2" not in errors


def test_a_short_secret_leaves_the_rest_of_an_error_readable(everywhere):
    stuck, *_ = everywhere('{"pin": 12}', message="pin 12 got 5123, line 12")
    assert "pin ******** got 5123, line 12" in stuck


@pytest.fixture
def mailed(settings, mailoutbox):
    """The text and HTML of each mail to the admins."""
    settings.ADMINS = ["ops@example.com"] if tasks.__name__ == "django.tasks" else [("", "o@e.com")]
    handler = AdminEmailHandler(include_html=True)
    handler.setLevel(logging.ERROR)
    logging.getLogger().addHandler(handler)
    yield lambda: [m.subject + m.body + m.alternatives[0][0] for m in mailoutbox if m.alternatives]
    logging.getLogger().removeHandler(handler)


async def refuse_later(user, password):
    refuse(user, password)


def refuse_in_a_group(user, password):
    try:
        refuse(user, password)
    except ValueError as error:
        raise ExceptionGroup(password, [error]) from None


@pytest.mark.parametrize("handler", [refuse, refuse_later, refuse_in_a_group])
def test_error_mail_for_a_job(mailed, caplog, handler):
    job("log_in", max_attempts=1)(handler).enqueue("ada", SECRET)
    drain(raise_errors=False)
    [text] = mailed()
    assert SECRET not in text + caplog.text
    assert SECRET[::-1] not in text
    assert "<pre>&#x27;ada&#x27;</pre>" in text
    for kept in ("ValueError: ada can't", "tried ********", "raise KeyError(password)"):
        assert kept in caplog.text


def test_error_mail_for_a_task_and_for_a_receiver_that_fails(mailed, caplog):
    def receiver(exception, **details):
        raise RuntimeError(str(exception))

    signals.job_failed.connect(receiver)
    try:
        log_in.enqueue("ada", SECRET)
        drain(raise_errors=False)
    finally:
        signals.job_failed.disconnect(receiver)
    assert len(mailed()) == 3  # From porch, from the task API and from the signal.
    for text in mailed():
        assert "in refuse" in text
        assert SECRET not in text
    assert SECRET not in caplog.text


def test_djangos_sensitive_variables_still_hold(mailed):
    job("log_in", max_attempts=1)(sensitive_variables("user")(refuse)).enqueue("ada", SECRET)
    drain(raise_errors=False)
    [text] = mailed()
    assert "<pre>&#x27;ada&#x27;</pre>" not in text


def test_a_job_without_secrets_is_logged_with_its_own_exception(caplog):
    job("divide")(lambda author_id: author_id / 0).enqueue(1)
    with pytest.raises(ZeroDivisionError) as raised:
        drain()
    assert caplog.records[-1].exc_info[1] is raised.value


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ((1, 2), "[1, 2]"),
        (time(9), "09:00:00"),
        (datetime(2026, 3, 4, tzinfo=ZoneInfo("Europe/Paris")), "00:00:00+01:00[Europe/Paris]"),
        (mark_safe("<b>"), "&lt;b&gt;"),
        ({UUID(int=1): {2}}, "000000000001&quot;: ["),
    ],
)
def test_any_decoded_value_is_shown_as_text(value, shown):
    assert shown in cells.code(wording.value(value, indent=2))


@pytest.mark.parametrize("more", ["", PADDING], ids=["whole", "cut"])
@pytest.mark.parametrize("whole_job", [True, False])
def test_a_row_stays_masked_when_its_handler_is_gone(everywhere, listed, whole_job, more):
    def diagnose(text, ward, more): ...

    function = diagnose if whole_job else sensitive_variables("text")(diagnose)
    job("diagnose", sensitive=whole_job)(function).enqueue(SECRET, "east-wing", more)
    views = everywhere(Job.objects.get().payload, kind="removed", message=f"bad {SECRET}")
    for view in views:
        assert "********" in view
        assert SECRET not in view
    assert ("east-wing" in "".join(views)) is not whole_job
    assert not listed(q="hunter") | listed(q=f"text={SECRET}")


@pytest.mark.parametrize("given", [{}, {"text": SECRET}])
def test_the_mark_is_no_argument_and_is_on_the_failure_handlers_row(given):
    seen = []

    @job("tell", sensitive=True, keep=True)
    def tell(**arguments):
        seen.append(arguments)

    @job("diagnose", max_attempts=1, on_failure=tell)
    @sensitive_variables("text")
    def diagnose(text=""):
        raise ValueError

    diagnose.enqueue(**given)
    drain(raise_errors=False)
    assert seen == [given]
    stored = json.loads(KeptResult.objects.get().payload)
    assert stored == {"$porch": {"sensitive": ["*", "text"]}, **given}


@pytest.mark.parametrize("unique", [True, "{text}"])
def test_the_mark_is_no_part_of_a_unique_key(unique):
    handler = job("diagnose", sensitive=True, unique=unique)(lambda text: None)
    handler.enqueue(SECRET)
    assert Job.objects.get().unique_key == handler.definition.unique_key(f'{{"text":"{SECRET}"}}')
