import pytest

from porch_django.queue.claims import Claim
from porch_django.queue.control import Run
from porch_django.queue.definition import Definition
from porch_django.queue.options import Options
from porch_django.runner.pace import Pace

WORK = Definition("work", lambda: None, Options())
CLAIM = Claim(WORK, 1, 1, 0, "{}", 0, 0, None, None)


def pace_after(seconds):
    pace = Pace()
    if seconds:
        pace.note(WORK, seconds)
    return pace


@pytest.mark.parametrize(("seconds", "jobs"), [(None, 4), (30, 4), (0.01, 40), (0.00001, 500)])
def test_four_idle_threads_take_what_starts_within_100_ms(seconds, jobs):
    assert pace_after(seconds).room(500, 4, [], []).fits(WORK) == jobs


def test_jobs_already_claimed_use_up_the_room():
    assert pace_after(0.01).room(500, 1, [], [CLAIM] * 7).fits(WORK) == 3


def test_a_thread_whose_quick_job_has_overrun_offers_none():
    run = Run(CLAIM)
    run.began -= 1
    assert not pace_after(0.001).room(500, 0, [run], [])
