import asyncio
import threading

import pytest
from asgiref.sync import sync_to_async

from porch_django.cache import stampede
from tests.waiting import wait_for

pytestmark = pytest.mark.timeout(20)  # Under MAX_WAIT, so that no deadlock is saved by it.

CALLERS = 8


def under_way(cache):
    return sum(map(len, cache._store.computations.attached.values()))


@pytest.mark.parametrize("timeout", [60, 0])
def test_threads_and_event_loops_share_one_computation(make, pool, waiters, timeout):
    runs = []

    def compute():
        runs.append(1)
        wait_for(lambda: len(waiters) == CALLERS - 1)
        return ["value"]

    def call(number):
        if number % 2:
            return asyncio.run(make().aget_or_set("k", compute, timeout))
        return make().get_or_set("k", compute, timeout)

    results = list(pool.map(call, range(CALLERS)))
    assert (runs, results) == ([1], [["value"]] * CALLERS)
    assert len(set(map(id, results))) == CALLERS
    assert not make()._store.computations.attached


@pytest.mark.parametrize("form", ["sync", "async"])
def test_no_caller_waits_for_more_than_one_failure(cache, pool, waiters, form):
    runs, together = [], threading.Barrier(CALLERS - 1, timeout=5)

    def call(number):
        def compute():
            runs.append(number)
            if len(runs) == 1:
                wait_for(lambda: len(waiters) == CALLERS - 1)
            else:
                together.wait()  # Breaks if the waiters take turns.
            raise KeyError(number)

        if form == "sync":
            return cache.get_or_set("k", compute)
        return asyncio.run(cache.aget_or_set("k", compute))

    calls = [pool.submit(call, number) for number in range(CALLERS)]
    assert [call.exception().args for call in calls] == [(n,) for n in range(CALLERS)]
    assert len(waiters) == CALLERS - 1


def test_an_error_reaches_only_its_own_caller(cache, pool, waiters):
    runs = []

    def compute():
        runs.append(1)
        if len(runs) == 1:
            wait_for(lambda: len(waiters) == CALLERS - 1)
            raise KeyError
        return "value"

    calls = [pool.submit(cache.get_or_set, "k", compute) for _ in range(CALLERS)]
    assert [call.result() for call in calls if not call.exception()] == ["value"] * (CALLERS - 1)
    assert cache.get("k") == "value"
    assert not cache._store.computations.attached


def test_a_computation_may_use_the_cache_and_its_own_key(cache):
    def compute():
        cache.set("other", cache.get_or_set("inner", lambda: 1))
        return cache.get_or_set("k", lambda: 2)

    assert cache.get_or_set("k", compute) == 2
    assert cache.get_many(["other", "inner"]) == {"other": 1, "inner": 1}


def test_a_value_set_during_the_computation_wins(cache):
    assert cache.get_or_set("k", lambda: cache.set("k", "newer") or "older") == "newer"


def test_computations_that_need_each_other_do_not_deadlock(cache, pool):
    together = threading.Barrier(3)

    def call(key, needed):
        def compute():
            together.wait()
            return cache.get_or_set(needed, lambda: "end")

        return cache.get_or_set(key, compute)

    assert list(pool.map(call, "abc", "bca")) == ["end"] * 3


def test_nested_computations_share_an_inner_one(cache, pool, waiters):
    def inner():
        return wait_for(lambda: len(waiters) == CALLERS - 1)

    def call(key):
        return cache.get_or_set(key, lambda: cache.get_or_set("inner", inner))

    assert list(pool.map(call, range(CALLERS))) == [True] * CALLERS


@pytest.mark.parametrize("form", ["sync", "async"])
def test_a_stuck_leader_is_replaced(cache, pool, monkeypatch, form):
    monkeypatch.setattr(stampede, "MAX_WAIT", 0.01)
    release = threading.Event()
    stuck = pool.submit(cache.get_or_set, "k", lambda: release.wait(10))
    wait_for(lambda: under_way(cache))
    if form == "sync":
        assert cache.get_or_set("k", lambda: "mine") == "mine"
    else:
        assert asyncio.run(cache.aget_or_set("k", lambda: "mine")) == "mine"
    release.set()
    assert stuck.result() == "mine"
    assert not under_way(cache)


def test_a_leader_known_to_be_stuck_gains_no_waiters(cache, pool, waiters, monkeypatch):
    release = threading.Event()
    pool.submit(cache.get_or_set, "k", lambda: release.wait(10))
    wait_for(lambda: under_way(cache))
    monkeypatch.setattr(stampede, "MAX_WAIT", -1)
    assert (cache.get_or_set("k", lambda: "mine"), waiters) == ("mine", [])
    release.set()


@pytest.mark.parametrize(("cancelled", "expected_runs"), [(0, 2), (1, 1)], ids=["leader", "waiter"])
def test_cancelling_one_task_leaves_the_others_their_value(
    cache, waiters, cancelled, expected_runs
):
    runs, release = [], asyncio.Event()

    async def compute():
        runs.append(1)
        await release.wait()
        return "value"

    async def main():
        tasks = [asyncio.create_task(cache.aget_or_set("k", compute))]
        await asyncio.to_thread(wait_for, lambda: runs)
        tasks += [asyncio.create_task(cache.aget_or_set("k", compute)) for _ in range(CALLERS - 1)]
        await asyncio.to_thread(wait_for, lambda: len(waiters) == CALLERS - 1)
        victim = tasks.pop(cancelled)
        victim.cancel()
        await asyncio.wait([victim])
        release.set()
        return await asyncio.gather(*tasks)

    assert asyncio.run(main()) == ["value"] * (CALLERS - 1)
    assert len(runs) == expected_runs


@pytest.mark.parametrize("through", ["task", "thread"])
def test_an_async_computation_may_ask_for_its_own_key(cache, through):
    async def compute():
        again = cache.aget_or_set if through == "task" else sync_to_async(cache.get_or_set)
        return await asyncio.create_task(again("k", lambda: "inner"))

    assert asyncio.run(cache.aget_or_set("k", compute)) == "inner"


def test_a_sync_call_never_blocks_the_loop_that_the_leader_needs(cache):
    started = asyncio.Event()

    async def compute():
        started.set()
        return await asyncio.sleep(0, "async")

    async def main():
        leader = asyncio.create_task(cache.aget_or_set("k", compute))
        await started.wait()
        return cache.get_or_set("k", lambda: "sync"), await leader

    assert asyncio.run(main()) == ("sync", "sync")
