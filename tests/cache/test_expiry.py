import math
from datetime import timedelta

import pytest

NOW = 1_800_000_000_000
LIFETIMES = [(1, 1000), (0.007, 7), (1.001, 1001), (timedelta(minutes=1), 60_000)]


@pytest.mark.parametrize("start", [0, NOW])
@pytest.mark.parametrize(("timeout", "ms"), LIFETIMES)
def test_an_entry_is_live_through_its_last_millisecond(cache, start, timeout, ms):
    cache.put_at(start, "k", "v", timeout)
    assert cache.get_at(start + ms, "k") == "v"
    assert cache.get_at(start + ms + 1, "k", "gone") == "gone"


@pytest.mark.parametrize("value", ["text", "é", ["list"]])
@pytest.mark.parametrize(("timeout", "ms"), LIFETIMES)
def test_the_real_clock_has_the_same_edge(cache, at, value, timeout, ms):
    at(NOW)
    cache.set("k", value, timeout)
    at(NOW + ms)
    assert cache.get("k") == value
    at(NOW + ms + 1)
    assert cache.get("k") is None


def test_only_the_read_that_finds_an_entry_expired_removes_it(cache):
    cache.put_at(0, "a", "1", 1)
    cache.put_at(0, "b", "22", 1)
    cache.put_at(5000, "c", "333", 1)
    assert cache.stats()["entries"] == 3
    assert cache.get_at(5000, "a") is None
    assert cache.stats() == {"hits": 0, "misses": 1, "evictions": 0, "entries": 2, "bytes": 5}


@pytest.mark.parametrize("timeout", [0, -1, 0.0, -math.inf, timedelta(0)])
def test_no_lifetime_drops_the_old_value_and_evicts_nothing(make, timeout):
    cache = make(MAX_ENTRIES=2)
    cache.set_many({"a": "1", "b": "2"})
    cache.set("new", "3", timeout)
    cache.set("b", "4", timeout)
    assert cache.stats()["entries"] == 1
    assert cache.get_many(["a", "b", "new"]) == {"a": "1"}


@pytest.mark.parametrize("timeout", [None, math.inf])
def test_an_entry_can_live_for_ever(cache, timeout):
    cache.put_at(0, "k", "v", timeout)
    assert cache.get_at(10**18, "k") == "v"


@pytest.mark.parametrize("timeout", ["60", math.nan, [1]])
def test_a_bad_timeout_is_refused_and_keeps_the_old_value(cache, timeout):
    cache.set("k", "old")
    with pytest.raises(TypeError, match="timeout must be seconds"):
        cache.set("k", "new", timeout)
    assert cache.get("k") == "old"
