"""Windows, as far as hiding what it lacks can show."""

import os
import sys

import pytest
from django.db import connection

from porch_django.models import Job
from tests.faults.site import add
from tests.processes import ROOT, is_running
from tests.waiting import wait_for

pytestmark = pytest.mark.slow
HIDDEN = {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests" / "without_posix")])}


def test_timeouts_hold_and_a_child_ends_with_its_supervisor(site):
    add("ignore_timeout", ["deaf"])
    supervisor = site.plain_runner(env=HIDDEN)
    wait_for(Job.objects.filter(state="failed").exists)
    add("hold", ["long"])
    child = site.started("long")
    assert child != site.started("deaf")
    supervisor.kill()
    wait_for(lambda: not is_running(child))
    assert Job.objects.values_list("state", "crashes").get(kind="hold") == ("waiting", 0)
    assert "Traceback" not in supervisor.log


def test_a_runner_that_no_poke_reaches_polls_within_half_a_second(site):
    code = "from porch_django.db import dialects; print(dialects.current().poll_interval < 0.5)"
    shell = site.manage("shell", "-v0", "-c", code, env=HIDDEN)
    assert shell.wait() == 0
    assert shell.log == f"{connection.vendor != 'postgresql'}\n"


def test_the_demo_refuses_in_one_line(site):
    env = {**HIDDEN, "SHOP_DATA_DIR": site.folder, "DJANGO_SETTINGS_MODULE": None}
    demo = site.children.start(sys.executable, "manage.py", "demo", "--port", 0, env=env)
    assert demo.wait() == 1
    [line] = demo.log.splitlines()
    assert "Windows" in line
