"""A supervisor's child is a fresh interpreter, with its parent's code and settings."""

import json
import os
import signal
import sys
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command, execute_from_command_line

from porch_django.jobs import job
from porch_django.models import Heartbeat, Job
from tests.faults.site import add, drained, numbered
from tests.processes import ROOT, descendants, is_running
from tests.waiting import wait_for

SETTINGS = "from tests.faults.settings import *\nFLAVOUR = 'module'\n"
SCRIPT = """
import os, sys
os.chdir("lib")
sys.path.append(os.getcwd())
from django.conf import settings
from django.core.management import execute_from_command_line
import flavoured
own = {name: value for name, value in vars(flavoured).items() if name.isupper()}
settings.configure(**own | {"FLAVOUR": sys.argv.pop(1)})
execute_from_command_line()
"""
CALLER = """
import os, sys, django
sys.path.append("lib")
os.environ["DJANGO_SETTINGS_MODULE"] = "flavoured"
django.setup()
print("Called")
from django.core.management import call_command
call_command("runjobs", once=True, processes=1)
"""
OPTIONS = ["--once", "--settings", "flavoured", "--pythonpath", "lib"]
DJANGO_ADMIN = Path(sys.executable).with_name("django-admin")
FRAGILE = """
from django.conf import settings
from tests.faults.app.journal import record

record("import")
if (fault := settings.FOLDER / "fault").exists():
    raise RuntimeError(fault.read_text())
"""
HANGS_IN_THE_CHILD = """
import os
from tests.faults.app.journal import record, wait_at

if os.getppid() != {tests}:
    record("start", "import")
    wait_at("import")
"""
FEW_THREADS = """
import threading

def start(thread, start=threading.Thread.start):
    if threading.active_count() > 20:
        raise RuntimeError("can't start new thread")
    start(thread)

threading.Thread.start = start
"""
BREAKS_DOWN = """
import sys, time
from django.core import checks
from tests.faults.app.journal import record

@checks.register
def sabotage(**kwargs):
    from porch_django.runner.claiming.actor import Actor
    Actor._step = lambda *args: sys.exit(record("broke", time.monotonic()))
    return []
"""


@pytest.mark.slow
@pytest.mark.once
def test_each_child_has_threads_random_state_and_exit_hooks_of_its_own(site):
    add("use_module_state", names := numbered(2))
    runner = site.runner("--processes", 2, "--threads", 1, env={"FAULTS_QUEUED_LOG": 1})
    for name in names:
        runner.wait_for_log(f"Logged by {name}")
    assert len(set(site.values("drew"))) == 2
    for name in names:
        site.open(name)
    assert runner.stop() == 0
    assert sorted(site.values("exited")) == names


@pytest.mark.slow
@pytest.mark.parametrize(
    ("args", "flavour"),
    [
        (["manage.py", "script", "runjobs", "--once"], "script"),
        (["-m", "django", "porch", "run", *OPTIONS], "module"),
        ([DJANGO_ADMIN, "runjobs", *OPTIONS], "module"),
        (["caller.py"], "module"),
    ],
)
@pytest.mark.once
def test_a_child_has_its_parents_settings_and_flags(site, run_dir, args, flavour):
    (site.folder / "lib").mkdir()
    (site.folder / "lib" / "flavoured.py").write_text(SETTINGS)
    (site.folder / "manage.py").write_text(SCRIPT)
    (site.folder / "caller.py").write_text(CALLER)
    porch = json.dumps({"RUN_DIR": str(run_dir)})
    env = {"FAULTS_FOLDER": site.folder, "FAULTS_PORCH": porch, "DJANGO_SETTINGS_MODULE": None}
    add("describe_process", ["one"])
    parent = site.children.start(sys.executable, "-X", "utf8", *args, env=env, cwd=site.folder)
    assert parent.wait() == 0
    [(facts, pid)] = site.events("process")
    assert facts == {"xoptions": {"utf8": True}, "flavour": flavour}
    assert pid != parent.pid
    assert parent.log.count("Called") == ("caller.py" in args)


@pytest.mark.parametrize(
    "start",
    [
        lambda: call_command("runjobs", once=True),
        lambda: execute_from_command_line(["manage.py", "runjobs", "--once", "--skip-checks"]),
    ],
)
def test_in_a_test_jobs_run_in_the_calling_process(transactional_db, start):
    pids = []
    job("here")(lambda: pids.append(os.getpid())).enqueue()
    start()
    assert pids == [os.getpid()]


@pytest.mark.slow
def test_a_child_refuses_to_leave_a_tests_database_for_the_real_one(transactional_db, capfd):
    with pytest.raises(CommandError, match="could not start"):
        call_command("runjobs", once=True, processes=1)
    assert "another database" in capfd.readouterr().err


def start_fragile(site, source, *args, env=None, **porch):
    (site.folder / "fragile.py").write_text(source)
    path = os.pathsep.join([str(ROOT), str(site.folder)])
    env = {"FAULTS_APPS": "fragile", "PYTHONPATH": path, **(env or {})}
    return site.plain_runner(*args, env=env, **porch)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux keeps the first environment.")
@pytest.mark.once
def test_a_child_has_the_environment_that_the_command_was_given(site):
    source = "import os\nfrom tests.faults.app.journal import record\n"
    source += "record('secret', os.environ.pop('SECRET', None))"
    assert start_fragile(site, source, "--once", env={"SECRET": "a=b"}).wait() == 0
    assert site.values("secret") == ["a=b", "a=b"]


@pytest.mark.slow
@pytest.mark.once
def test_a_child_that_hangs_as_it_starts_is_mentioned_and_ends_with_a_killed_supervisor(site):
    supervisor = start_fragile(site, HANGS_IN_THE_CHILD.format(tests=os.getpid()), LEASE=1)
    child = site.started("import")
    supervisor.wait_for_log(f"Runner process {child} has not started after")
    family = descendants(supervisor.pid)
    supervisor.kill()
    try:
        wait_for(lambda: not any(map(is_running, family)), what="every process to end")
    finally:
        site.open("import")
    assert supervisor.log.count("has not started") == 1


@pytest.mark.slow
@pytest.mark.once
def test_more_threads_than_the_system_allows_end_the_command(site):
    runner = start_fragile(site, FEW_THREADS, "--threads", 50)
    assert runner.wait() == 1
    assert runner.log.count("Lower THREADS") == 1
    assert not Heartbeat.objects.exists()


@pytest.mark.slow
@pytest.mark.once
def test_a_runner_that_keeps_breaking_down_is_replaced_ever_more_slowly(site):
    start_fragile(site, BREAKS_DOWN)
    wait_for(lambda: len(site.values("broke")) >= 3, 60)
    _, second, third, *_ = site.values("broke")
    assert third - second > 2


@pytest.mark.slow
@pytest.mark.once
def test_once_ends_with_an_error_if_its_runner_breaks_down(site):
    assert start_fragile(site, BREAKS_DOWN, "--once").wait() == 1
    assert len(site.values("broke")) == 1


@pytest.mark.slow
@pytest.mark.parametrize(("level", "status"), [("Error", 1), ("Warning", 0)])
@pytest.mark.once
def test_what_the_checks_find_is_said_once(site, level, status):
    source = f"from django.core import checks as c\nc.register(lambda **_: [c.{level}('Found')])"
    add("mark", numbered(2))
    runner = start_fragile(site, source, "--processes", 2, "--once", "--max-jobs", 1)
    assert runner.wait() == status
    assert runner.log.count("Found") == 1
    assert "Traceback" not in runner.log


@pytest.mark.slow
@pytest.mark.once
def test_a_replacement_that_cannot_start_says_why_once_and_starts_when_it_can(site):
    runner = start_fragile(site, FRAGILE)
    first = wait_for(Heartbeat.objects.first).pid
    (site.folder / "fault").write_text("half deployed")
    os.kill(first, signal.SIGTERM)
    # The supervisor, its first child, the replacement, and a trial.
    wait_for(lambda: len(site.events("import")) >= 4)
    (site.folder / "fault").unlink()
    tries = len(site.events("import"))
    add("mark", ["next"])
    site.started("next")
    assert runner.log.count("RuntimeError: half deployed") == 1
    assert len(site.events("import")) <= tries + 2


@pytest.mark.parametrize("count", [0, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.once
def test_what_a_job_prints_is_shown_at_once(site, count):
    add("talk", ["one"])
    runner = site.runner("--processes", count, env={"PYTHONUNBUFFERED": None})
    runner.wait_for_log("Printed by one", timeout=20)


@pytest.mark.slow
@pytest.mark.parametrize("count", [0, 1])
@pytest.mark.once
def test_a_job_can_stop_in_the_debugger(site, count):
    add("debug", ["abc"])
    keys, keyboard = os.pipe()
    runner = site.runner("--processes", count, "--once", popen={"stdin": keys})
    os.write(keyboard, b"p name.upper()\ncontinue\n")
    assert runner.wait() == 0
    os.close(keys)
    os.close(keyboard)
    assert "'ABC'" in runner.log
    drained()


@pytest.mark.slow
@pytest.mark.once
def test_max_jobs_counts_across_a_replacement_and_then_ends_the_command(site):
    add("mark", ["a", "b"])
    add("hold", ["long"])
    add("mark", numbered(5))
    runner = site.plain_runner("--max-jobs", 5, "--threads", 1, "--async-jobs", 3)
    os.kill(site.started("long"), signal.SIGTERM)
    runner.wait_for_log("stopping")
    site.open("long")
    assert runner.wait() == 0
    assert Job.objects.count() == 3
    assert runner.log.count("1 thread and 3 async jobs") == 2
