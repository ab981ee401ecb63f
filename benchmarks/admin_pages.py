"""How long each admin page takes to open, and how many queries it makes, with a million jobs.

    DATABASE_URL=postgres://user@host/db python benchmarks/admin_pages.py [--rows N]

It makes a database of its own beside the one named, and drops it at the end. Without
DATABASE_URL it uses SQLite. It exits 1 if a page's median time is a second or more.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import dj_database_url
import django
from django.apps import apps
from django.conf import settings
from django.contrib import admin
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext, setup_databases, teardown_databases
from django.urls import URLResolver, path

KINDS = [f"shop.jobs.kind_{n:02}" for n in range(21)]
QUEUES = ["default", "mail", "reports", "imports"]
RUNNERS = 8
RUNNING = 400
SEED_ROWS = 1000
MINUTE = 60_000
BATCH = "b" * 32  # Every job but the running ones is a member.

PAGES = {
    "overview": "overview/",
    "jobs": "job/",
    "jobs, a deep page": "job/?p={deep_page}",
    "jobs, the last page": "job/?p=999999999",
    "stuck": "job/?stuck=yes",
    "stuck, the last page": "job/?stuck=yes&p=999999999",
    "stuck: failed": "job/?stuck=failed",
    "stuck: no runner": "job/?stuck=unserved",
    "stuck: waiting too long": "job/?stuck=overdue",
    "stuck: runner gone": "job/?stuck=abandoned",
    "scheduled": "job/?state=scheduled",
    "running": "job/?state=running",
    "one queue": "job/?queue=mail",
    "one kind": f"job/?kind={KINDS[3]}",
    "a kind with only old jobs": "job/?kind=retired",
    "a kind with a few, far apart": "job/?kind=rare",
    "a kind with no jobs": "job/?kind=nothing",
    "failed, queue and kind": f"job/?stuck=failed&queue=mail&kind={KINDS[1]}",
    "waiting, of a rare kind": "job/?state=waiting&kind=rare",
    "search by id": "job/?q=%23500",
    "search, many match": "job/?q=refused",
    "search, none match": "job/?q=nothing",
    "search among failed": "job/?q=refused&state=failed",
    "one job": "job/500/change/",
    "batches": "batch/",
    "one batch": f"batch/{BATCH}/change/",
    "its members": f"job/?batch={BATCH}",
    "its failed members": f"job/?batch={BATCH}&state=failed",
    "schedules": "schedule/",
    "results": "keptresult/",
}
# These are held to no limit. The first has no link, and the second is offered as slow.
UNBOUNDED = {
    "stuck, a deep page": "job/?stuck=yes&p={deep_page}",
    "search all rows": "job/?q=nothing&depth=all",
}

urlpatterns: list[URLResolver] = []


def configure(folder: str) -> None:
    database: dict[str, Any] = dict(dj_database_url.config(default="sqlite://:memory:"))
    name = f"porch_admin_pages_{os.getpid()}"
    on_sqlite = database["ENGINE"].endswith("sqlite3")
    database["TEST"] = {"NAME": str(Path(folder, name)) if on_sqlite else name}
    contrib = ["admin", "auth", "contenttypes", "messages", "sessions"]
    processors = [
        "django.template.context_processors.request",
        "django.contrib.auth.context_processors.auth",
        "django.contrib.messages.context_processors.messages",
    ]
    settings.configure(
        ALLOWED_HOSTS=["testserver"],
        DATABASES={"default": database},
        INSTALLED_APPS=[*(f"django.contrib.{app}" for app in contrib), "porch_django"],
        MIDDLEWARE=[
            "django.contrib.sessions.middleware.SessionMiddleware",
            "django.contrib.auth.middleware.AuthenticationMiddleware",
            "django.contrib.messages.middleware.MessageMiddleware",
        ],
        PORCH={"RUN_DIR": folder},
        ROOT_URLCONF=__name__,
        SECRET_KEY="benchmark",
        STATIC_URL="/static/",
        TEMPLATES=[
            {
                "BACKEND": "django.template.backends.django.DjangoTemplates",
                "APP_DIRS": True,
                "OPTIONS": {"context_processors": processors},
            }
        ],
    )
    django.setup()
    urlpatterns.append(path("admin/", admin.site.urls))


def create(model_name: str, rows: list[dict[str, Any]]) -> None:
    model = apps.get_model("porch", model_name)
    model.objects.bulk_create([model(**row) for row in rows], batch_size=500)


def seed_job(n: int, now: int) -> dict[str, Any]:
    """Of ten jobs, four are due, three scheduled, two failed and one held by a limit."""
    failure = {
        "error": "builtins.ConnectionError",
        "message": "connection refused",
        "traceback": '  File "shop/jobs.py", line 10, in send\n    carrier.post(order)\n' * 8,
        "attempt": 1,
        "at": now,
        "runner_id": 1,
    }
    share = n // len(QUEUES) % 10
    row = {
        "kind": KINDS[n % len(KINDS)],
        "queue": QUEUES[n % len(QUEUES)],
        "payload": json.dumps({"order_id": n, "email": f"customer{n}@example.com"}),
        "due_at": now - n * 600,
        "batch_id": BATCH,
    }
    if share < 4:
        return row
    if share < 7:
        return {**row, "not_before": now + 60 * MINUTE + n * MINUTE}
    if share < 9:
        return {**row, "state": "failed", "attempts": 1, "errors": json.dumps([failure])}
    return {**row, "limit_id": n}


def fill(rows: int) -> None:
    now = int(time.time() * 1000)
    create("Job", [seed_job(n, now) for n in range(SEED_ROWS)])
    copied = "kind, queue, payload, state, attempts, errors, limit_id, due_at, batch_id"
    with connection.cursor() as cursor:
        count = SEED_ROWS
        while (more := min(count, rows - RUNNING - count)) > 0:
            cursor.execute(
                f"INSERT INTO wf_jobs ({copied}, not_before) SELECT {copied}, "
                "CASE WHEN not_before = 0 THEN 0 ELSE not_before + id END "
                f"FROM wf_jobs ORDER BY id LIMIT {more}"
            )
            count += more
        cursor.execute("UPDATE wf_jobs SET kind = 'retired' WHERE id <= 100")
        cursor.execute("UPDATE wf_jobs SET kind = 'rare' WHERE MOD(id, 10007) = 0")
    # One runner has stopped, and none serves the last kind.
    claim = {"kind": KINDS[0], "payload": "{}", "state": "running", "started_at": now}
    create("Job", [{**claim, "runner_id": n % RUNNERS + 1} for n in range(RUNNING)])
    runner = {"host": "worker", "threads": 4, "started_at": now, "lease_ms": 600 * MINUTE}
    runner["kinds"] = {kind: n % 3 * MINUTE or None for n, kind in enumerate(KINDS[:-1])}
    create(
        "Heartbeat",
        [{**runner, "id": n + 1, "pid": n, "beat_at": now if n else 0} for n in range(RUNNERS)],
    )
    create("Batch", [{"id": BATCH, "name": "import"}])
    create("BatchCount", [{"batch_id": BATCH, "added": count}])
    ended = {"name": "import", "state": "succeeded"}
    create("Batch", [{"id": f"{n:032}", **ended, "created_at": n} for n in range(rows // 100)])
    create("Pause", [{"queue": QUEUES[-1]}])
    counts = {"succeeded": 50, "failed": 1, "total_seconds": 5, "longest_seconds": 1}
    minutes = [(now // MINUTE - n) * MINUTE for n in range(25 * 60)]
    create("Rollup", [{"minute": m, "kind": kind, **counts} for m in minutes for kind in KINDS])
    cron = {"cron": "0 * * * *", "tz": "UTC", "next_at": now}
    create("Schedule", [{"name": kind, "kind": kind, **cron} for kind in KINDS])
    result = {"kind": KINDS[0], "queue": "default", "payload": "{}", "status": "succeeded"}
    result_numbers = {"priority": 0, "attempts": 0, "enqueued_at": now, "finished_at": now}
    kept = range(rows // 50)
    create("KeptResult", [{"result_id": f"{n:032}", **result, **result_numbers} for n in kept])
    # What each server soon does by itself. SQLite gathers no statistics unasked.
    upkeep = {"postgresql": "VACUUM ANALYZE", "mysql": "ANALYZE TABLE wf_jobs"}
    if connection.vendor in upkeep:
        with connection.cursor() as cursor:
            cursor.execute(upkeep[connection.vendor])


def measure(client: Client, address: str, repeats: int) -> tuple[float, int]:
    """The median seconds, and the number of queries."""
    times = []
    for _ in range(repeats):
        with CaptureQueriesContext(connection) as queries:
            began = time.perf_counter()
            response = client.get(f"/admin/porch/{address}")
            times.append(time.perf_counter() - began)
        if response.status_code != 200:
            raise SystemExit(f"{address} answered {response.status_code}.")
    return statistics.median(times), len(queries)


def report(rows: int, repeats: int) -> bool:
    client = Client()
    user = apps.get_model("auth", "User").objects.create_superuser("operator")
    client.force_login(user)
    jobs = apps.get_model("porch", "Job").objects.count()
    print(f"{connection.display_name}, Django {django.__version__}, {jobs:,} jobs")
    quick = True
    for name, address in (PAGES | UNBOUNDED).items():
        seconds, queries = measure(client, address.format(deep_page=rows // 200), repeats)
        print(f"{name:30}{seconds * 1000:7,.0f} ms{queries:4} queries", flush=True)
        quick &= seconds < 1 or name in UNBOUNDED
    return quick


def main() -> int:
    parser = argparse.ArgumentParser(description="Time each admin page.")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if options.rows < SEED_ROWS + RUNNING or options.repeats < 1:
        parser.error(f"Use at least {SEED_ROWS + RUNNING} rows and 1 repeat.")
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    with tempfile.TemporaryDirectory() as folder:
        configure(folder)
        databases = setup_databases(verbosity=0, interactive=False, serialized_aliases=set())
        try:
            fill(options.rows)
            return 0 if report(options.rows, options.repeats) else 1
        finally:
            teardown_databases(databases, verbosity=0)


if __name__ == "__main__":
    sys.exit(main())
