import re
import uuid
from datetime import timedelta

import pytest
from asgiref.sync import async_to_sync
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from porch_django import jobs, models
from porch_django.db import dialects
from porch_django.jobs import Batch, BatchStatus, current, job
from porch_django.models import Job
from porch_django.queue import pruning
from porch_django.queue.batches import counts, members, settling
from porch_django.queue.lifecycle import finish
from porch_django.support import clock
from porch_django.testing import drain, enqueued
from tests.queue.helpers import claim, execute

pytestmark = pytest.mark.usefixtures("db")

SUCCESS, FAILURE = ("success", "succeeded"), ("failure", "failed")


def member(n):
    return Job.objects.filter(kind="part").order_by("pk")[n].pk


def test_on_success_follows_the_last_member(app):
    batch = app.create(3)
    assert Batch.get(batch.id).status() == BatchStatus("running", 3, 3, 0, 0, 0)
    for held in claim(3):
        assert enqueued(app.callback) == []
        finish.record(dialects.current(), [execute(held)])
    assert batch.status() == BatchStatus("succeeded", 3, 0, 3, 0, 0)
    assert drain() == 1
    assert app.called == [SUCCESS]


def test_each_callback_comes_once_however_often_members_are_retried(app):
    app.broken.add(1)
    batch = app.create(3)
    for _ in range(2):
        drain(raise_errors=False)
        assert batch.status() == BatchStatus("failed", 3, 0, 2, 1, 0)
        assert batch.retry() == 1
        assert batch.status() == BatchStatus("running", 3, 1, 2, 0, 0)
    app.broken.clear()
    drain()
    assert app.called == [FAILURE, SUCCESS]


def test_an_empty_batch_succeeds_at_once(app):
    assert app.create(0).status() == BatchStatus("succeeded", 0, 0, 0, 0, 0)
    assert enqueued(app.callback) == [{"word": "success"}]


def test_a_member_keeps_its_batch_running_by_adding_to_it(app):
    batch = app.create([app.part.prepare(0, then=3)])
    drain()
    assert batch.status() == BatchStatus("succeeded", 4, 0, 4, 0, 0)
    assert (app.ran, app.called) == ([0, 1, 2, 3], [SUCCESS])
    with pytest.raises(ValueError, match="has succeeded"):
        batch.add([app.part.prepare(9)])
    assert not batch.discard()


def test_adding_to_a_failed_batch_makes_it_run_again(app):
    app.broken.add(0)
    batch = app.create(1)
    drain(raise_errors=False)
    assert (batch.add([]), batch.status().state) == (0, "failed")
    assert (batch.add([app.part.prepare(1)]), batch.status().state) == (1, "running")
    drain()
    assert batch.status() == BatchStatus("failed", 2, 0, 1, 1, 0)
    assert app.called == [FAILURE]


def test_a_member_that_is_discarded_or_expires_did_not_succeed(app):
    discarded = app.create(1)
    jobs.discard(member(0))
    assert discarded.status() == BatchStatus("failed", 1, 0, 0, 0, 1)
    expired = app.create([app.part.using(expires=1).prepare(0), app.part.prepare(1)])
    with clock.shifted(2000):
        drain()
    assert expired.status() == BatchStatus("failed", 2, 0, 1, 0, 1)
    assert app.called == [FAILURE, FAILURE]


def test_discarding_takes_members_in_every_state_and_calls_nothing(app):
    db = dialects.current()
    app.broken.update({0, 1})
    batch = app.create(3)
    failed, running = claim(2)
    finish.record(db, [execute(failed)])
    assert batch.discard()
    assert batch.status() == BatchStatus("discarded", 3, 1, 0, 0, 2)
    finish.record(db, [execute(running)])
    assert batch.status() == BatchStatus("discarded", 3, 0, 0, 0, 3)
    assert not Job.objects.exists()
    with pytest.raises(ValueError, match="was discarded"):
        batch.add([app.part.prepare(9)])


def test_nothing_joins_by_accident(app):
    seen = []

    @job("bystander")
    def bystander():
        seen.append(current().batch)

    @job("parent", on_failure=bystander, max_attempts=1)
    def parent():
        bystander.enqueue()
        raise RuntimeError

    batch = app.create([parent.prepare()])
    drain(raise_errors=False)
    assert (seen, batch.status().total) == ([None, None], 1)


def test_a_unique_callback_runs_for_each_batch(app):
    seen = []

    @job("report", unique=True)
    def report():
        seen.append(current().batch)

    batches = [Batch.create("empty", [], on_success=report.prepare()) for _ in range(2)]
    drain()
    assert seen == batches


def test_a_callbacks_delay_counts_from_the_end_of_the_batch(app):
    later = app.callback.using(delay=60, queue="reports").prepare("success")
    Batch.create("slow", [app.part.using(delay=600).prepare(0)], on_success=later)
    assert drain(until=timezone.now() + timedelta(seconds=630)) == 1
    assert Job.objects.get().queue == "reports"
    assert drain(until=timezone.now() + timedelta(seconds=690)) == 1


def test_members_and_callbacks_get_the_meta_of_the_call(app, configure):
    configure(JOB_MIDDLEWARE=["porch_django.job_middleware.Locale"])
    with timezone.override("Asia/Tokyo"):
        app.create(1)
    meta = Job.objects.get().meta
    finish.record(dialects.current(), [execute(held) for held in claim()])
    assert "Tokyo" in meta
    assert Job.objects.get(kind="callback").meta == meta


def test_a_batch_is_written_whole_or_not_at_all(app):
    @job("single", unique=True)
    def single():
        pass

    with pytest.raises(ValueError, match="single is unique"):
        app.create([*map(app.part.prepare, range(2001)), single.prepare()])
    with transaction.atomic():
        batch = app.create(2)
        transaction.set_rollback(True)
    assert not (Job.objects.exists() or models.Batch.objects.exists())
    with pytest.raises(ValueError, match="never committed"):
        batch.status()


def test_bad_input_is_named(app):
    one = app.part.prepare(1)
    for error, words, args, options in [
        (TypeError, "name comes first", ([one], []), {}),
        (ValueError, "1 to 255", ("x" * 256, []), {}),
        (TypeError, "list or a generator", ("a", one), {}),
        (TypeError, "Each member .* not be a dict", ("a", [{"n": 1}]), {}),
        (TypeError, "on_success .* not be a Handler", ("a", []), {"on_success": app.callback}),
    ]:
        with pytest.raises(error, match=words):
            Batch.create(*args, **options)
    assert not models.Batch.objects.exists()


def test_get_takes_an_id_as_a_column_or_a_url_gives_it_back(app):
    batch = app.create(1)
    for given in (uuid.UUID(batch.id), str(uuid.UUID(batch.id)), f" {batch.id.upper()}\n"):
        assert Batch.get(given) == batch
    for unknown in (None, "", "0" * 32, "\0", "é" * 32):
        assert Batch.get(unknown) is None


def test_the_async_forms(app):
    @job("spawn")
    async def spawn():
        await current().batch.aadd([app.part.prepare(0)])

    async def from_a_query():
        async for pk in Job.objects.filter(kind="spawn").values_list("pk", flat=True):
            for _ in range(501):
                yield app.part.prepare(pk)

    async def use():
        first = await Batch.acreate("first", [spawn.prepare()])
        second = await Batch.acreate("second", from_a_query())
        assert (await second.aretry(), await second.adiscard()) == (0, True)
        assert await second.astatus() == BatchStatus("discarded", 501, 0, 0, 0, 501)
        return await Batch.aget(first.id)

    batch = async_to_sync(use)()
    drain()
    assert batch.status() == BatchStatus("succeeded", 2, 0, 2, 0, 0)


@pytest.mark.parametrize(
    "commits", [False, pytest.param(True, marks=pytest.mark.django_db(transaction=True))]
)
def test_eager_batches_run_in_the_caller(app, configure, commits):
    configure(EAGER=True)
    batch = app.create([app.part.prepare(0, then=1), app.part.prepare(5)])
    assert batch.status() == BatchStatus("succeeded", 3, 0, 3, 0, 0)
    app.create(0)
    app.broken.add(0)
    with pytest.raises(jobs.GiveUp):
        app.create(2)
    assert app.called == [SUCCESS, SUCCESS, FAILURE]


def test_every_end_makes_the_waiter_due(app):
    waiter = Job.objects.filter(pk=jobs.enqueue("waiter").id)
    app.broken.add(0)
    batch = Batch(members.create("a", [app.part.prepare(0)], waiter_id=waiter.get().pk))
    for end in (
        lambda: drain(raise_errors=False),
        lambda: drain(raise_errors=False),
        batch.discard,
    ):
        waiter.update(not_before=2**60)
        batch.retry()
        assert waiter.get().not_before
        end()
        assert not waiter.get().not_before


def test_a_batch_is_kept_while_a_job_may_ask_about_it(app, configure):
    db = dialects.current()
    configure(RESULT_RETENTION=60)

    def kept(after):
        pruning.prune(db, db.now() + after * 1000)
        return set(models.Batch.objects.values_list("name", flat=True))

    app.broken.add(0)
    later = app.callback.using(delay=3600).prepare("success")
    Batch.create("done", [app.part.prepare(1)])
    Batch.create("running", [app.part.using(delay=3600).prepare(1)])
    Batch.create("failed member", [app.part.prepare(0)])
    Batch.create("callback", [], on_success=later)
    members.create("waiter", [], waiter_id=jobs.enqueue("waiter").id)
    drain(raise_errors=False)
    assert len(kept(after=30)) == 5
    assert kept(after=90) == {"running", "failed member", "callback", "waiter"}
    for pk in Job.objects.values_list("pk", flat=True):
        jobs.discard(pk)
    assert kept(after=90) == set()
    assert not models.BatchCount.objects.exists()


def test_folding_counts_changes_no_figure(app):
    db, batch = dialects.current(), app.create(1)
    jobs.discard(member(0))
    for n in range(counts.MOST_COUNTS):
        batch.add([app.part.prepare(n)])
    assert settling.survey(db).cluttered == [batch.id]
    counts.fold(db, batch.id)
    assert models.BatchCount.objects.count() == 1
    assert batch.status() == BatchStatus("running", 51, 50, 0, 0, 1)


def test_members_are_written_as_their_generator_goes_and_it_may_query(app):
    total, unwritten = 12_000, []

    def parts():
        for n in range(total):
            if n % 2000 == 0:
                unwritten.append(n - Job.objects.count())
            yield app.part.prepare(n)

    assert app.create(parts()).status().pending == total
    assert max(unwritten) <= 5000


def test_a_plain_job_makes_no_query_about_batches_or_steps(app):
    app.part.enqueue(0)
    with CaptureQueriesContext(connection) as queries:
        assert drain() == 1
    assert queries
    assert not [query for query in queries if re.search("wf_batch|wf_steps", query["sql"])]
