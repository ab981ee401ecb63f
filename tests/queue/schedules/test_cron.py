from datetime import UTC, datetime

import pytest

from porch_django.queue.schedules.cron import Cron
from porch_django.support import clock


def days_in_march(line):
    cron, days = Cron.parse(line, "UTC"), []
    stamp = clock.to_stamp(datetime(2026, 3, 1, tzinfo=UTC))
    while (tick := clock.to_datetime(stamp := cron.tick_after(stamp))).month == 3:
        days.append(tick.day)
    return days


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("*/90 * * * *", "only at minute 0,.*'0 \\*/2 \\* \\* \\*'"),
        ("*/45 * * * *", "Write '0,45'"),
        ("5-5/10 * * * *", "Write '5'"),
        ("0,10-20/30 * * * *", "Write '10'"),
        ("50/20 * * * *", "Write '50'"),
        ("0 */36 * * *", "every 36 hours"),
        ("0 0 */30 * *", "Write '1,31'"),
        ("0 0 L/2 * *", "Write 'L'"),
        ("0 0 1 */18 *", "every 18 months"),
        ("0 0 * * mon/14", "every 14 weekdays"),
        ("0 22-2 * * *", "'22-23,0-2'"),
        ("0 9 * * FRI-mon", "'5-7,0-1'"),
        ("0 9 1-7 * mon", "mon#1"),
        ("0 9 */2 * mon", "mon#1"),
        ("0 9 1-31 * mon", "mon#1"),
        ("*/0 * * * *", "Bad minute"),
        ("0 8 * * monday", "Bad day-of-week.* sun-sat"),
    ],
)
def test_a_line_that_cannot_mean_what_it_says_is_refused_with_how_to_write_it(line, advice):
    with pytest.raises(ValueError, match=advice):
        Cron.parse(line, "UTC")


@pytest.mark.parametrize(
    "line",
    [
        *("*/7 * * * *", "*/30 * * * *", "*/60 * * * *", "5/15 * * * *", "10-50/40 * * * *"),
        *("0 */24 * * *", "0 9-17/2 * * 1-5", "0 0 */2 * *", "0 0 LW */12 *", "0 0 1 jan-jun/3 *"),
    ],
)
def test_ordinary_steps_are_taken_as_they_are(line):
    assert Cron.parse(line, "UTC").expression == line


@pytest.mark.parametrize(
    ("weekdays", "days"),
    [
        ("mon-sun", list(range(1, 32))),
        ("Sat-SUN", [1, 7, 8, 14, 15, 21, 22, 28, 29]),
        ("6-0", [1, 7, 8, 14, 15, 21, 22, 28, 29]),
        ("sun-sun", [1, 8, 15, 22, 29]),
        ("mon#1", [2]),
        ("5L", [27]),
    ],
)
def test_weekdays(weekdays, days):
    assert days_in_march(f"0 9 * * {weekdays}") == days
