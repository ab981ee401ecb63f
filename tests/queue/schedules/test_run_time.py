import enum
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from asgiref.sync import async_to_sync
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from porch_django import jobs, schedules
from porch_django.db import dialects
from porch_django.jobs import current, job
from porch_django.models import Job, Schedule
from porch_django.queue.schedules import actions
from porch_django.queue.schedules.cron import Cron
from porch_django.queue.schedules.declarations import declare
from porch_django.queue.schedules.scheduler import Scheduler
from porch_django.queue.schedules.timing import Every
from porch_django.support import clock
from porch_django.testing import drain
from tests.queue.schedules.helpers import ACCOUNTS, as_account

pytestmark = pytest.mark.django_db


class Style(enum.Enum):
    BRIEF = "brief"


@pytest.fixture
def ran():
    return []


@pytest.fixture
def report(ran):
    @job("report", keep=True)
    def report(customer: int = 0, style: Style | None = None):
        ran.append((customer, current().meta))

    return report


def tick(seconds=0, ticker=None):
    """A runner's poll, that much later, and then the jobs."""
    db = dialects.current()
    with clock.shifted(int(seconds * 1000)):
        survey = db.survey()
        (ticker or Scheduler()).fire(db, survey.now, survey.next_tick)
        return drain()


def test_it_can_be_imported_before_django_is_set_up():
    subprocess.run([sys.executable, "-c", "from porch_django import schedules"], check=True)


def test_it_reads_back_as_it_was_set(report):
    schedules.set("r:7", report.prepare(7, Style.BRIEF), cron="0 8 * * mon", tz="asia/tokyo")
    found = schedules.get("r:7")
    assert (found.kind, found.arguments) == ("report", {"customer": 7, "style": Style.BRIEF})
    assert (found.cron, found.tz, found.every) == ("0 8 * * mon", "Asia/Tokyo", None)
    assert (f"{found.next_at:%a %H:%M %Z}", found.last_at) == ("Sun 23:00 UTC", None)
    assert schedules.get("r:8") is None


def test_an_enum_member_that_has_left_the_code_reads_as_its_value(report):
    schedules.set("r", report.prepare(style=Style.BRIEF), every=60)
    Schedule.objects.update(payload='{"style": "long"}')
    assert [one.arguments for one in schedules.all()] == [{"style": "long"}]


def test_all_lists_both_sorts_by_an_exact_prefix(report):
    job("r_code", every=20)(lambda: None)
    for name in ("r_2", "r_1", "R_3", "rx"):
        schedules.set(name, report.prepare(), every=timedelta(hours=1))
    assert [one.name for one in schedules.all("r_")] == ["r_1", "r_2", "r_code"]
    assert [one.every.seconds for one in schedules.all()] == [3600, 3600, 3600, 20, 3600]
    assert schedules.all("\0") == []


def test_each_tick_has_the_options_and_a_result_id_of_its_own(report):
    prepared = report.using(queue="slow", priority=3, timeout=5, expires=9).prepare(7)
    schedules.set("r", prepared, every=60)
    result_ids, db = {prepared.row.result_id}, dialects.current()
    for minutes in (1, 2):
        with clock.shifted(minutes * 60_000):
            Scheduler().fire(db, now := db.now())
            row = Job.objects.get()
            assert (row.queue, row.priority, row.timeout_ms) == ("slow", 3, 5000)
            assert now + 9000 <= row.expires_at <= db.now() + 9000
            result_ids.add(row.result_id)
            assert drain() == 1
    assert len(result_ids - {None}) == 3


@pytest.mark.parametrize("in_code", [False, True])
def test_an_interval_keeps_its_step_and_catches_up_once(report, in_code):
    if in_code:
        job("r", every=100)(lambda: None)
    else:
        schedules.set("r", report.prepare(), every=100)
    assert tick() == 0
    first = schedules.get("r").next_at
    assert [tick(seconds) for seconds in (50, 130, 150, 1030, 1040)] == [0, 1, 0, 1, 0]
    assert schedules.get("r").next_at - first == timedelta(seconds=1000)


def test_replacing_keeps_a_pause_and_the_tick_of_an_unchanged_timing(report, ran):
    schedules.set("r", report.prepare(1), every=100)
    first = schedules.get("r").next_at
    assert schedules.pause("r")
    with clock.shifted(50_000):
        schedules.set("r", report.prepare(2), every=timedelta(seconds=100))
    assert (schedules.get("r").paused, schedules.get("r").next_at) == (True, None)
    assert schedules.resume("r")
    assert schedules.get("r").next_at == first
    assert (tick(100), ran) == (1, [(2, {})])
    schedules.set("r", report.prepare(3), cron="@yearly")
    assert (schedules.get("r").every, f"{schedules.get('r').next_at:%d %b}") == (None, "01 Jan")


@pytest.mark.parametrize("in_code", [False, True])
def test_a_pause_outlasts_a_deploy_and_resuming_catches_nothing_up(report, in_code):
    def deploy(every):
        if in_code:
            declare("r", report.prepare(), Every.of(every))
        else:
            schedules.set("r", report.prepare(), every=every)

    deploy(50)
    assert schedules.pause("r")
    deploy(100)
    ticker = Scheduler()
    assert [tick(0, ticker), tick(1020, ticker)] == [0, 0]
    with clock.shifted(1_020_000):
        assert schedules.resume("r")
    assert [tick(1030, ticker), tick(1100, ticker)] == [0, 1]


def test_resuming_one_that_is_not_paused_loses_no_tick(report):
    schedules.set("r", report.prepare(), every=100)
    with clock.shifted(150_000):
        assert schedules.resume("r")
    assert tick(150) == 1


def test_a_deleted_or_rolled_back_one_never_ticks(report):
    schedules.set("r", report.prepare(), every=100)
    assert schedules.delete("r")
    with transaction.atomic():
        schedules.set("r", report.prepare(), every=100)
        transaction.set_rollback(True)
    assert tick(100) == 0
    assert [act("r") for act in (schedules.delete, schedules.pause, schedules.resume)] == [
        False
    ] * 3


def test_one_that_is_declared_in_code_cannot_be_set_or_deleted(report):
    job("nightly", cron="@daily")(lambda: None)
    with pytest.raises(ValueError, match="declared in code"):
        schedules.set("nightly", report.prepare(), every=5)
    with pytest.raises(ValueError, match="declared in code"):
        schedules.delete("nightly")


@pytest.mark.parametrize(
    ("name", "using", "timing", "message"),
    [
        ("r", {}, {}, "needs cron or every"),
        ("r", {}, {"cron": "@daily", "every": 5}, "don't go together"),
        ("r", {}, {"every": 0.5}, "a second or more"),
        ("r", {}, {"every": "5m"}, "number of seconds"),
        ("r", {}, {"every": 5, "tz": "UTC"}, "without cron"),
        ("r", {}, {"cron": "0 9 1-7 * +1"}, "both the day and the weekday"),
        ("r", {}, {"cron": "1," * 500 + "2 * * * *"}, "over 1,000 characters"),
        ("r", {"delay": 5}, {"every": 5}, "Remove delay"),
        ("r", {"run_after": datetime(2030, 1, 1, tzinfo=UTC)}, {"every": 5}, "Remove delay"),
        ("a b", {}, {"every": 5}, "not a valid schedule name"),
        (7, {}, {"every": 5}, "is text"),
    ],
)
def test_bad_input_is_refused(report, name, using, timing, message):
    with pytest.raises((TypeError, ValueError), match=message):
        schedules.set(name, report.using(**using).prepare(), **timing)
    assert not Schedule.objects.exists()


def test_a_handler_is_no_prepared_job(report):
    with pytest.raises(TypeError, match=r"handler\.prepare"):
        schedules.set("r", report, every=5)


def test_tenants_have_names_of_their_own_and_ticks_have_meta_but_no_trace(configure, ran):
    configure(JOB_MIDDLEWARE=ACCOUNTS)
    job("shared", cron="@yearly")(lambda: None)
    report = job("report", unique=True)(lambda: ran.append(current().meta))
    accounts = ["a", "A", "a ", "x\0" * 300]
    for account in accounts:
        with as_account(account):
            schedules.set("r", report.prepare(), every=100)
            assert [one.name for one in schedules.all()] == ["r"]
    with as_account("stranger"):
        assert (schedules.all(), schedules.get("r"), schedules.get("shared")) == ([], None, None)
        assert not (schedules.pause("r") or schedules.delete("r") or schedules.pause("shared"))
    assert [one.name for one in schedules.all()] == ["shared"]
    assert tick(100) == 4
    assert sorted(ran, key=str) == sorted(({"scope": one} for one in accounts), key=str)


def test_the_async_forms(report, configure):
    configure(JOB_MIDDLEWARE=ACCOUNTS)

    async def use():
        await schedules.aset("r", report.prepare(), every=5)
        assert await schedules.apause("r")
        assert (await schedules.aget("r")).paused
        assert await schedules.aresume("r")
        assert [one.paused for one in await schedules.aall()] == [False]
        with as_account("b"):
            assert not await schedules.adelete("r")
        assert await schedules.adelete("r")

    with as_account("a"):
        async_to_sync(use)()


def test_a_stored_zone_that_this_host_lacks_stops_only_its_schedule(report, ran):
    for n in (1, 2):
        schedules.set(f"r{n}", report.prepare(n), cron="* * * * *")
    Schedule.objects.filter(name="r1").update(tz="Mars/Olympus")
    assert (tick(60), ran) == (1, [(2, {})])
    assert "Mars/Olympus" in Schedule.objects.get(name="r1").fault


def test_more_ticks_than_one_poll_takes_all_come(report):
    for n in range(101):
        schedules.set(f"r{n}", report.prepare(n), every=1000)
    ticker = Scheduler()
    assert [tick(1000, ticker) for _ in range(3)] == [100, 1, 0]


def test_a_crowd_of_ticks_costs_no_read_for_each(report):
    def reads(count):
        for n in range(count):
            schedules.set(f"{count}:{n}", report.prepare(n), every=1000)
        with CaptureQueriesContext(connection) as queries:
            Scheduler().fire(db := dialects.current(), db.now() + 1_000_000)
        assert drain() == count
        return sum(query["sql"].startswith("SELECT") for query in queries)

    assert reads(1) == reads(30)


class TestDeclaredByName:
    def test_its_job_is_prepared_when_it_is_needed(self, report, ran, django_assert_num_queries):
        with django_assert_num_queries(0):
            declare("weekly report", lambda: report.prepare(7), Every.of(100))
            declare("broken", lambda: 1 / 0, Every.of(100))
        assert [(one.kind, one.arguments) for one in schedules.all()] == [
            ("", {}),
            ("report", {"customer": 7}),
        ]
        assert (tick(), tick(100), ran) == (0, 1, [(7, {})])
        assert "ZeroDivisionError" in Schedule.objects.get(name="broken").fault

    def test_a_day_and_a_weekday_can_both_have_to_match(self, report):
        declare("unlucky", report.prepare(), Cron.of([0], [9], [13], range(1, 13), [5], "UTC"))
        tick()
        for _ in range(3):
            next_at = schedules.get("unlucky").next_at
            assert f"{next_at:%a %d %H:%M}" == "Fri 13 09:00"
            assert tick((clock.to_stamp(next_at) - dialects.current().now()) / 1000 + 1) == 1


@pytest.mark.parametrize(
    ("discard", "reason"),
    [
        (jobs.discard, "Code discarded it."),
        (lambda ref: tick(30), "It expired before it started."),
    ],
)
def test_a_run_that_was_discarded_is_not_taken_for_a_success(report, ran, discard, reason):
    schedules.set("r", report.using(expires=10).prepare(), every=3600)
    schedules.set("other", report.prepare(), every=3600)
    discard(actions.run_now("", "r"))
    reasons = Schedule.objects.order_by("pk").values_list("last_discard_reason", flat=True)
    assert ([*reasons.all()], ran) == ([reason, None], [])
    actions.run_now("", "r")
    assert (drain(), [*reasons.all()]) == (1, [None, None])
