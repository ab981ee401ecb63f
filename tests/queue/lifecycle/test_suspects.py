import threading

import pytest

from porch_django.jobs import Snooze, job
from porch_django.models import Job
from porch_django.queue.lifecycle import actions
from tests.waiting import wait_for


@pytest.mark.parametrize("error", [Snooze(3600), OSError()], ids=["snoozes", "fails"])
def test_a_suspect_that_survived_alone_runs_beside_other_jobs_again(start_runner, error):
    runs, long_job_started, may_end = [], threading.Event(), threading.Event()

    @job("suspect", backoff=3600)
    def suspect():
        runs.append(long_job_started.is_set() and not may_end.is_set())
        raise error

    @job("long")
    def long():
        long_job_started.set()
        may_end.wait()

    row = Job.objects.filter(pk=suspect.enqueue().id)
    row.update(crashes=2)
    start_runner(threads=2)
    try:
        wait_for(row.filter(not_before__gt=0).exists)
        assert row.get().crashes == 0
        long.enqueue()
        wait_for(long_job_started.is_set)
        actions.run_now(row)
        wait_for(lambda: len(runs) == 2)
    finally:
        may_end.set()
    assert runs == [False, True]
