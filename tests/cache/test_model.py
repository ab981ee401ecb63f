"""Random operations give the same answers from the cache and from a plain list."""

import asyncio
import math
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from porch_django.cache.stampede import Computations

MAX_ENTRIES, MAX_BYTES = 3, 10
KEYS = "abcde"


class Model:
    def __init__(self):
        self.rows = []  # [key, value, last live millisecond], oldest first
        self.now = self.hits = self.misses = self.evictions = 0

    def live(self, key):
        self.rows = [row for row in self.rows if row[0] != key or self.now <= row[2]]
        return next((row for row in self.rows if row[0] == key), None)

    def size(self):
        return sum(len(row[1]) for row in self.rows)

    def get(self, key):
        row = self.live(key)
        self.hits += row is not None
        self.misses += row is None
        return row and row[1]

    def has_key(self, key):
        return self.live(key) is not None

    def delete(self, key):
        if row := self.live(key):
            self.rows.remove(row)
        return row is not None

    def set(self, key, value, timeout):
        if len(value) > MAX_BYTES or (timeout is not None and timeout <= 0):
            self.delete(key)
            return
        if not (row := self.live(key)):
            self.rows.append(row := [key])
        row[1:] = value, math.inf if timeout is None else self.now + timeout * 1000
        while len(self.rows) > MAX_ENTRIES or self.size() > MAX_BYTES:
            self.rows.remove(next(other for other in self.rows if other is not row))
            self.evictions += 1

    def add(self, key, value, timeout):
        if self.live(key):
            return False
        self.set(key, value, timeout)
        return len(value) <= MAX_BYTES

    def touch(self, key, timeout):
        if row := self.live(key):
            self.set(key, row[1], timeout)
        return row is not None


keys = st.sampled_from(KEYS)
values = st.builds(str.__mul__, st.sampled_from("xyz"), st.integers(0, MAX_BYTES + 1))
timeouts = st.sampled_from([1, 2, None, 0, -1])
calls = st.one_of(
    st.tuples(st.sampled_from(["set", "put_at", "add"]), keys, values, timeouts),
    st.tuples(st.sampled_from(["get", "get_at", "has_key", "delete"]), keys),
    st.tuples(st.just("touch"), keys, timeouts),
)
pauses = st.sampled_from([0, 0, 0, 1, 999, 1000, 1001])


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(pauses, calls), min_size=15, max_size=40))
def test_the_cache_agrees_with_the_model(make, at, steps):
    cache, model = make(MAX_ENTRIES=MAX_ENTRIES, MAX_BYTES=MAX_BYTES), Model()
    cache.clear()
    before = cache.stats()
    for pause, (name, *args) in [*steps, *((0, ("get", key)) for key in KEYS)]:
        model.now += pause
        at(model.now)
        plain = {"put_at": "set", "get_at": "get"}.get(name, name)
        stamp = [] if plain == name else [model.now]
        assert getattr(cache, name)(*stamp, *args) == getattr(model, plain)(*args)
        assert cache.stats() == {
            "hits": before["hits"] + model.hits,
            "misses": before["misses"] + model.misses,
            "evictions": before["evictions"] + model.evictions,
            "entries": len(model.rows),
            "bytes": model.size(),
        }


class RacingModel(Model):
    """Adds `get_or_set` in two steps, so that other calls can come between them."""

    def __init__(self):
        super().__init__()
        self.leaders = {}  # For each key, the caller whose value is still wanted.
        self.computing = {}  # For each caller: its key, and the callers that get its answer.
        self.answers = {}

    def delete(self, key):
        self.leaders.pop(key, None)
        return super().delete(key)

    def set(self, key, value, timeout):
        self.leaders.pop(key, None)
        super().set(key, value, timeout)

    def clear(self):
        self.rows, self.leaders = [], {}

    def begin(self, caller, key):
        if row := self.live(key):
            self.answers[caller] = row[1]
            return "returns"
        leader = self.leaders.setdefault(key, caller)
        self.computing.setdefault(leader, (key, []))[1].append(caller)
        return "computes" if leader == caller else "waits"

    def finish(self, caller):
        key, callers = self.computing.pop(caller)
        if self.leaders.get(key) == caller:
            self.set(key, str(caller), None)
        row = self.live(key)
        self.answers |= dict.fromkeys(callers, row[1] if row else str(caller))
        return callers


def call(cache, form, name, *args):
    if form == "sync":
        return getattr(cache, name)(*args)
    return asyncio.run(getattr(cache, f"a{name}")(*args))


forms, few_keys = st.sampled_from(["sync", "async"]), st.sampled_from("ab")
races = st.one_of(
    st.tuples(st.just("begin"), few_keys),
    st.tuples(st.just("begin"), st.just("a")),
    st.tuples(st.just("finish"), st.integers(0, 3)),
    st.tuples(st.just("delete"), few_keys),
    st.tuples(st.sampled_from(["set", "add"]), few_keys, values, timeouts),
    st.tuples(st.just("clear")),
)


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(forms, races), min_size=10, max_size=25))
def test_get_or_set_agrees_with_the_model_while_other_calls_race_it(make, at, steps):
    cache, model = make(MAX_BYTES=MAX_BYTES), RacingModel()
    at(0)
    cache.clear()
    events, gates, results, join = queue.SimpleQueue(), {}, {}, Computations._join

    def spy(*args, **kwargs):
        if joined := join(*args, **kwargs):
            events.put("waits")
        return joined

    def begin(caller, form, key):
        def compute():
            events.put("computes")
            gates[caller].wait()
            return str(caller)

        gates[caller] = threading.Event()
        results[caller] = pool.submit(call, cache, form, "get_or_set", key, compute, None)
        expected = model.begin(caller, key)
        if expected == "returns":
            assert results[caller].result(10) == model.answers[caller]
        else:
            assert events.get(timeout=10) == expected

    def finish(leader):
        gates[leader].set()
        for caller in model.finish(leader):
            assert results[caller].result(10) == model.answers[caller]

    with (
        mock.patch.object(Computations, "_join", spy),
        ThreadPoolExecutor(len(steps)) as pool,
    ):
        try:
            for caller, (form, (name, *args)) in enumerate(steps):
                if name == "begin":
                    begin(caller, form, *args)
                elif name != "finish":
                    assert call(cache, form, name, *args) == getattr(model, name)(*args)
                elif model.computing:
                    finish([*model.computing][args[0] % len(model.computing)])
                assert cache.get_many("ab") == {row[0]: row[1] for row in model.rows}
            for leader in [*model.computing]:
                finish(leader)
                assert cache.get_many("ab") == {row[0]: row[1] for row in model.rows}
        finally:
            for gate in gates.values():
                gate.set()
