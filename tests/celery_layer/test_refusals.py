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
    ("call", "text"),
    [
        (lambda: shared_task(throws=())(nothing), "nothing.*'throws'. Catch"),
        (lambda: shared_task(max_retry=1)(nothing), "'max_retry'. Use .*max_retries"),
        (lambda: shared_task(base=Tracked)(nothing), "'track_started'. Call"),
        (lambda: shared_task(rate_limit="5/d")(nothing), "'10/m'"),
        (lambda: shared_task(nothing).apply_async(link=1), "'link'. Call the next"),
        (lambda: shared_task(nothing).apply(headers={}), "'headers'. Pass"),
        (lambda: shared_task(nothing).s() | 1, "'chain'"),
        (lambda: shared_task(nothing).request.hostname, "'hostname'"),
        (lambda: AsyncResult("1").revoke(terminate=True), "'terminate'.*cancelled"),
        (lambda: Celery().control, "'control'. Use the admin"),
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
        ("ALWAYS_EAGER", True, "task_always_eager"),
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
