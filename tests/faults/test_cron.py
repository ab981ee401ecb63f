import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from porch_django import schedules
from porch_django.db import dialects
from porch_django.jobs import job
from porch_django.models import Schedule
from porch_django.support import clock
from tests.faults.site import add, beating, drained, notes, numbered
from tests.runner.helpers import refusing
from tests.waiting import wait_for

pytestmark = pytest.mark.slow


# In Berlin, 02:30 doesn't exist on the first night and comes twice on the second. Times are UTC.
@pytest.mark.parametrize(
    ("midnight", "nightly"),
    [
        (datetime(2031, 3, 30, tzinfo=UTC), ["nightly 30 01h", "nightly 31 00h"]),
        (datetime(2031, 10, 26, tzinfo=UTC), ["nightly 26 00h", "nightly 27 01h"]),
    ],
    ids=["forward", "back"],
)
def test_three_runners_restarted_at_random_enqueue_each_tick_once(site, midnight, nightly):
    choose = random.Random(midnight.month)
    moments = [midnight + timedelta(minutes=30 * n) for n in range(-2, 54)]

    def start():
        return site.runner(env={"FAULTS_CRON": 1}, POLL_INTERVAL=0.02)

    site.set_clock(clock.to_stamp(moments[0]))
    runners = [start() for _ in range(3)]
    beating(*runners)
    wait_for(lambda: Schedule.objects.count() == 2)
    for n, moment in enumerate(moments[1:]):
        site.set_clock(stamp := clock.to_stamp(moment + timedelta(seconds=1)))
        if n < 7 or choose.random() < 0.05:  # At every step of the change, and then now and then.
            victim = runners.pop(choose.randrange(3))
            choose.choice([victim.kill, victim.stop])()
            runners.append(start())
        due = Schedule.objects.filter(next_at__lte=stamp)
        wait_for(lambda due=due: not due.exists(), what=f"the ticks of {moment}")
        drained()
    hourly = [f"hourly {moment:%d %H}h" for moment in moments if moment.minute == 30]
    assert notes() == Counter(hourly + nightly)


def test_a_schedule_that_cannot_tick_stops_no_job_and_no_other_schedule(site):
    start = clock.to_stamp(datetime(2031, 1, 1, 1, tzinfo=UTC))
    site.set_clock(start)
    runner = site.runner(env={"FAULTS_CRON": 1}, POLL_INTERVAL=0.05)
    wait_for(lambda: Schedule.objects.count() == 2)
    with refusing("INSERT", "wf_jobs", "NEW.kind = 'hourly'"):
        site.set_clock(start + 31 * 60_000)
        runner.wait_for_log("The schedule of hourly can't tick")
        add("write", ["other"])
        wait_for(lambda: notes() == {"other": 1, "nightly 01 01h": 1})
    assert "not this one" in Schedule.objects.get(kind="hourly").fault
    site.set_clock(start + 33 * 60_000)
    wait_for(lambda: notes()["hourly 01 01h"])
    assert "can't use the database" not in runner.log


def test_a_clock_that_ran_a_day_fast_puts_no_schedule_to_sleep(site):
    start, minute = clock.to_stamp(datetime(2031, 1, 1, 12, tzinfo=UTC)), 60_000
    site.set_clock(start)
    site.runner(env={"FAULTS_CRON": 1}, POLL_INTERVAL=0.05)
    wait_for(lambda: Schedule.objects.count() == 2)
    site.set_clock(start + 24 * 60 * minute)
    wait_for(lambda: notes().total() == 2)
    site.set_clock(start + minute)
    wait_for(Schedule.objects.filter(next_at=start + 30 * minute).exists)
    site.set_clock(start + 30 * minute)
    wait_for(lambda: notes()["hourly 01 12h"])


def test_three_runners_and_kills_give_each_tick_of_run_time_schedules_once(site):
    choose, names, hour = random.Random(1), numbered(20), 3_600_000
    write = job("write")(lambda name: None)  # The runners have their own, which is atomic.
    for name in names:
        schedules.set(name, write.prepare(name=name), every=hour // 1000)
    site.set_clock(start := dialects.current().now())
    runners = [site.runner(POLL_INTERVAL=0.02) for _ in range(3)]
    for n in range(1, 6):
        beating(*runners)
        site.set_clock(stamp := start + n * hour + 1000)
        due = Schedule.objects.filter(next_at__lte=stamp)
        wait_for(lambda due=due: due.count() < len(names))  # So that the kill lands among them.
        runners.pop(choose.randrange(3)).kill()
        runners.append(site.runner(POLL_INTERVAL=0.02))
        wait_for(lambda due=due: not due.exists(), what=f"the ticks of hour {n}")
        drained()
    assert notes() == dict.fromkeys(names, 5)
