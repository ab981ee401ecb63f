"""Celery, with a Redis on loopback as its broker and its result store."""

import os

from celery import Celery, chord  # type: ignore[import-untyped]
from redis import Redis

from benchmarks.project import work

_URL = os.environ["BENCH_REDIS_URL"]
_redis = Redis.from_url(_URL)

app = Celery(broker=_URL, backend=_URL)
app.conf.update(
    worker_prefetch_multiplier=64,
    worker_disable_rate_limits=True,
    worker_enable_remote_control=False,
    CELERY_DB_REUSE_MAX=10**9,  # Or it reconnects for each task.
)
_TASKS = {
    "noop": app.task(work.noop, name="noop", ignore_result=True),
    "kept": app.task(work.noop, name="kept"),
    "insert": app.task(work.insert, name="insert", ignore_result=True),
}


def worker(kind: str) -> list[str]:
    alone = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    # The `celery` command would import this module, and its models, before Django is set up.
    load = f"import django, sys; django.setup(); from {__name__} import app"
    return ["-c", f"{load}; app.start(sys.argv[1:])", "worker", "--pool=solo", *alone]


def enqueue(kind: str, n: int) -> None:
    _TASKS[kind].delay(n)


def fill(kind: str, count: int) -> None:
    for n in range(count):
        enqueue(kind, n)


def join(count: int) -> None:
    # A chord counts its members by their results.
    chord(_TASKS["kept"].s(n) for n in range(count))(_TASKS["noop"].si(count))


def pending() -> bool:
    return bool(_redis.exists(app.conf.task_default_queue, "unacked"))


def results() -> int:
    return len(_redis.keys("celery-task-meta-*"))
