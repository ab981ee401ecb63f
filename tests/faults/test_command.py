import os
from collections import Counter
from contextlib import suppress

import pytest
from django.db import connection

from porch_django.jobs import enqueue
from porch_django.models import Flag, Job, Pause
from tests.faults.site import add, drained, notes, numbered
from tests.processes import ROOT, database_url, is_running
from tests.waiting import wait_for

HANDLER = """
from porch_django.jobs import job
from tests.faults.app.journal import record

@job("edited")
def edited(name):
    record("start", {version!r})
"""


def test_once_runs_what_is_due_and_exits(site):
    add("write", names := numbered(50))
    later = enqueue("write", {"name": "later"}, delay=3600)
    unknown = enqueue("unknown")
    runner = site.runner("--once")
    assert runner.wait() == 0
    assert notes() == Counter(names)
    assert set(Job.objects.values_list("pk", flat=True)) == {later.id, unknown.id}
    assert "jobs run" not in runner.log


@pytest.mark.slow
@pytest.mark.parametrize("count", [0, 2])
@pytest.mark.once
def test_once_shows_its_progress_on_a_terminal(site, count):
    add("write", numbered(20))
    enqueue("write", {"wrong": 1})
    screen, terminal = os.openpty()
    runner = site.runner("--once", "--processes", count, popen={"stdout": terminal})
    os.close(terminal)
    shown = b""
    with os.fdopen(screen, "rb", buffering=0) as file, suppress(OSError):
        while data := file.read(1000):
            shown += data
    assert runner.wait() == 0
    assert shown.endswith(b"\r21 jobs run, 1 failed\r\n")


@pytest.mark.slow
def test_max_jobs_ends_the_process_after_exactly_that_many(site):
    add("write", numbered(30))
    assert site.runner("--max-jobs", 7).wait() == 0
    assert notes() == Counter(numbered(7))
    assert list(Job.objects.values_list("state", "crashes")) == [("waiting", 0)] * 23


@pytest.fixture
def edited_app(site, request):
    """A runner under --reload, and a function that saves its app's `jobs.py`."""
    source = site.folder / "edited" / "jobs.py"
    source.parent.mkdir()
    (source.parent / "__init__.py").touch()
    source.write_text(HANDLER.format(version="first"))
    path = os.pathsep.join([str(ROOT), str(site.folder)])
    env = {"FAULTS_APPS": "edited", "PYTHONPATH": path}
    runner = site.runner("--reload", env=env, ASYNC_JOBS=getattr(request, "param", None))

    def save(text, until):
        source.write_text(text)

        def noticed():
            source.touch()  # The watcher misses a change from before its first look.
            return until()

        wait_for(noticed, what="the change to be noticed")

    return runner, save


@pytest.mark.slow
@pytest.mark.once
def test_reload_runs_the_new_code_and_charges_the_interrupted_job_nothing(site, edited_app):
    runner, save = edited_app
    add("hold", ["long"])
    add("edited", ["a"])
    old = site.started("first")
    site.started("long")
    save(HANDLER.format(version="second"), until=lambda: not is_running(old))
    add("edited", ["b"])
    new = site.started("second")
    site.started("long", 2)
    assert Job.objects.values_list("attempts", "crashes").get(kind="hold") == (0, 0)
    assert runner.stop() == 0
    wait_for(lambda: not is_running(new))


def survive_the_end_of_their_process(site, end):
    add("hop", names := numbered(200))
    wait_for(lambda: len(site.events("start")) >= 4)
    end()
    site.open("hops")
    drained()
    assert set(site.values("start")) == set(names)


@pytest.mark.slow
@pytest.mark.parametrize("edited_app", [None, 50], indirect=True)
@pytest.mark.once
def test_reload_fails_no_async_job(site, edited_app):
    runner, save = edited_app
    survive_the_end_of_their_process(
        site, lambda: save("", until=lambda: runner.log.count("Runner started") > 1)
    )


@pytest.mark.slow
@pytest.mark.parametrize("async_jobs", [None, 50])
@pytest.mark.once
def test_an_exit_with_no_stop_fails_no_async_job(site, async_jobs):
    code = (
        "from porch_django.runner import Runner; from tests.faults.app.journal import wait_at; "
        "Runner().start(); wait_at('exit'); "
        "import threading; threading.Timer(0.5, bool).start()"  # The exit waits for it.
    )
    program = site.manage("shell", "-v0", "-c", code, ASYNC_JOBS=async_jobs)

    def end():
        site.open("exit")
        assert program.wait() == 0
        assert set(Job.objects.values_list("attempts", "crashes")) == {(0, 0)}
        site.runner()

    survive_the_end_of_their_process(site, end)


@pytest.mark.slow
@pytest.mark.once
def test_reload_outlasts_a_syntax_error(site, edited_app):
    runner, save = edited_app
    add("edited", ["a"])
    site.started("first")
    drained()
    save("def broken(:", until=lambda: "SyntaxError" in runner.log)
    add("edited", ["b"])
    save(HANDLER.format(version="second"), until=lambda: site.starts("second"))


@pytest.fixture
def empty_database(site):
    if connection.vendor == "sqlite":
        yield f"sqlite:///{site.folder}/empty.sqlite3"
        return
    name = f"{connection.settings_dict['NAME']}_empty"
    with connection.cursor() as cursor:
        cursor.execute(f"CREATE DATABASE {name}")
        yield f"{database_url()}_empty"
        for child in site.children.started:
            child.close()
        cursor.execute(f"DROP DATABASE {name}")


@pytest.mark.slow
def test_an_empty_database_stops_only_the_runner_which_says_to_migrate(site, empty_database):
    env = {"DATABASE_URL": empty_database, "FAULTS_CRON": 1}
    for command in (["check"], ["collectstatic", "--noinput"]):
        assert site.manage(*command, env=env).wait() == 0
    runner = site.runner("--processes", 2, env=env)
    assert runner.wait() == 1
    assert runner.log.count("manage.py migrate") == 1
    assert "Traceback" not in runner.log
    assert site.manage("migrate", env=env).wait() == 0
    assert site.runner("--once", env=env).wait() == 0


def test_with_autocommit_off_each_subcommand_stores_what_it_says(site):
    def porch(*args):
        child = site.manage("porch", *args, env={"FAULTS_DATABASE": '{"AUTOCOMMIT": false}'})
        assert child.wait() == 0, child.log

    porch("pause", "default")
    assert Pause.objects.exists()
    porch("resume", "default")
    assert not Pause.objects.exists()
    porch("flag", "banner", "on")
    assert Flag.objects.get().on
    add("mark", ["retried", "discarded"])
    Job.objects.update(state="failed")
    porch("retry", Job.objects.earliest("pk").pk)
    porch("discard", "--all", "--noinput")
    assert Job.objects.get().state == "waiting"
    porch("run", "--once")
    assert not Job.objects.exists()
    assert site.values("start") == ["retried"]
