"""Random operations give the same answers from the cache and from a plain list."""

import math
import time
from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st

from porch_django.cache import FifoCache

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


@settings(max_examples=150)
@given(st.lists(st.tuples(pauses, calls), min_size=15, max_size=40))
def test_the_cache_agrees_with_the_model(steps):
    options = {"MAX_ENTRIES": MAX_ENTRIES, "MAX_BYTES": MAX_BYTES}
    cache, model = FifoCache("model", {"OPTIONS": options}), Model()
    cache.clear()
    before = cache.stats()
    with mock.patch.object(time, "time", lambda: (model.now + 0.5) / 1000):
        for pause, (name, *args) in [*steps, *((0, ("get", key)) for key in KEYS)]:
            model.now += pause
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
