import asyncio
import multiprocessing
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from porch_django.cache import FifoCache
from tests.waiting import wait_for

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

THREADS = 32
MAX_ENTRIES, MAX_BYTES = 20, 600


@pytest.fixture
def pool():
    """Threads that switch as often as they can, so that races show."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    with ThreadPoolExecutor(THREADS) as executor:
        yield executor
    sys.setswitchinterval(interval)


def passes_in_a_fork(check):
    child = multiprocessing.get_context("fork").Process(target=check)
    child.start()
    child.join(15)
    child.kill()
    return child.exitcode == 0


def assert_whole(cache):
    entries = cache._store.entries.values()
    assert cache.stats()["bytes"] == sum(entry[2] for entry in entries) <= MAX_BYTES
    assert len(entries) <= MAX_ENTRIES


@pytest.mark.only("fifo")
@pytest.mark.posix
def test_mixed_calls_at_capacity_keep_totals_and_bounds_even_across_forks(make, pool):
    cache, stop = make(MAX_ENTRIES=MAX_ENTRIES, MAX_BYTES=MAX_BYTES), threading.Event()
    # Apart, since `clear` and eviction would rightly lose a total.
    totals = FifoCache("totals", {})
    totals.set("total", 0, None)

    async def work(seed):
        dice, rounds = random.Random(seed), 0
        while rounds < 100 or not stop.is_set():
            key = dice.randrange(60)
            cache.set(key, "x" * key)
            assert cache.get(key) in (None, "x" * key)
            cache.delete(dice.randrange(200))
            if dice.random() < 0.01:
                cache.clear()
            totals.incr("total", 3)
            await totals.aincr("total", 2)
            await totals.adecr("total", 4)
            stats = cache.stats()
            assert stats["entries"] <= MAX_ENTRIES and 0 <= stats["bytes"] <= MAX_BYTES
            rounds += 1
        return rounds

    def in_child():
        assert_whole(cache)
        with ThreadPoolExecutor(1) as fresh:
            assert fresh.submit(cache.get_or_set, "child", lambda: "v").result() == "v"

    workers = [pool.submit(asyncio.run, work(seed)) for seed in range(THREADS)]
    try:
        wait_for(lambda: cache.stats()["evictions"])
        assert all(passes_in_a_fork(in_child) for _ in range(5))
    finally:
        stop.set()
    rounds = sum(worker.result() for worker in workers)
    assert totals.get("total") == rounds
    assert sum(cache.stats()[count] for count in ["hits", "misses"]) == rounds
    assert_whole(cache)


def test_one_add_wins_each_key(cache, pool):
    together, keys = threading.Barrier(THREADS), 300 if isinstance(cache, FifoCache) else 10

    async def race():
        together.wait()
        return sum([cache.add(key, []) + await cache.aadd(-key, []) for key in range(1, keys + 1)])

    assert sum(pool.map(lambda _: asyncio.run(race()), range(THREADS))) == 2 * keys


@pytest.mark.posix
def test_a_child_does_not_wait_for_its_parents_computation(cache, pool):
    release = threading.Event()
    leader = pool.submit(cache.get_or_set, "k", lambda: release.wait(30) and "parent")
    wait_for(lambda: cache._store.computations.attached)

    def in_child():
        assert cache.get_or_set("k", lambda: "child") == "child"

    passed = passes_in_a_fork(in_child)
    release.set()
    assert passed
    assert leader.result() == ("parent" if isinstance(cache, FifoCache) else "child")
