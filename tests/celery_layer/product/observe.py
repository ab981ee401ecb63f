"""Calls the tasks, and writes all that came of it to seen.json."""

import json
import sys
from collections import OrderedDict
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from http import HTTPStatus
from pathlib import Path
from uuid import UUID
from zoneinfo import ZoneInfo

import django
from celery.result import AsyncResult
from django.test import override_settings
from django.utils.translation import gettext_lazy

from tests.waiting import wait_for

from . import app, tasks

START = datetime(2031, 1, 1, tzinfo=ZoneInfo("Asia/Tokyo"))
VALUES = (
    *(b"text", b"\xff", (1, (2,)), {1: "a", None: 2.5, False: 0}, OrderedDict(a=1), float("inf")),
    *(START, date(2031, 1, 2), Decimal("1.10"), UUID(int=7), HTTPStatus.OK, gettext_lazy("lazy")),
)
CALLS = {
    "values": lambda: tasks.echo.delay(*VALUES, last="by name"),
    "default": lambda: tasks.add.delay(1),
    "countdown": lambda: tasks.add.apply_async([1], {"y": 2}, countdown=0.1, priority=3),
    "eta": lambda: tasks.add.apply_async((1, 2), eta=datetime.now(UTC) - timedelta(hours=1)),
    "too few": lambda: tasks.add.delay(),
    "KeyError": lambda: tasks.fail.delay("key", "k"),
    "two arguments": lambda: tasks.fail.delay("value", "bad", 7),
    "own error": lambda: tasks.fail.delay("own"),
    "retried": lambda: tasks.retry_until.delay(2),
    "out of retries": lambda: tasks.retry_until.delay(3),
    "out of retries, with exc": lambda: tasks.retry_until.delay(3, exc=True),
    "more retries": lambda: tasks.retry_until.delay(4, max_retries=4),
    "polite": lambda: tasks.give_up_politely.delay(),
    "new arguments": lambda: tasks.count_down.delay(2),
    "caught retry": lambda: tasks.catch_own_retry.delay(),
    "autoretry": lambda: tasks.autoretry.delay("key"),
    "no autoretry": lambda: tasks.autoretry.delay("value"),
    "nested": lambda: tasks.nest.delay(1),
    "broken hook": lambda: tasks.break_a_hook.delay(),
    "eta as text": lambda: tasks.add.apply_async([1], eta="2020-01-01T00:00:00+00:00"),
    "from app.tasks": lambda: app.tasks["sums.add"].delay(4),
    "apply": lambda: tasks.retry_until.apply([1], {"exc": True}),
}


def events(result):
    path = Path(f"{result.id}.events")
    return path.read_text().splitlines() if path.exists() else []


def caught(call):
    try:
        return call()
    except Exception as error:
        return error


def standing(result):
    flags = result.ready(), result.successful(), result.failed()
    got = tasks.shown(caught(result.get)) if result.ready() else None
    return [result.state, flags, tasks.shown(result.info), got, events(result)]


def start_all():
    return {name: caught(call) for name, call in CALLS.items()}


def outcome(started):
    return type(started).__name__ if isinstance(started, Exception) else standing(started)


def has_ended(result, times=1):
    ends = sum("after_return" in event for event in events(result))
    return ends >= times and AsyncResult(result.id).ready()


def eagerly(propagates):
    settings = {"CELERY_TASK_ALWAYS_EAGER": True, "CELERY_TASK_EAGER_PROPAGATES": propagates}
    with override_settings(**settings):
        return {name: outcome(started) for name, started in start_all().items()}


def task_names():
    app.loader.import_default_modules()
    return {"own": sorted(name for name in app.tasks if not name.startswith("celery."))}


def on_a_worker():
    started = start_all() | {"by name": app.send_task("sums.add", [2, 3])}
    for name, result in started.items():
        if not isinstance(result, Exception) and name != "apply":
            wait_for(lambda: has_ended(result, 2 if name == "caught retry" else 1))  # noqa: B023
    seen = {name: outcome(result) for name, result in started.items()}
    # Both run it twice. Celery then keeps the first run's value, and porch the last's.
    seen["caught retry"] = events(started["caught retry"])

    waiting = tasks.retry_much_later.delay()
    wait_for(lambda: waiting.state == "RETRY" and len(events(waiting)) == 3)
    seen["waiting to retry"] = [*standing(waiting), tasks.shown(caught(lambda: waiting.get(0.05)))]

    expired, ignored = tasks.add.apply_async([1], expires=-1), tasks.ignored.delay()
    wait_for(lambda: expired.ready() and len(events(ignored)) == 4)
    seen["expired"], seen["ignored"] = standing(expired), [*standing(ignored), ignored.get()]

    # The retry is sent long before the deadline, or Celery may store RETRY over REVOKED.
    late = tasks.outlast.apply_async([3], expires=3)
    wait_for(late.ready)
    seen["expired before its retry"] = [late.state, tasks.shown(late.info)]

    revoked = tasks.add.apply_async([1], countdown=600)
    revoked.revoke()
    wait_for(revoked.ready)
    seen["revoked"] = standing(revoked)

    reporting = tasks.report.delay()
    wait_for(lambda: reporting.state != "PENDING")
    seen["progress"] = standing(reporting)
    Path("go on").touch()
    seen["after progress"] = reporting.get(30)
    seen["unknown"] = standing(AsyncResult(str(UUID(int=5))))
    return seen


def by_old_names():
    with override_settings(CELERY_ALWAYS_EAGER=True):
        return {"eager": standing(tasks.add.delay(1))}


def directly():
    calls = [lambda: tasks.add(1), lambda: tasks.retry_until(1), lambda: tasks.autoretry("key")]
    return [[tasks.shown(caught(call)) for call in calls], Path("None.events").read_text()]


def celery_ticks():
    def tick_after(schedule, moment):
        schedule.nowfun = lambda: moment
        last, delta, _ = schedule.remaining_delta(moment)
        return last + delta

    app.finalize()
    for name, entry in app.conf.beat_schedule.items():
        yield (
            name,
            lambda moment, e=entry: tick_after(e["schedule"], moment.astimezone(app.timezone)),
        )


def porch_ticks():
    from porch_django.queue.schedules.declarations import declared  # noqa: PLC0415
    from porch_django.support.clock import to_datetime, to_stamp  # noqa: PLC0415

    for name, entry in declared().items():
        yield name, lambda moment, e=entry: to_datetime(e.timing.tick_after(to_stamp(moment)))


def ticks(system):
    found = {}
    for name, tick_after in celery_ticks() if system == "celery" else porch_ticks():
        moments = [START]
        for _ in range(12):
            moments.append(tick_after(moments[-1]))
        found[name] = [moment.astimezone(UTC).isoformat() for moment in moments]
    return found


if __name__ == "__main__":
    django.setup()
    seen = {"direct": directly(), "worker": on_a_worker(), "ticks": ticks(sys.argv[1])}
    seen |= {"eager": eagerly(False), "eager, propagating": eagerly(True), "old": by_old_names()}
    seen["names"] = task_names()
    Path("seen.json").write_text(json.dumps(seen))
