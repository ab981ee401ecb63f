from datetime import UTC, datetime

import pytest

from porch_django.db import dialects
from porch_django.jobs import job
from porch_django.models import Job, Schedule
from porch_django.queue.schedules import scheduler
from porch_django.queue.schedules.cron import Cron
from porch_django.support import clock
from porch_django.testing import drain

HOUR = 3_600_000


def ticks(cron, start, days):
    """The ticks that runners would find if they asked at any time, every ten minutes."""
    first = clock.to_stamp(datetime(*start, tzinfo=UTC))
    found = {cron.tick_after(now) for now in range(first, first + days * 24 * HOUR, HOUR // 6)}
    return [f"{clock.to_datetime(tick):%d %H:%M}" for tick in sorted(found)]


def test_a_daily_tick_is_neither_skipped_nor_doubled_when_the_clocks_change():
    cron = Cron.parse("30 2 * * *", "Europe/Paris")
    assert ticks(cron, (2026, 3, 28), 2) == ["28 01:30", "29 01:00", "30 00:30"]
    assert ticks(cron, (2026, 10, 24), 2) == ["24 00:30", "25 00:30", "26 01:30"]


@pytest.mark.parametrize("start", [(2026, 3, 29), (2026, 10, 25)])
def test_an_hourly_tick_follows_real_hours(start):
    assert len(ticks(Cron.parse("@hourly", "Europe/Paris"), start, 1)) == 24


def test_expressions_as_people_type_them(settings):
    settings.TIME_ZONE = "Asia/Tokyo"
    assert Cron.parse(" @Daily ", None) == Cron.parse("0  0\t* * *\n", "Asia/Tokyo")
    assert Cron.parse("0 9, 17 * * *", " europe/paris") == Cron("0 9,17 * * *", "Europe/Paris")


def report():
    pass


def fire(ticker=None):
    db = dialects.current()
    return (ticker or scheduler.Scheduler()).fire(db, db.now())


@pytest.mark.django_db
class TestTicks:
    @pytest.fixture(autouse=True)
    def yearly(self):
        job("report", cron="@yearly", queue="slow")(report)

    def at(self, stamp):
        return clock.shifted(stamp - dialects.current().now())

    def test_a_new_schedule_waits_for_its_first_tick_which_fires_once(self):
        runners = [scheduler.Scheduler() for _ in range(3)]
        (first,) = {fire(ticker) for ticker in runners}
        assert not Job.objects.exists()
        with self.at(first):
            (second,) = {fire(ticker) for ticker in runners}
        assert Job.objects.get().queue == "slow"
        assert clock.to_datetime(second).year == clock.to_datetime(first).year + 1

    def test_downtime_ends_in_one_catch_up(self):
        with self.at(fire() + 5 * 366 * 24 * HOUR):
            fire()
            assert drain() == 1
            fire()
        assert not Job.objects.exists()

    @pytest.mark.parametrize(("state", "jobs"), [("waiting", 1), ("running", 1), ("failed", 2)])
    def test_a_tick_is_skipped_while_the_last_is_unfinished(self, state, jobs):
        with self.at(fire()):
            second = fire()
        Job.objects.update(state=state)
        with self.at(second):
            assert fire() > second
        assert Job.objects.count() == jobs

    def test_a_changed_schedule_starts_from_now(self):
        with self.at(fire() + HOUR // 2):
            job("report", cron="@hourly")(report)
            assert fire() - dialects.current().now() <= HOUR // 2
        assert not Job.objects.exists()

    @pytest.mark.parametrize(
        ("column", "stored"),
        [("tz", "Mars/Olympus"), ("cron", "*/90 * * * *"), ("cron", "0 9 1-7 * mon")],
    )
    def test_a_stored_schedule_that_is_refused_gives_way_to_the_codes(self, caplog, column, stored):
        ticker = scheduler.Scheduler()
        first = fire(ticker)
        Schedule.objects.update(**{column: stored})
        with self.at(first):
            assert clock.to_datetime(fire(ticker)).year == clock.to_datetime(first).year + 1
        assert Job.objects.count() == 1
        assert stored in caplog.text

    def test_nothing_is_asked_between_ticks(self, django_assert_num_queries):
        ticker = scheduler.Scheduler()
        first = fire(ticker)
        with django_assert_num_queries(0):
            assert ticker.fire(dialects.current(), first - 1) == first

    def test_run_now_leaves_the_next_tick(self):
        first = fire()
        ref = scheduler.run_now("report")
        assert Schedule.objects.values_list("last_job_id", "next_at").get() == (ref.id, first)

    def test_drain_fires_none(self):
        with self.at(fire()):
            assert drain() == 0
