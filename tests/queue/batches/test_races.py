"""A batch beside other connections' open transactions, and beside a runner."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from django.db import connection, transaction

from porch_django import jobs
from porch_django.db import dialects
from porch_django.jobs import BatchStatus, current, job
from porch_django.models import Job
from porch_django.queue.batches import settling
from porch_django.queue.lifecycle import finish
from porch_django.testing import drain
from tests.queue.helpers import claim, execute
from tests.waiting import wait_for

pytestmark = pytest.mark.django_db(transaction=True)
with_row_locks = pytest.mark.skipif(connection.vendor == "sqlite", reason="needs two writers")


@contextmanager
def uncommitted(work, commit=True):
    """Another connection does the work, and ends its transaction after the block."""
    done, leave = threading.Event(), threading.Event()

    def run():
        try:
            with transaction.atomic():
                work()
                done.set()
                leave.wait(30)
                transaction.set_rollback(not commit)
        finally:
            done.set()
            connection.close()

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(run)
        done.wait(30)
        try:
            yield
        finally:
            leave.set()
            future.result()


@with_row_locks
def test_an_add_that_has_yet_to_commit_keeps_the_batch_running(app):
    batch = app.create(1)
    with uncommitted(lambda: batch.add([app.part.prepare(1)])):
        assert drain() == 1
        assert batch.status() == BatchStatus("running", 1, 0, 1, 0, 0)
    drain()
    assert (app.ran, app.called) == ([0, 1], [("success", "succeeded")])


@with_row_locks
def test_a_retry_that_has_yet_to_commit_keeps_the_batch_from_failing(app):
    app.broken.add(0)
    batch = app.create(2)
    finish.record(dialects.current(), [execute(held) for held in claim()])
    app.broken.clear()
    with uncommitted(batch.retry):
        assert drain() == 1
    drain()
    assert app.called == [("success", "succeeded")]


@with_row_locks
def test_the_sweep_ends_a_batch_after_an_add_has_rolled_back(app):
    db, batch = dialects.current(), app.create(1)
    with uncommitted(lambda: batch.add([app.part.prepare(1)]), commit=False):
        drain()
    assert settling.survey(db).finished == [batch.id]
    assert settling.settle(db, batch.id)
    assert batch.status() == BatchStatus("succeeded", 1, 0, 1, 0, 0)


@with_row_locks
def test_an_open_add_holds_up_no_other_add_and_no_discard(app):
    batch = app.create(1)
    with uncommitted(lambda: batch.add([app.part.prepare(1)])):
        jobs.discard(Job.objects.get().pk)
        batch.add([app.part.prepare(2)])
        assert batch.status() == BatchStatus("running", 2, 1, 0, 0, 1)
    assert batch.status() == BatchStatus("running", 3, 2, 0, 0, 1)


@with_row_locks
def test_of_two_last_members_that_overlap_the_later_commit_ends_the_batch(app):
    batch = app.create(2)
    first, second = Job.objects.values_list("pk", flat=True)
    with uncommitted(lambda: jobs.discard(first)):
        jobs.discard(second)
        assert batch.status().state == "running"
    assert batch.status() == BatchStatus("failed", 2, 0, 0, 0, 2)


def test_an_atomic_members_transaction_never_touches_its_batch(app):
    handler, statements = job("atomic", atomic=True)(lambda: None), []
    app.create([handler.prepare()])
    [held] = claim()
    with connection.execute_wrapper(
        lambda run, sql, *rest: statements.append(sql) or run(sql, *rest)
    ):
        execute(held)
    assert not Job.objects.exists()
    assert not [sql for sql in statements if "batch" in sql]


def test_a_runner_takes_a_batch_of_every_sort_of_member_to_its_callback(app, start_runner):
    @job("atomic", atomic=True)
    def atomic():
        current().batch.add([app.part.prepare(1)])

    @job("async")
    async def awaited():
        await current().batch.aadd([atomic.prepare()])

    start_runner()
    batch = app.create([awaited.prepare(), atomic.prepare()])
    assert wait_for(lambda: app.called) == [("success", "succeeded")]
    assert batch.status() == BatchStatus("succeeded", 5, 0, 5, 0, 0)
