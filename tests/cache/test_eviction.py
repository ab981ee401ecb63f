import pytest


def held(cache, keys="abcd"):
    return "".join(key for key in keys if cache.get_at(0, key) is not None)


def fill(cache, keys, value="x", timeout=None):
    for key in keys:
        cache.put_at(0, key, value, timeout)


def test_the_oldest_entry_goes_however_often_it_is_read_or_overwritten(make):
    cache = make(MAX_ENTRIES=3)
    fill(cache, "abca")
    assert held(cache, "cba") == "cba"
    fill(cache, "d")
    assert held(cache) == "bcd"
    assert cache.stats()["evictions"] == 1


def test_overwriting_an_expired_key_sends_it_to_the_back(make):
    cache = make(MAX_ENTRIES=3)
    fill(cache, "a", timeout=1)
    fill(cache, "bc")
    cache.put_at(1001, "a", "x")
    fill(cache, "d")
    assert held(cache) == "acd"


def test_bytes_evict_only_as_many_as_needed(make):
    cache = make(MAX_BYTES=9)
    fill(cache, "abc", "xxx")
    fill(cache, "d", "xxxxxx")
    assert held(cache) == "cd"


def test_a_growing_value_does_not_evict_itself(make):
    cache = make(MAX_BYTES=9)
    fill(cache, "abc", "xxx")
    fill(cache, "a", "xxxx")
    assert held(cache) == "ac"
    fill(cache, "d", "xxx")
    assert held(cache) == "cd"


def test_a_value_over_the_limit_drops_the_old_one_and_evicts_nothing(make):
    cache, big = make(MAX_BYTES=9), "x" * 10
    cache.set_many({"a": "1", "b": "2"})
    cache.set("b", big)
    assert cache.add("c", big) is False
    assert cache.set_many({"c": big, "d": "4"}) == ["c"]
    assert cache.get_or_set("c", lambda: big) == big
    assert held(cache) == "ad"


@pytest.mark.only("fifo")
def test_text_beyond_ascii_and_big_numbers_count_by_their_memory(make):
    cache = make(MAX_BYTES=1000)
    assert cache.set_many({"a": "😀" * 300, "b": 10**5000, "c": ["x" * 1000]}) == ["a", "b", "c"]
