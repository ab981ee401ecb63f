"""`FifoCache` beside `LocMemCache`, operation by operation."""

from django.core.cache.backends.base import BaseCache
from django.core.cache.backends.locmem import LocMemCache

from benchmarks.measures import Figures, pairs
from porch_django.cache import FifoCache

_ENTRIES = 10_000
_VALUES = {"text": "x" * 200, "dict": {"a": 1, "b": [1, 2, 3], "c": "text"}}
_OTHER_VALUES = {"int": 5, "bytes": b"x" * 200, "long list": list(range(1000))}
_HIT, _SET = "cache.get('hot')", "cache.set(key, value)"
_OTHER_OPERATIONS = {
    "miss": "cache.get(key)",
    "overwrite": "cache.set('hot', value)",
    "add": "cache.add(key, value)",
    "touch": "cache.touch('hot')",
    "has_key": "cache.has_key('hot')",
    "set and delete": "cache.set(key, value); cache.delete(key)",
    "get_or_set, hit": "cache.get_or_set('hot', value)",
    "get_or_set, miss": "cache.get_or_set(key, lambda: value)",
    "get_many": "cache.get_many(['hot', key])",
    "set_many": "cache.set_many({key: value})",
}


def operations(size: int) -> Figures:
    figures: Figures = {}
    for name, value in (_VALUES | _OTHER_VALUES).items():
        bursts = size if name in _VALUES else size // 8 + 1
        figures |= _compare(f"{name} hit", _HIT, value, bursts)
        # LocMemCache drops a third of its entries at a time, so a burst holds one such cull.
        figures |= _compare(f"{name} set at capacity", _SET, value, bursts, _ENTRIES // 3 + 1)
    for name, statement in _OTHER_OPERATIONS.items():
        figures |= _compare(f"dict {name}", statement, _VALUES["dict"], size // 4 + 1)
    return figures | _compare("int incr", "cache.incr('hot')", 1, size // 4 + 1)


def _compare(label: str, statement: str, value: object, bursts: int, calls: int = 1000) -> Figures:
    caches: list[BaseCache] = [
        backend(label, {"OPTIONS": {"MAX_ENTRIES": _ENTRIES}})
        for backend in (FifoCache, LocMemCache)
    ]
    for cache in caches:
        if statement == _SET:
            cache.set_many({f"old:{n}": value for n in range(_ENTRIES)})
        cache.set("hot", value)
        if cache.get("hot") != value:
            raise RuntimeError(f"{type(cache).__name__} did not keep the value for {label}.")
    ours, theirs = (pairs.loop(statement, cache=cache, value=value) for cache in caches)
    figures = pairs.compare(label, ours, theirs, bursts, calls)
    for cache in caches:
        cache.clear()
    return figures
