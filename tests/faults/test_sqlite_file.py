"""The test's own connection would keep the log in place, so these use a database of their own."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from django.db import connection

from tests.faults.site import only_on
from tests.waiting import wait_for

pytestmark = [pytest.mark.slow, only_on("sqlite")]
INSERT = "INSERT INTO wf_jobs (kind, payload, attempts, not_before) VALUES (?, ?, 0, 0)"


def make(path):
    connection.ensure_connection()
    with closing(sqlite3.connect(path)) as copy:
        connection.connection.backup(copy)
    return path


def run(path, sql, *params):
    with closing(sqlite3.connect(path, isolation_level=None, timeout=20)) as own:
        return own.execute(sql, params).fetchall()


def start(site, path, count):
    env = {"DATABASE_URL": f"sqlite:///{path}"}
    return site.runner("--processes", count, "--threads", 1, env=env, POLL_INTERVAL=0.1)


def write(path, name):
    run(path, INSERT, "write", f'{{"name": "{name}"}}')
    wait_for(lambda: (name,) in run(path, "SELECT text FROM app_note"), 15, f"the note {name}")


@pytest.mark.parametrize("count", [0, 1])
def test_a_job_that_copies_the_database_loses_nothing(site, count):
    path = make(site.folder / "own.sqlite3")
    run(path, INSERT, "copy_database", '{"name": "backup"}')
    runner = start(site, path, count)
    site.started("backup")
    for name in "abc":
        write(path, name)
    run(path, INSERT, "unknown", "{}")
    assert runner.stop() == 0
    assert not Path(f"{path}-wal").exists()
    assert run(path, "SELECT kind FROM wf_jobs") == [("unknown",)]
    assert run(path, "PRAGMA integrity_check") == [("ok",)]


def test_a_runner_follows_a_file_that_is_replaced(site):
    path, other = make(site.folder / "own.sqlite3"), make(site.folder / "other.sqlite3")
    start(site, path, 0)
    write(path, "before")
    for suffix in ("-wal", "-shm"):
        Path(f"{path}{suffix}").unlink()
    other.replace(path)
    write(path, "after")
    assert run(path, "SELECT text FROM app_note") == [("after",)]
