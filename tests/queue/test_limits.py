from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from uuid import UUID

import pytest
from django.utils import timezone

from porch_django.db import dialects
from porch_django.jobs import Concurrency, Rate, enqueue, job
from porch_django.models import Job, Limit
from porch_django.queue import limit_repairs, limits, pruning
from porch_django.queue.claims import Ending, Outcome
from porch_django.queue.definitions import registry
from porch_django.queue.lifecycle import actions, finish, recover
from porch_django.support import clock
from porch_django.testing import drain, enqueued
from tests.queue.helpers import claim

pytestmark = pytest.mark.django_db


def sync(shop, n=0):
    pass


def succeed(held):
    finish.record(dialects.current(), [Outcome(held, Ending.SUCCEEDED)])
    limits.slots_freed(dialects.current(), [held.limit_id])


def test_concurrency_counts_by_key_across_runners_and_holds_up_nothing_else():
    handler = job(concurrency=Concurrency(2, key="{shop}"))(sync)
    ids = [handler.enqueue(shop).id for shop in "aaaaab"]
    other = job("other")(lambda: None).enqueue()
    assert [c.id for c in claim(1, runner_id=1)] == ids[:1]
    assert [c.id for c in claim(9, runner_id=2)] == [ids[1], ids[5], other.id]
    assert Job.objects.filter(state="waiting", attempts=0, limit_id__gt=0).count() == 3


def test_a_freed_slot_goes_to_the_held_job_of_highest_priority():
    handler = job(concurrency=Concurrency(1))(sync)
    handler.enqueue("a")
    (first,) = claim()
    handler.enqueue("b")
    urgent = handler.using(priority=1).enqueue("c")
    assert claim(5) == []
    succeed(first)
    assert [c.id for c in claim(5)] == [urgent.id]


def test_a_dead_runners_slot_comes_free():
    job(concurrency=Concurrency(1))(sync).enqueue_many([{"shop": "a"}] * 3)
    (lost,) = claim(3)
    recover.release(dialects.current(), 1, [lost.id], recover.CRASH)
    assert drain() == 3


def test_held_jobs_of_a_paused_queue_do_not_block_the_rest():
    handler = job(concurrency=Concurrency(1))(sync)
    for queue in ("a", "a", "a", "b"):
        handler.using(queue=queue).enqueue(queue)
    (first,) = claim(4)
    actions.pause("a")
    succeed(first)
    assert drain() == 1
    actions.resume("a")
    assert drain() == 2


def test_held_jobs_run_once_the_handler_loses_its_limit():
    job("sync", rate=Rate(1, per=3600))(sync).enqueue_many([{"shop": "a"}] * 4)
    assert drain() == 1
    registry._definitions.clear()
    job("sync")(sync)
    with clock.shifted(3_602_000):
        assert drain() == 3


def test_no_window_holds_more_starts_than_the_rate():
    starts = {"a": [], "b": []}

    @job(rate=Rate(3, per=timedelta(minutes=1), key="{shop}"), concurrency=Concurrency(1))
    def call(shop):
        starts[shop].append(dialects.current().now())

    call.enqueue_many({"shop": shop} for shop in "a" * 7 + "b" * 7)
    assert drain() == 2
    assert drain(until=timezone.now() + timedelta(minutes=3)) == 12
    for times in starts.values():
        assert min(times[n + 3] - times[n] for n in range(4)) >= 60_000


@pytest.mark.parametrize(("rate", "runs"), [(Rate(1, per=10), 2), (None, 2), (Rate(1, 86_400), 0)])
def test_jobs_do_not_wait_out_a_rate_that_the_code_no_longer_has(rate, runs):
    job("sync", rate=Rate(1, per=86_400))(sync).enqueue_many([{"shop": "a"}] * 3)
    assert drain() == 1
    job("sync", rate=rate)(sync)
    limit_repairs.repair(dialects.current(), dialects.current().now())
    assert drain(until=timezone.now() + timedelta(minutes=1)) == runs


def test_a_default_and_the_same_value_given_share_a_key():
    carrier = Enum("Carrier", {"POST": "post"})
    handler = job("book", concurrency=Concurrency(1, key="{by}"))(lambda by=carrier.POST: None)
    handler.enqueue_many([{}, {"by": carrier.POST}])
    enqueue("book", {"by": "post"})
    assert len(claim(3)) == 1


def test_a_payload_without_the_key_fails_as_a_mismatch():
    job("sync", concurrency=Concurrency(1, key="{shop}"))(sync)
    enqueue("sync", {})
    with pytest.raises(TypeError, match="missing 'shop'"):
        drain()


def test_only_limits_with_nothing_to_remember_are_pruned():
    job("slots", concurrency=Concurrency(1))(sync).enqueue("a")
    job("paced", rate=Rate(1, per=60))(sync).enqueue("a")
    drain()
    pruning.prune(dialects.current(), dialects.current().now())
    assert Limit.objects.get().kind == "paced"


class TestUnique:
    def test_a_run_stands_for_its_due_duplicates_only(self):
        handler = job(unique="{shop}")(sync)
        handler.enqueue_many({"shop": "a", "n": n} for n in range(600))
        handler.using(delay=60).enqueue("a", n=-1)
        handler.enqueue("b")
        assert drain() == 2
        assert enqueued(handler) == [{"shop": "a", "n": -1}]

    @pytest.mark.parametrize("template", ["{shop}{n}", "{shop}-{n}"])
    def test_values_that_only_run_together_alike_are_no_duplicates(self, template):
        handler = job(unique=template)(sync)
        for shop, n in [(1, 23), (12, 3), ("a-b", "c"), ("a", "b-c"), ("1", "23")]:
            handler.enqueue(shop, n)
        assert drain() == 4

    def test_a_key_may_format_its_value(self):
        handler = job(unique="{shop:%Y-%m}")(sync)
        handler.enqueue_many({"shop": date(2030, *day)} for day in [(1, 1), (1, 2), (2, 1)])
        assert drain() == 2

    @pytest.mark.parametrize("batch", [1, 2])
    def test_a_job_whose_arguments_do_not_fit_stands_for_no_duplicate(self, batch):
        handler = job("sync", unique="{shop}")(sync)
        enqueue("sync", {"shop": "a", "old": 1})
        handler.enqueue("a")
        claim(batch)
        assert Job.objects.count() == 2

    def test_duplicates_in_one_batch_merge(self):
        job(unique=True)(sync).enqueue_many({"shop": shop} for shop in "aabab")
        assert len(claim(4)) == Job.objects.count() == 2

    def test_a_duplicate_that_arrives_during_the_run_runs_too(self):
        handler = job(unique=True)(sync)
        handler.enqueue("a")
        claim()
        handler.enqueue("a")
        assert drain() == 1

    def test_duplicates_are_alike_in_value_however_the_call_was_written(self):
        handler = job("sync", unique=True)(sync)
        handler.enqueue({"x": 1, "y": 2})
        handler.enqueue(n=0, shop={"y": 2, "x": 1})
        enqueue("sync", {"shop": {"x": 1, "y": 2}})
        handler.enqueue({"x": 1, "y": 2}, n=False)
        job("other", unique=True)(sync).enqueue({"x": 1, "y": 2})
        assert drain() == 3

    @pytest.mark.parametrize(
        "default",
        [Decimal("1.5"), UUID(int=1), date(2026, 1, 2), timedelta(1), [{"at": datetime.min}]],
        ids=repr,
    )
    def test_a_default_of_any_type_and_the_same_value_given_are_duplicates(self, default):
        handler = job("sync", unique=True)(lambda value=default: None)
        handler.enqueue_many([{}, {"value": default}, {"value": str(default)}])
        assert drain() == 2

    def test_with_concurrency_duplicates_wait_and_then_merge(self):
        handler = job(unique="{shop}", concurrency=Concurrency(1, key="{shop}"))(sync)
        handler.enqueue("a")
        (first,) = claim()
        handler.enqueue_many([{"shop": "a"}] * 3)
        assert claim(3) == []
        succeed(first)
        assert drain() == 1
        assert not Job.objects.exists()


def hold_two():
    """Of three jobs under a limit of one, the first succeeds and the limit holds the others."""
    job("sync", concurrency=Concurrency(1))(sync).enqueue_many({"shop": n} for n in range(3))
    [first] = claim(3)
    succeed(first)
    assert Job.objects.filter(limit_id__gt=0).count() == 2


def test_the_sweep_frees_jobs_whose_limit_is_gone():
    hold_two()
    Limit.objects.all().delete()
    assert drain() == 2


@pytest.mark.parametrize("fault", ["gone", "a day ahead"])
def test_a_chore_frees_them_while_another_limit_is_in_use(fault):
    db = dialects.current()
    hold_two()
    tomorrow = db.now() + 24 * 3600 * 1000
    if fault == "gone":
        Limit.objects.all().delete()
    Limit.objects.update(review_at=tomorrow)
    Limit.objects.create(id=1, kind="other", rule="rate", next_start=tomorrow, review_at=tomorrow)
    limit_repairs.repair(db, db.now())
    assert drain() == 2
    assert Limit.objects.get(pk=1).review_at == tomorrow


def test_a_limit_with_an_unknown_rule_holds_nothing():
    hold_two()
    Limit.objects.update(rule="quota")
    assert drain() == 2
