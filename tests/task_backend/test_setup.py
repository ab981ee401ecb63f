import importlib.util
import subprocess
import sys

import django
import pytest
from django.core import checks

from porch_django.testing import drain
from tests.task_backend import samples
from tests.task_backend.api import BACKEND, NAME, tasks


def problems(settings, **params):
    settings.TASKS = {"default": {"BACKEND": BACKEND, **params}}
    return {problem.id: problem.msg for problem in tasks.default_task_backend.check()}


def test_good_settings_pass_the_checks(settings):
    assert problems(settings, QUEUES=["mail"], OPTIONS={"MAX_ATTEMPTS": "3"}) == {}


@pytest.mark.parametrize("value", [0, "many", None, 1.5, True])
def test_a_bad_max_attempts_is_an_error(settings, value):
    assert repr(value) in problems(settings, OPTIONS={"MAX_ATTEMPTS": value})["porch.E101"]


@pytest.mark.parametrize("queue", ["two words", "Default", 7])
def test_a_bad_queue_name_is_an_error(settings, queue):
    assert list(problems(settings, QUEUES=[queue])) == ["porch.E102"]


def test_an_unknown_option_is_reported_once_by_djangos_checks(db, settings):
    importlib.import_module(f"{NAME}.checks")
    problems(settings, OPTIONS={"max_attempts": 3})
    assert [problem.id for problem in checks.run_checks()].count("porch.W101") == 1


def test_start_up_loads_no_task_code():
    code = "import django, sys; django.setup(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "porch_django.apps" in loaded
    assert not {"porch_django.task_backend", "django_tasks"} & set(loaded)


def test_a_task_can_be_defined_before_the_apps_are_ready():
    code = f"""
from django.apps import apps
from django.conf import settings
settings.configure(TASKS={{"default": {{"BACKEND": {BACKEND!r}}}}})
from {NAME} import task

@task
def early(): ...

print(type(early.get_backend()).__name__, apps.ready)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "TaskBackend False\n"


@pytest.mark.skipif(
    django.VERSION < (6, 0) or not importlib.util.find_spec("django_tasks"),
    reason="It takes Django 6 with the backport beside it",
)
def test_each_package_is_served_in_its_own_terms(db, heard, monkeypatch):
    backport = importlib.import_module("django_tasks")
    errors = importlib.import_module("django_tasks.exceptions")
    finished = importlib.import_module("django_tasks.signals").task_finished
    theirs = backport.task(samples.plain)
    monkeypatch.setattr(samples, "plain", theirs)
    seen = []

    def hear(task_result, **kwargs):
        seen.append(task_result.id)

    finished.connect(hear)
    old, new = theirs.enqueue(), samples.echo.enqueue()
    assert drain() == 2
    finished.disconnect(hear)

    assert seen == [old.id]
    assert [name for name, *_ in heard] == ["enqueued", "started", "finished"]
    assert theirs.get_result(old.id).status is backport.TaskResultStatus.SUCCESSFUL
    assert samples.echo.get_result(new.id).status is tasks.TaskResultStatus.SUCCESSFUL
    with pytest.raises(errors.TaskResultDoesNotExist):
        theirs.get_result("missing")
    with pytest.raises(errors.InvalidTaskError):
        theirs.using(priority=101)
