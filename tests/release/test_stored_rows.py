"""Rows as each release stored them. Add a file for a new format, and never edit an old one."""

import json
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pytest
from django.core.management import call_command
from django.db import connection

from porch_django import flags, jobs, schedules
from porch_django.db import dialects
from porch_django.jobs import Concurrency, Failure, Rate, current, job, result
from porch_django.models import FlagChange, Heartbeat, Job, Limit, Rollup, Schedule
from porch_django.queue.lifecycle import actions
from porch_django.queue.schedules.scheduler import Scheduler
from porch_django.testing import drain, enqueued
from tests.task_backend import samples
from tests.task_backend.api import TASKS
from tests.waiting import wait_for

pytestmark = pytest.mark.django_db(transaction=True)

ARGUMENTS = {
    "plain": [None, True, 1, 1.5, "é\0😀", {"a": []}],
    "uuid": UUID(int=1),
    "decimal": Decimal("1.50"),
    "aware": datetime(2026, 1, 2, 3, 4, 5, 6, tzinfo=timezone(timedelta(hours=1))),
    "naive": datetime(2026, 1, 2, 3, 4, 5),
    "date": date(2026, 1, 2),
    "span": timedelta(days=-1, microseconds=2),
}


def handlers(ran):
    """The code that wrote the rows."""

    def note(**arguments):
        ran.append((current().kind, current().attempt, arguments))
        return arguments

    def keyed(key):
        note(key=key)

    return {
        "plain": job("plain")(note),
        "kept": job("kept", keep=True)(note),
        "twin": job("twin", unique=True)(note),
        "keyed.twin": job("keyed.twin", unique="{key}")(keyed),
        "slot": job("slot", concurrency=Concurrency(1, key="{key}"))(keyed),
        "paced": job("paced", rate=Rate(1, per=3600))(note),
        "nightly": job("nightly", cron="0 3 * * *", tz="Europe/Berlin")(note),
    }


@pytest.fixture(params=sorted(Path(__file__).parent.glob("rows_*.json")), ids=lambda p: p.stem)
def ran(request, settings, configure):
    """Loads the rows into their release's tables, migrates, and returns a log of runs."""
    stored, quote = json.loads(request.param.read_text()), connection.ops.quote_name
    call_command("migrate", "porch", stored["migration"], verbosity=0)
    with connection.cursor() as cursor:
        for table, row in stored["rows"]:
            columns, marks = ", ".join(map(quote, row)), ", ".join(["%s"] * len(row))
            cursor.execute(f"INSERT INTO {table} ({columns}) VALUES ({marks})", list(row.values()))
    call_command("migrate", "porch", verbosity=0)
    settings.TASKS = TASKS
    configure(FLAG_REFRESH=0, RESULT_RETENTION=timedelta(days=36500))
    return []


def test_waiting_jobs_run_with_their_arguments_and_attempts(ran):
    handlers(ran)
    drain()
    plain = [(attempt, arguments) for kind, attempt, arguments in ran if kind == "plain"]
    assert plain == [(1, {"name": "urgent"}), (2, {"name": "retried"}), (1, ARGUMENTS)]
    assert repr(plain[2][1]) == repr(ARGUMENTS)
    assert {"name": "in 2126"} in enqueued("plain")


def test_failed_and_paused_jobs_wait_for_a_person(ran):
    handlers(ran)
    drain()
    ran.clear()
    assert actions.retry(Job.objects.filter(state="failed")) == 1
    assert actions.resume("mail")
    drain()
    assert sorted(arguments["name"] for _, _, arguments in ran) == ["failed", "paused"]


@pytest.mark.parametrize(("twin", "same"), [("twin", {"order": 7}), ("keyed.twin", {"key": "a"})])
def test_a_stored_twin_merges_with_a_new_one(ran, twin, same):
    handlers(ran)[twin].enqueue(**same)
    drain()
    assert [arguments for kind, _, arguments in ran if kind == twin] == [same]


def test_a_stored_limit_is_the_one_that_new_jobs_meet(ran):
    handlers(ran)["slot"].enqueue(key="a")
    drain()
    [limit] = Limit.objects.filter(rule="concurrency")
    assert (
        list(Job.objects.filter(kind="slot").values_list("limit_id", flat=True)) == [limit.pk] * 3
    )


def test_a_runner_finishes_a_dead_ones_job_and_what_waited_for_it(ran, start_runner, configure):
    handlers(ran)
    configure(LEASE=0.5)
    start_runner()
    wait_for(lambda: not Job.objects.filter(kind__in=["slot", "paced"]).exists())
    wait_for(lambda: "nightly" in [kind for kind, _, _ in ran])
    kinds = [kind for kind, _, _ in ran]
    assert [kinds.count(kind) for kind in ("slot", "paced", "nightly")] == [2, 1, 1]
    assert not Heartbeat.objects.filter(host="old-host").exists()


def test_results_can_be_read(ran):
    handlers(ran)
    assert (result("1" * 32).status, result("1" * 32).value) == ("succeeded", ARGUMENTS)
    [failure] = result("2" * 32).errors
    assert (result("2" * 32).status, str(failure)) == ("failed", "GiveUp: hopeless")
    drain()
    assert result("3" * 32).value == {"name": "to keep"}


def test_a_task_runs_and_a_finished_ones_result_can_be_read(ran):
    drain()
    for result_id in ("4" * 32, "5" * 32):
        found = samples.echo.get_result(result_id)
        assert (found.status, found.return_value) == ("SUCCESSFUL", [[1], {"b": "c"}])
    assert found.task.run_after == datetime(2026, 1, 2, tzinfo=UTC)
    assert samples.größe_大.get_result("6" * 32).return_value == "ran"


def test_flags_give_the_same_answers_and_keep_their_history(ran):
    assert (flags.is_on("banner"), flags.is_on("retired", default=True)) == (True, False)
    assert [n for n in range(30) if flags.is_on("checkout", n)] == [9, 25, 26, 29]
    change = FlagChange.objects.filter(name="checkout").latest("pk")
    assert (change.state_before, change.state_after.percent) == (None, Decimal("12.5"))


def test_a_schedule_keeps_its_next_tick(ran):
    handlers(ran)
    db, tick = dialects.current(), 1769824800000
    assert Scheduler().fire(db, tick - 3 * 24 * 3_600_000) == tick
    assert schedules.get("nightly").next_at == datetime(2026, 1, 31, 2, tzinfo=UTC)
    assert Scheduler().fire(db, tick) == tick + 24 * 3_600_000
    assert Job.objects.filter(kind="nightly").count() == 1


def test_the_admin_shows_it_all(ran, admin_client):
    handlers(ran)
    assert (Rollup.objects.get().succeeded, Schedule.objects.get().tz) == (3, "Europe/Berlin")
    failed = Job.objects.get(state="failed").pk
    for page, text in {
        "overview/": "old-host",
        "job/": "paced",
        f"job/{failed}/change/": "hopeless",
        "schedule/": "0 3 * * *",
        "keptresult/": "kept",
        "flag/": "12.5%",
    }.items():
        assert text in admin_client.get(f"/admin/porch/{page}", follow=True).text, page


def test_porchs_own_errors_are_stored_under_their_public_names():
    for name in ("BadPayload", "Cancelled", "Crashed", "GiveUp"):
        assert Failure.of(getattr(jobs, name)()).error == f"porch_django.jobs.{name}"
