import pytest

from porch_django.db.rows import CLAIMED
from porch_django.queue.attempts import Attempt
from porch_django.queue.claims import Claim
from porch_django.queue.definitions.definition import Definition
from porch_django.queue.definitions.options import Options
from porch_django.runner.execution.prefetch import Prefetch

WORK = Definition("work", lambda: None, Options())
CLAIM = Claim(**dict.fromkeys(CLAIMED), definition=WORK, token=1, queue="default")


def prefetch_after(seconds):
    prefetch = Prefetch()
    if seconds:
        prefetch.note(WORK, seconds)
    return prefetch


@pytest.mark.parametrize(("seconds", "jobs"), [(None, 4), (30, 4), (0.01, 40), (0.00001, 500)])
def test_four_idle_threads_take_what_starts_within_100_ms(seconds, jobs):
    assert prefetch_after(seconds).capacity(500, 4, [], []).fits("default", WORK) == jobs


def test_jobs_already_claimed_use_up_the_capacity():
    assert prefetch_after(0.01).capacity(500, 1, [], [CLAIM] * 7).fits("default", WORK) == 3


def test_a_thread_whose_quick_job_has_overrun_offers_none():
    attempt = Attempt(CLAIM)
    attempt.began -= 1
    assert not prefetch_after(0.001).capacity(500, 0, [attempt], [])
