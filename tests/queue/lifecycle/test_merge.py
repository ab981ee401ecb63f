"""Which arguments the run of a `unique` job gets."""

import pytest

from porch_django.db import dialects
from porch_django.jobs import Concurrency, current, enqueue, job
from porch_django.models import Job
from porch_django.queue.claims import Ending, Outcome
from porch_django.queue.lifecycle import actions, finish, merge, recover
from porch_django.support import clock
from porch_django.testing import drain, enqueued
from tests.queue.helpers import claim

pytestmark = pytest.mark.django_db


@pytest.fixture
def runs():
    return []


def repricer(runs, fail_at=None, **options):
    @job("reprice", unique="{sku}", backoff=60, **options)
    def reprice(sku, price, shop=None):
        runs.append((price, current().attempt))
        if price == fail_at:
            raise OSError

    return reprice


@pytest.mark.parametrize("priorities", [(0, 0, 0), (9, 0, 0), (0, 9, 0), (0, 0, 9)])
def test_the_run_has_the_newest_arguments(runs, priorities):
    reprice = repricer(runs)
    for price, priority in zip((10, 20, 30), priorities, strict=True):
        reprice.using(priority=priority).enqueue("a", price)
    drain()
    assert runs == [(30, 1)]


@pytest.mark.parametrize("batch", [1, 2, 5])
def test_the_row_has_them_too_so_that_a_crash_loses_nothing(runs, batch):
    repricer(runs).enqueue_many({"sku": "a", "price": price} for price in (10, 20, 30))
    [held] = claim(batch)
    row = Job.objects.get()
    assert (row.pk, row.state, row.claim) == (held.id, "running", held.token)
    assert "30" in row.payload


def test_the_run_keeps_the_place_in_line_of_the_first(runs):
    reprice = repricer(runs)
    for sku, price in [("a", 10), ("b", 15), ("a", 20)]:
        reprice.enqueue(sku, price)
    drain()
    assert runs == [(20, 1), (15, 1)]


def test_a_retry_takes_newer_arguments_and_keeps_its_count_of_attempts(runs):
    reprice = repricer(runs, fail_at=10)
    reprice.enqueue("a", 10)
    drain(raise_errors=False)
    reprice.enqueue("a", 20)
    with clock.shifted(61_000):
        drain()
    assert runs == [(10, 1), (20, 2)]


def test_a_retry_that_is_not_yet_due_does_not_undo_a_newer_run(runs):
    reprice = repricer(runs, fail_at=10)
    reprice.enqueue("a", 10)
    drain(raise_errors=False)
    reprice.enqueue("a", 20)
    drain()
    assert (runs, Job.objects.count()) == ([(10, 1), (20, 1)], 0)


def test_a_snoozed_duplicate_does_not_later_run_with_its_old_arguments(runs):
    reprice = repricer(runs)
    reprice.enqueue("a", 10)
    finish.record(dialects.current(), [Outcome(*claim(), Ending.SNOOZED, delay=60)])
    reprice.enqueue("a", 20)
    drain()
    assert (runs, Job.objects.count()) == ([(20, 1)], 0)


def test_arguments_that_were_taken_over_still_count_as_the_newest(runs):
    reprice = repricer(runs, fail_at=30)
    reprice.enqueue("a", 10)
    reprice.using(delay=30).enqueue("a", 20)
    reprice.enqueue("a", 30)
    drain(raise_errors=False)
    with clock.shifted(61_000):
        drain(raise_errors=False)
    assert [price for price, _ in runs] == [30, 30]


def test_a_newer_duplicate_that_only_newer_code_can_run_is_not_lost(runs):
    repricer(runs).enqueue("a", 10)
    enqueue("reprice", {"sku": "a", "price": 20, "currency": "EUR"})
    claim()
    assert enqueued("reprice") == [{"sku": "a", "price": 20, "currency": "EUR"}]


def test_newer_arguments_never_run_under_the_limit_of_older_ones(runs):
    reprice = repricer(runs, concurrency=Concurrency(1, key="{shop}"))
    reprice.enqueue("other", 1, shop="busy")
    claim()
    reprice.enqueue("a", 10, shop="idle")
    reprice.enqueue("a", 20, shop="busy")
    drain()
    assert runs == [(10, 1)]
    assert enqueued(reprice) == [{"sku": "a", "price": 20, "shop": "busy"}]


@pytest.fixture
def claim_unmerged(monkeypatch):
    """Claim as a runner that freezes just before it merges."""

    def claim_unmerged():
        with monkeypatch.context() as patch:
            patch.setattr(merge, "_fits", lambda claim: False)
            return claim()

    return claim_unmerged


@pytest.mark.parametrize("meanwhile", ["waits", "runs elsewhere", "has succeeded"])
def test_a_runner_that_lost_its_claim_merges_nothing(runs, claim_unmerged, meanwhile):
    reprice, db = repricer(runs), dialects.current()
    ref = reprice.enqueue("a", 10)
    stale = claim_unmerged()
    recover.release(db, 1, [ref.id], recover.CRASH)
    if meanwhile == "runs elsewhere":
        claim(runner_id=2)
    elif meanwhile == "has succeeded":
        drain()
    reprice.enqueue("a", 20)
    before = list(Job.objects.order_by("pk").values())
    merge.merge_duplicates(db, stale)
    assert list(Job.objects.order_by("pk").values()) == before
    drain()
    assert runs[-1] == (20, 1)


def test_a_cancelled_claim_takes_no_duplicate_with_it(runs, claim_unmerged):
    reprice = repricer(runs)
    reprice.enqueue("a", 10)
    held = claim_unmerged()
    actions.cancel(Job.objects.all())
    reprice.enqueue("a", 20)
    merge.merge_duplicates(dialects.current(), held)
    assert enqueued(reprice) == [{"sku": "a", "price": 20}]


def test_a_cancelled_duplicate_stands_for_no_other(runs):
    reprice = repricer(runs)
    reprice.enqueue("a", 10)
    Job.objects.filter(pk=reprice.enqueue("a", 20).id).update(cancelled=True)
    drain(raise_errors=False)
    assert runs == [(10, 1)]
