import json
import re
from datetime import timedelta

import pytest
from django.contrib.admin.models import LogEntry
from django.core.management import call_command
from django.utils import timezone

from porch_django import schedules
from porch_django.jobs import job
from porch_django.models import Heartbeat, Job, Schedule
from porch_django.queue.schedules.declarations import declare
from porch_django.queue.schedules.timing import Every
from porch_django.testing import drain
from tests.admin import rows
from tests.admin.rows import MINUTE
from tests.queue.schedules.helpers import ACCOUNTS, as_account

pytestmark = pytest.mark.django_db

PAGE = "/admin/porch/schedule/"


@pytest.fixture
def report():
    return job("report")(lambda customer=0, password="": None)


def test_schedules_show_their_last_and_next_run(read):
    job("nightly", cron="@daily")(lambda: None)
    assert "Set when a runner starts" in read("schedule/")
    times = {"last_at": rows.now() - 200 * MINUTE, "next_at": rows.now() + 250 * MINUTE}
    last = rows.failed("nightly")
    Schedule.objects.create(
        name="nightly", kind="nightly", cron="0 0 * * *", tz="UTC", last_job_id=last.pk, **times
    )
    page = read("schedule/")
    for text in ("3 h ago", "in 4 h", f"job/{last.pk}/change/", "Failed"):
        assert text in page


def test_with_none_the_page_says_how_to_make_one(read):
    assert "schedules.set()" in read("schedule/")


def test_arguments_show_with_their_secrets_masked(read, report):
    schedules.set("report:7", report.prepare(customer=7, password="hunter2"), every=90)
    declare("all reports", report.prepare(customer=8, password="hunter2"), Every.of(7200))
    page = read("schedule/")
    for text in ("report:7", "customer=7", "Every 90 s", "all reports", "customer=8", "Every 2 h"):
        assert text in page
    assert "hunter2" not in page
    assert "Nothing matches" in read("schedule/", q="hunter2")


def test_a_long_list_has_pages_and_a_search(read, report):
    for n in range(51):
        schedules.set(f"report:{n:02}", report.prepare(), every=60)
    assert "report:50" not in read("schedule/")
    assert "report:50" in read("schedule/", page="2")
    assert "report:00" in read("schedule/", page="x")
    assert read("schedule/", q=" REPORT:5\0").count('name="pause"') == 1


def test_the_buttons_act_on_one_tenants_schedule_and_are_logged(staff, report, configure):
    configure(JOB_MIDDLEWARE=ACCOUNTS)
    for account in ("acme", "zeta"):
        with as_account(account):
            schedules.set("weekly", report.prepare(), cron="@weekly")
    acme = Schedule.objects.filter(meta__contains="acme")
    client, scope = staff("change_schedule"), acme.get().scope
    for action, paused in (
        ("pause", [True, False]),
        ("run_now", [True, False]),
        ("resume", [False] * 2),
    ):
        page = client.post(PAGE, {action: "weekly", "scope": scope}, follow=True).text
        assert [row.paused for row in Schedule.objects.order_by("pk")] == paused
        assert ("acme" in page, 'name="resume"' in page) == (True, paused[0])
    run = Job.objects.get()
    assert run.meta == acme.get().meta
    assert [entry.change_message for entry in LogEntry.objects.order_by("pk")] == [
        "Paused weekly (acme).",
        f"Enqueued weekly (acme) as job #{run.pk}.",
        "Resumed weekly (acme).",
    ]
    assert client.get(PAGE, {"q": "zeta"}).text.count('name="pause"') == 1


def test_the_list_narrows_to_the_paused_or_the_troubled(read, report):
    rows.runner(kinds={"report": None})
    for name in ("sound", "paused", "failed", "faulty"):
        schedules.set(name, report.prepare(), every=60)
    job("unknown", every=60)(lambda: None)
    schedules.pause("paused")
    Schedule.objects.filter(name="failed").update(last_job_id=rows.failed("report").pk)
    Schedule.objects.filter(name="faulty").update(fault="No such zone.", meta="{")

    def names(show):
        return set(re.findall(r'name="run_now" value="(\w+)"', read("schedule/", show=show)))

    assert names("paused") == {"paused"}
    assert names("troubled") == {"failed", "faulty", "unknown"}
    assert names("\0") == {"sound", "paused", "failed", "faulty", "unknown"}
    schedules.resume("paused")
    assert "Nothing matches" in read("schedule/", show="paused")


class TestLastRun:
    @pytest.fixture
    def ending(self, read):
        return lambda: re.findall(r"porch-badge [^>]*>([^<]+)", read("schedule/"))[0]

    @pytest.fixture
    def run(self, admin_client):
        return lambda **form: admin_client.post(PAGE, {"run_now": "nightly", **form}, follow=True)

    def test_it_shows_how_it_ended_though_no_runner_has_started(self, run, ending):
        outage = [True]

        @job("nightly", cron="@daily", max_attempts=2, backoff=60)
        def nightly():
            assert not outage

        assert "Never" not in run().text
        assert ending() == "Waiting"
        drain(raise_errors=False)
        assert ending() == "Retrying"
        drain(until=timezone.now() + timedelta(hours=1), raise_errors=False)
        assert ending() == "Failed"
        outage.clear()
        run()
        drain()
        assert ending() == "Succeeded"

    @pytest.mark.parametrize("state", ["waiting", "running"])
    def test_a_run_that_would_overlap_it_asks_first(self, run, state):
        job("nightly", cron="@daily")(lambda: None)
        run()
        Job.objects.update(state=state)
        first = Job.objects.get().pk
        assert f'name="beside" value="{first}"' in run().text
        assert (Job.objects.count(), LogEntry.objects.count()) == (1, 1)
        assert "Enqueued nightly" in run(beside=first).text
        assert "Run it a second time?" in run(beside=first).text  # A double click.
        assert Job.objects.count() == 2

    def test_it_links_to_its_job_only_for_those_who_may_see_jobs(self, run, staff):
        job("nightly", cron="@daily")(lambda: None)
        run()
        link = f"job/{Job.objects.get().pk}/change/"
        assert link not in staff("view_schedule").get(PAGE).text
        assert link in staff("view_schedule", "view_job").get(PAGE).text


def test_a_viewer_has_no_buttons_and_can_press_none(staff, report):
    schedules.set("weekly", report.prepare(), cron="@weekly")
    viewer = staff("view_schedule")
    assert 'name="pause"' not in viewer.get(PAGE).text
    for action in ("pause", "resume", "run_now"):
        assert viewer.post(PAGE, {action: "weekly"}).status_code == 403
    assert staff("view_job").get(PAGE).status_code == 403
    assert not (schedules.get("weekly").paused or Job.objects.exists())


@pytest.mark.parametrize(
    "form", [{}, {"pause": "a\0"}, {"pause": "a", "scope": "\0"}, {"resume": "a"}]
)
def test_a_form_that_names_no_schedule_gets_an_error(admin_client, form):
    assert '<li class="error"' in admin_client.post(PAGE, form, follow=True).text
    assert not LogEntry.objects.exists()


class TestUnknownToRunners:
    @pytest.fixture
    def stuck(self, read, capsys):
        def everywhere():
            verdicts = {
                "No live runner knows" in read("overview/"),
                "No runner<" in read("schedule/"),
            }
            verdicts.add("Nothing is stuck" not in read("overview/"))
            for command in ("status", "stuck"):
                call_command("porch", command)
                verdicts.add("No live runner knows the schedule" in capsys.readouterr().out)
            call_command("porch", "status", "--json")
            verdicts.add(bool(json.loads(capsys.readouterr().out)["unknown_schedules"]))
            (verdict,) = verdicts
            return verdict

        return everywhere

    def test_one_whose_handler_no_runner_has(self, stuck, report):
        schedules.set("weekly", report.prepare(), cron="@weekly")
        rows.runner(kinds={"other": None})
        assert stuck()
        schedules.pause("weekly")
        assert not stuck()
        schedules.resume("weekly")
        Heartbeat.objects.update(kinds={"report": None})
        assert not stuck()

    def test_one_that_is_declared_where_no_runner_looks(self, stuck, report):
        declare("all reports", report.prepare(), Every.of(60))
        rows.runner(kinds={"report": None})
        Heartbeat.objects.update(started_at=rows.now())
        assert not stuck()
        Heartbeat.objects.update(started_at=rows.now() - MINUTE)
        assert stuck()
        schedules.resume("all reports")  # This stores it.
        Schedule.objects.update(next_at=rows.now() - 2 * MINUTE)
        assert stuck()

    def test_not_one_that_waits_behind_a_crowd_of_ticks(self, stuck, report):
        declare("all reports", report.prepare(), Every.of(60))
        schedules.resume("all reports")
        schedules.set("weekly", report.prepare(), cron="@weekly")
        rows.runner(kinds={"report": None})
        Schedule.objects.update(next_at=rows.now() - 2 * MINUTE)
        assert not stuck()

    def test_many_make_one_line(self, read, report):
        for n in range(12):
            schedules.set(f"r{n:02}", report.prepare(), every=60)
        page = read("overview/")
        assert "knows 12 schedules: r00, r01," in page
        assert "r09 and 2 more." in page
