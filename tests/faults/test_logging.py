import os
import signal

import pytest

from porch_django.models import Job
from tests.faults.site import add, notes
from tests.waiting import wait_for

pytestmark = pytest.mark.slow
HANGING = {"FAULTS_LOG_HANDLER": "Hanging"}


@pytest.mark.once
def test_a_handler_that_hangs_does_not_hold_up_a_stop(site):
    add("hold", ["long"])
    runner = site.runner(env=HANGING, SHUTDOWN_GRACE=0)
    site.started("long")
    site.open("hang")
    assert runner.stop() == 0
    site.runner()
    site.started("long", 2)
    assert Job.objects.get().crashes == 0


@pytest.mark.once
def test_a_handler_that_hangs_does_not_hold_up_a_childs_replacement(site):
    add("hold", ["long"])
    site.runner("--processes", 1, env=HANGING)
    first = site.started("long")
    site.open("hang")
    os.kill(first, signal.SIGKILL)
    assert site.started("long", 2) != first


def test_a_handler_that_writes_to_the_database_hears_of_every_death(site):
    add("hold", ["long"])
    runner = site.runner("--processes", 1, env={"FAULTS_LOG_HANDLER": "Storing"})
    for count in (1, 2, 3):
        os.kill(site.started("long", count), signal.SIGKILL)
        wait_for(lambda count=count: notes()["death"] == count, what=f"record {count}")
    assert "Traceback" not in runner.log
