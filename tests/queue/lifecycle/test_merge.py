"""Which arguments the run of a `unique` job gets."""

import pytest

from porch_django.jobs import Concurrency, current, enqueue, job
from porch_django.models import Job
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
