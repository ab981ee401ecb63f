from importlib import import_module

import pytest
from django.core.exceptions import ImproperlyConfigured

from porch_django.celery import AsyncResult, Celery, Task, crontab, shared_task


def nothing(): ...


class Tracked(Task):
    track_started = True


def test_a_missing_import_says_what_to_use():
    with pytest.raises(ImportError, match=r"'chord'.*Batch"):
        from porch_django.celery import chord  # noqa: F401, PLC0415


@pytest.mark.parametrize(
    ("module", "text"), [("signals", "hooks"), ("utils.log", "getLogger"), ("bin", "celery.md")]
)
def test_a_missing_module_says_what_to_use(module, text):
    with pytest.raises(ImportError, match=text):
        import_module(f"porch_django.celery.{module}")


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda: shared_task(throws=())(nothing), "nothing.*'throws'. Catch"),
        (lambda: shared_task(max_retry=1)(nothing), "'max_retry'. Use .*max_retries"),
        (lambda: shared_task(base=Tracked)(nothing), "'track_started'. Call"),
        (lambda: shared_task(rate_limit="5/d")(nothing), "'10/m'"),
        (lambda: shared_task(nothing).apply_async(link=1), "'link'. Use porch_django.steps"),
        (lambda: shared_task(nothing).apply(headers={}), "'headers'. Pass"),
        (lambda: shared_task(nothing).si(), "Task attribute 'si'. Call"),
        (lambda: Celery().send_task("nothing", "ab"), "args must be a list"),
        (
            lambda: shared_task(autoretry_for=[OSError], retry_kwargs={"queue": "q"})(nothing),
            "retry_kwargs 'queue'",
        ),
        (lambda: shared_task(nothing).s() | 1, "'chain'"),
        (lambda: shared_task(nothing).request.hostname, "'hostname'"),
        (lambda: AsyncResult("1").revoke(wait=True), "revoke\\(\\) 'wait'"),
        (lambda: Celery().control.inspect(), "'inspect'. Use the admin"),
        (lambda: crontab(minute="*/0"), "minute is '\\*/0'"),
        (lambda: crontab(day_of_week=7), "from 0 to 6"),
    ],
)
def test_what_is_lacking_is_refused_by_name(call, text):
    with pytest.raises((AttributeError, TypeError, ValueError), match=text):
        call()


@pytest.mark.parametrize(
    ("name", "value", "text"),
    [
        ("TASK_TIME_LIMIT", 60, "CELERY_TASK_TIME_LIMIT.*on each task"),
        ("TASK_SERIALIZER", "pickle", "JSON"),
        ("IGNORE_RESULT", True, "on each task"),
        ("ENABLE_UTC", False, "set timezone"),
        ("TASK_ROUTES", ["shop.route"], "must be a dict"),
        ("BEAT_SCHEDULER", "DatabaseScheduler", "porch_django.schedules"),
        ("BEAT_SCHEDULE", {"a b": {"task": "t", "schedule": 9, "relative": True}}, "'a b'.*relat"),
        ("BEAT_SCHEDULE", {"a b": {"task": "t"}}, "needs a task and a schedule"),
    ],
)
def test_a_setting_that_would_change_behaviour_is_refused(app, settings, name, value, text):
    settings.CELERY_WORKER_CONCURRENCY = settings.CELERY_RESULT_EXPIRES = 2
    app.config_from_object("django.conf:settings", namespace="CELERY")
    setattr(settings, f"CELERY_{name}", value)
    with pytest.raises(ImproperlyConfigured, match=text):
        app.config_from_object("django.conf:settings", namespace="CELERY")


def test_one_error_names_every_such_setting_and_no_other(app, settings):
    settings.CELERYD_TASK_TIME_LIMIT = settings.CELERY_TASK_TRACK_STARTED = 1
    settings.CELERY_TASK_SOFT_TIME_LIMIT, settings.CELERY_TASK_IGNORE_RESULT = None, False
    settings.CELERY_CREATE_MISSING_QUEUES = settings.CELERY_OUR_OWN = settings.CELERY_S3_BUCKET = 1
    with pytest.raises(ImproperlyConfigured) as caught:
        app.config_from_object("django.conf:settings", namespace="CELERY")
    named = [line.partition(":")[0] for line in str(caught.value).splitlines()]
    assert named == ["CELERYD_TASK_TIME_LIMIT", "CELERY_TASK_TRACK_STARTED"]
