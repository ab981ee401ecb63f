import signal

import pytest

from tests.faults.site import NEVER, add, drained, notes
from tests.processes import is_running
from tests.waiting import wait_for

pytestmark = pytest.mark.slow


def test_a_handlers_fork_does_not_keep_a_killed_runner_looking_alive(site):
    add("fork_and_hold", ["parent"])
    runner = site.runner(LEASE=NEVER)
    site.started("parent")
    [(_, fork)] = wait_for(lambda: site.events("forked"))
    runner.kill()
    heir = site.runner(LEASE=NEVER)
    assert site.started("parent", 2) == heir.pid
    assert is_running(fork)


def test_a_fork_that_leaves_its_handler_ends_and_does_not_touch_the_job(site):
    for how in ("exit", "raise", "return"):
        add("fork_and_leave", [how], how=how)
    runner = site.runner("--threads", 1)
    drained(30)
    assert site.values("status") == [7, 1, 0]
    assert notes() == {"exit": 1, "raise": 1, "return": 1}
    assert "RuntimeError: in the fork" in runner.log


@pytest.mark.parametrize("args", [[], ["--processes", 1]])
def test_a_handler_can_terminate_a_process_that_it_forked(site, args):
    add("fork_and_terminate", ["parent"])
    runner = site.runner(*args)
    drained(30)
    assert site.values("status") == [-signal.SIGTERM]
    assert "stopping" not in runner.log
