import itertools
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
from django.db import connection

from porch_django.db import dialects
from porch_django.jobs import job
from porch_django.models import Job, Schedule
from porch_django.queue.definitions import registry
from porch_django.queue.schedules import actions, scheduler
from porch_django.queue.schedules.cron import Cron
from porch_django.support import clock
from porch_django.testing import drain

MINUTE = 60_000
HOUR = 60 * MINUTE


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


def test_a_key_that_no_tick_could_fill_is_refused_at_start_up():
    with pytest.raises(ValueError, match=r"defaults don't fit the key '\{day:%Y\}'"):
        job("report", cron="* * * * *", unique="{day:%Y}")(lambda day=None: None)


def report():
    pass


def fire(ticker=None):
    db = dialects.current()
    return (ticker or scheduler.Scheduler()).fire(db, db.now())


@contextmanager
def flush_before_statement(place):
    """Yields a list, which gets the statement if there were that many."""
    places, flushed = itertools.count(), []

    def flush(execute, sql, *rest):
        if next(places) == place:
            flushed.append(sql)
            dialects.current().run("DELETE FROM wf_schedules")
        return execute(sql, *rest)

    with connection.execute_wrapper(flush):
        yield flushed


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

    def test_a_tick_that_raises_is_set_aside_until_it_works(self, caplog, monkeypatch):
        job("other", cron="@yearly")(lambda: None)
        ticker = scheduler.Scheduler()
        first = fire(ticker)
        with monkeypatch.context() as patch:
            patch.setattr(registry.get("report"), "unique_key", lambda payload: 1 / 0)
            for late in (0, MINUTE + 1000):
                with self.at(first + late):
                    assert 0 < fire(ticker) - dialects.current().now() <= MINUTE
        assert Job.objects.get().kind == "other"
        assert Schedule.objects.get(kind="report").fault == "ZeroDivisionError: division by zero"
        assert caplog.text.count("can't tick") == 1
        with self.at(first + 3 * MINUTE):
            assert fire(ticker) > first + 24 * HOUR
        assert Job.objects.filter(kind="report").count() == 1
        assert Schedule.objects.get(kind="report").fault is None

    @pytest.mark.skipif(connection.vendor != "sqlite", reason="Others enforce a column's type.")
    @pytest.mark.parametrize("column", ["next_at", "last_at", "last_job_id", "cron"])
    @pytest.mark.parametrize("value", ["'soon'", "CAST(x'ff' AS TEXT)"])
    def test_a_row_of_nonsense_stops_no_other_schedule(self, column, value):
        job("other", cron="@yearly")(lambda: None)
        ticker = scheduler.Scheduler()
        first = fire(ticker)
        dialects.current().run(f"UPDATE wf_schedules SET {column} = {value} WHERE kind = 'report'")
        with self.at(first):
            assert fire(ticker) > first
        assert Job.objects.filter(kind="other").exists()
        faulty = Schedule.objects.filter(kind="report", fault__isnull=False)
        assert Job.objects.filter(kind="report").exists() != faulty.exists()

    @pytest.mark.parametrize("restart", [False, True])
    @pytest.mark.parametrize("cron", ["@hourly", "@daily"])
    def test_after_the_clock_ran_fast_it_goes_on_from_its_true_next_tick(self, cron, restart):
        job("report", cron=cron)(report)
        ticker = scheduler.Scheduler()
        start = fire(ticker) + MINUTE
        with self.at(start):
            true_tick = fire(ticker)
        with self.at(start + 24 * HOUR + 10 * MINUTE):
            fire(ticker)
        Job.objects.all().delete()
        ticker = scheduler.Scheduler() if restart else ticker
        with self.at(start + 2000):
            assert fire(ticker) == true_tick
        with self.at(true_tick):
            fire(ticker)
        assert Job.objects.count() == 1

    @pytest.mark.parametrize("back", [1000, HOUR])
    def test_a_clock_that_steps_back_doubles_no_tick(self, back):
        ticker = scheduler.Scheduler()
        first = fire(ticker)
        for stamp in (first, first - back, first + 1000):
            with self.at(stamp):
                fire(ticker)
                assert drain() == (stamp == first)

    def test_a_flush_skips_no_tick(self):
        runners = [scheduler.Scheduler() for _ in range(2)]
        (first,) = {fire(ticker) for ticker in runners}
        Schedule.objects.all().delete()
        with self.at(first):
            assert all(fire(ticker) > first for ticker in runners)
        assert Job.objects.count() == 1

    @pytest.mark.parametrize("is_due", [False, True])
    def test_nor_does_one_between_any_two_statements(self, is_due):
        for place in itertools.count():
            Schedule.objects.all().delete()
            ticker = scheduler.Scheduler()
            now = fire(ticker) if is_due else dialects.current().now()
            with self.at(now), flush_before_statement(place) as flushed:
                fire(ticker)
            if not flushed:
                break
            with self.at(Cron.parse("@yearly", None).tick_after(now) + MINUTE):
                Job.objects.all().delete()
                fire(ticker)
            assert Job.objects.count() == 1, f"A flush before {flushed[0]} lost the tick."
        assert place > 4

    def test_nor_does_one_that_ends_a_pause(self):
        ticker = scheduler.Scheduler()
        first = fire(ticker)
        Schedule.objects.update(paused=True)
        with self.at(first):
            second = fire(ticker)
        Schedule.objects.all().delete()
        assert not Job.objects.exists()
        with self.at(second):
            assert fire(ticker) > second
        assert Job.objects.count() == 1

    def test_a_flush_after_a_tick_does_not_repeat_it(self):
        job("other", cron="@hourly")(lambda: None)
        ticker = scheduler.Scheduler()
        fire(ticker)
        with self.at(new_year := Schedule.objects.get(kind="report").next_at):
            fire(ticker)
        assert drain() == 2
        Schedule.objects.all().delete()
        with self.at(new_year + HOUR):
            fire(ticker)
        assert Job.objects.get().kind == "other"

    @pytest.mark.parametrize(("hours", "runs"), [(2, 1), (90 * 24, 0)])
    def test_one_that_was_long_gone_from_the_code_catches_nothing_up(self, hours, runs):
        with self.at(fire() + hours * HOUR):
            job("report")(report)
            scheduler.retire_undeclared(dialects.current(), dialects.current().now())
            job("report", cron="@yearly")(report)
            assert fire() > dialects.current().now()
        assert Job.objects.count() == runs

    @pytest.mark.skipif(connection.vendor != "sqlite", reason="Others enforce a column's type.")
    def test_a_pause_in_other_words_keeps_no_runner_busy(self):
        ticker = scheduler.Scheduler()
        first = fire(ticker)
        dialects.current().run("UPDATE wf_schedules SET paused = 'true'")
        with self.at(first):
            assert fire(ticker) > first + 24 * HOUR

    def test_nothing_is_asked_between_ticks(self, django_assert_num_queries):
        ticker = scheduler.Scheduler()
        first = fire(ticker)
        with django_assert_num_queries(0):
            assert ticker.fire(dialects.current(), first - 1) == first

    def test_run_now_leaves_the_next_tick(self):
        first = fire()
        ref = actions.run_now("", "report")
        assert Schedule.objects.values_list("last_job_id", "next_at").get() == (ref.id, first)

    def test_drain_fires_none(self):
        with self.at(fire()):
            assert drain() == 0
