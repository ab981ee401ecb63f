"""Kill, freeze and restart runners and cut their connections at random, then account for every job.

    python -m benchmarks.soak --seed 1 --seconds 60

DATABASE_URL chooses the server, and SQLite is the default. The run has a database of its own.
The seed fixes the faults and their order, but not where in its work each one catches a runner.
"""

import argparse
import json
import os
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import django
from django.conf import settings
from django.db import connection, connections, transaction
from django.test.utils import setup_databases, teardown_databases

from porch_django.wake import pokes
from tests.faults.proxy import Proxy
from tests.processes import Child, Children, database_url

LEASE = 2
DRAIN_SECONDS = 120
# Handlers of tests/faults/app/jobs.py, each with its arguments and its share of a batch.
ATOMIC = "write_with_retries"
BATCH: list[tuple[str, dict[str, object], int]] = [
    (ATOMIC, {}, 30),
    (ATOMIC, {"seconds": 0.02}, 2),
    ("mark", {}, 30),
    ("mark", {"seconds": 0.1}, 2),
    ("two_at_once", {"key": "soak"}, 2),
]


class Seat:
    """A place for one runner, with a line of its own to the database."""

    def __init__(self, children: Children, run_dir: Path, proxy: Proxy | None) -> None:
        porch = {"RUN_DIR": str(run_dir), "LEASE": LEASE, "POLL_INTERVAL": 1, "SHUTDOWN_GRACE": 1}
        url = proxy.url if proxy else database_url()
        self._env = {"FAULTS_PORCH": json.dumps(porch), "DATABASE_URL": url}
        self._children = children
        self.proxy = proxy
        self.runner = self._start()

    def _start(self) -> Child:
        # With no supervisor, a frozen runner wakes beside its successor, which is the harder case.
        command = ("runjobs", "--processes", 0)
        return self._children.manage(*command, settings="tests.faults.settings", env=self._env)

    def faults(self) -> dict[str, Callable[[float], object]]:
        """Each takes how long it should last."""
        faults: dict[str, Callable[[float], object]] = {
            "kill": lambda seconds: self._replace(signal.SIGKILL),
            "restart": lambda seconds: self._replace(signal.SIGTERM),
            "freeze": self._freeze,
        }
        if proxy := self.proxy:
            faults["cut"] = lambda seconds: proxy.cut()
            faults["outage"] = lambda seconds: _spell(proxy.go_down, proxy.restore, seconds)
            faults["stall"] = lambda seconds: _spell(proxy.stall, proxy.restore, seconds)
        return faults

    def _replace(self, number: int) -> None:
        self.runner.signal(number)
        self.runner = self._start()

    def _freeze(self, seconds: float) -> None:
        send = self.runner.signal
        _spell(lambda: send(signal.SIGSTOP), lambda: send(signal.SIGCONT), seconds)


def _spell(begin: Callable[[], None], end: Callable[[], None], seconds: float) -> None:
    begin()
    # From a thread: a frozen runner may hold the SQLite lock that the main one is waiting for.
    timer = threading.Timer(seconds, end)
    timer.daemon = True
    timer.start()


def rows(sql: str) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return list(cursor.fetchall())


def enqueue_batch(number: int, *, commit: bool) -> dict[str, str]:
    """Returns the kind of each job that now exists, by its name."""
    shapes = [(kind, arguments) for kind, arguments, count in BATCH for _ in range(count)]
    jobs = {f"{number}.{n}": shape for n, shape in enumerate(shapes)}
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.executemany(
            "INSERT INTO wf_jobs (kind, payload, attempts, not_before) VALUES (%s, %s, 0, 0)",
            [(kind, json.dumps({"name": name, **rest})) for name, (kind, rest) in jobs.items()],
        )
        pokes.send_on_commit(connections[connection.alias])
        transaction.set_rollback(not commit)
    return {name: kind for name, (kind, _) in jobs.items()} if commit else {}


def torment(seats: list[Seat], seed: int, seconds: float) -> tuple[dict[str, str], Counter[str]]:
    """Returns the jobs that were committed and the faults that were caused."""
    choose, jobs, caused = random.Random(seed), dict[str, str](), Counter[str]()
    deadline, batches = time.monotonic() + seconds, 0
    while time.monotonic() < deadline:
        for _ in range(choose.randint(2, 6)):
            time.sleep(choose.uniform(0, 0.5))
            batches += 1
            jobs |= enqueue_batch(batches, commit=choose.random() > 0.1)
        time.sleep(choose.uniform(0, 0.05))
        name, cause = choose.choice(list(choose.choice(seats).faults().items()))
        cause(choose.uniform(0, 2.5 * LEASE))
        caused[name] += 1
    return jobs, caused


def account(jobs: dict[str, str], journal: Path) -> tuple[dict[str, list[str]], int]:
    """Returns the jobs that broke each promise, and how many extra runs the plain ones had."""
    writes = Counter(text for (text,) in rows("SELECT text FROM app_note"))
    events = map(json.loads, journal.read_text().splitlines())
    # A frozen runner's job goes on after it has lost its slot, so "excess" is no fault here.
    starts = Counter(name for event, name, _ in events if event in ("start", "excess"))
    left = rows("SELECT state, payload, errors FROM wf_jobs")
    kept = {json.loads(payload)["name"] for _, payload, _ in left}
    return {
        "lost": [name for name in jobs if not (writes[name] or starts[name] or name in kept)],
        "doubled": [name for name, count in writes.items() if count > 1],
        "run despite a rollback": [name for name in writes + starts if name not in jobs],
        "failed": [str(row) for row in left if row[0] == "failed"],
        "unfinished": [str(row) for row in left if row[0] != "failed"],
    }, starts.total() - len(starts)


@contextmanager
def own_database() -> Iterator[None]:
    databases = setup_databases(verbosity=0, interactive=False, serialized_aliases=[])
    try:
        yield
    finally:
        teardown_databases(databases, verbosity=0)


def soak(seed: int, seconds: float, runners: int) -> bool:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="porch-soak-")))
        (folder / "journal").touch()
        settings.PORCH = {"RUN_DIR": folder / "host-0"}
        stack.enter_context(own_database())
        children = stack.enter_context(Children(folder, {"FAULTS_FOLDER": folder}, quiet=True))
        seats = []
        for n in range(runners):
            on_server = connection.vendor != "sqlite"
            proxy = stack.enter_context(Proxy(database_url())) if on_server else None
            seats.append(Seat(children, folder / f"host-{n % 2}", proxy))

        jobs, caused = torment(seats, seed, seconds)
        deadline = time.monotonic() + DRAIN_SECONDS
        unfinished = "SELECT 1 FROM wf_jobs WHERE state <> 'failed' LIMIT 1"
        while rows(unfinished) and time.monotonic() < deadline:
            time.sleep(0.1)
        broken, reruns = account(jobs, folder / "journal")
        broken["runners that ended unasked"] = [s.runner.log for s in seats if not s.runner.alive]
        logs = [child.log for child in children.started]
        broken["tracebacks"] = [log[log.index("Traceback") :] for log in logs if "Traceback" in log]

    atomic = list(jobs.values()).count(ATOMIC)
    print(f"{connection.vendor}, seed {seed}: {len(jobs):,} jobs, {atomic:,} of them atomic")
    print("faults:", ", ".join(f"{count} {name}" for name, count in sorted(caused.items())))
    print(f"takeovers: {''.join(logs).count('Took over')}; extra runs of plain jobs: {reruns}")
    for promise, cases in broken.items():
        print(f"{promise}: {len(cases)}", *(case[:2000] for case in cases[:3]), sep="\n    ")
    return not any(broken.values())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=60, help="How long faults go on.")
    parser.add_argument("--runners", type=int, default=4)
    options = parser.parse_args()
    if options.runners < 1 or not options.seconds > 0:
        parser.error("--runners and --seconds must be more than 0.")
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    # Unwind, so that the runners and the database go too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(0 if soak(options.seed, options.seconds, options.runners) else 1)


if __name__ == "__main__":
    main()
