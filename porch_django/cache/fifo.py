"""`FifoCache`: Django's cache API on top of a store in process memory."""

import inspect
import pickle
import time
from collections.abc import Awaitable, Callable, Iterable
from math import floor
from typing import Any, TypeVar

from django.core.cache.backends.base import DEFAULT_TIMEOUT, default_key_func
from django.core.cache.backends.locmem import LocMemCache

from porch_django.cache import options
from porch_django.cache.base import PLAIN_TYPES, Backend, Stats, inline
from porch_django.cache.entries import Entry, Timeout, expiry, pack, unpack
from porch_django.cache.stampede import Computation
from porch_django.cache.store import store_at

T = TypeVar("T")


class FifoCache(Backend, LocMemCache):
    """Holds only settings. The entries belong to the LOCATION, so an instance is cheap.

    It uses none of `LocMemCache`'s code. It is a subclass because that is how other packages, such
    as django-constance, recognise a cache that is not shared between processes.
    """

    def __init__(self, location: str, params: dict[str, Any]) -> None:
        self._limits = options.limits(params, (10_000, 64 * 2**20))
        self._entry_limit, self._byte_limit = self._limits
        super().__init__(params)
        self._store = store_at(location)

    def get(self, key: Any, default: Any = None, version: int | None = None) -> Any:
        key, store = self.make_and_validate_key(key, version), self._store
        entry = store.entries.get(key)
        # The hit is spelled out here because each further call would add a tenth to its cost.
        if entry is not None and time.time() * 1000.0 < entry[3]:
            store.hits += 1
            return pickle.loads(entry[0]) if entry[1] else entry[0]
        entry = store.read(key, _now())
        return default if entry is None else unpack(entry)

    def get_at(self, now_ms: int, key: Any, default: Any = None) -> Any:
        """`get`, at a time given in milliseconds since the epoch."""
        entry = self._store.read(self.make_and_validate_key(key), now_ms)
        return default if entry is None else unpack(entry)

    def has_key(self, key: Any, version: int | None = None) -> bool:
        return self._store.find(self.make_and_validate_key(key, version), _now()) is not None

    def set(
        self, key: Any, value: Any, timeout: Timeout = DEFAULT_TIMEOUT, version: int | None = None
    ) -> None:
        key, now = self.make_and_validate_key(key, version), floor(time.time() * 1000.0)
        if timeout is DEFAULT_TIMEOUT:
            timeout = self.default_timeout
        # As in `get`, the commonest case is spelled out to save calls.
        if type(value) is str and value.isascii() and type(timeout) is int and timeout > 0:
            entry: Entry = (value, False, len(value), now + timeout * 1000 + 1)
        else:
            entry = pack(value, expiry(now, timeout))
        self._store.put(key, entry, now, self._entry_limit, self._byte_limit)

    def put_at(self, now_ms: int, key: Any, value: Any, timeout: Timeout = DEFAULT_TIMEOUT) -> None:
        """`set`, at a time given in milliseconds since the epoch. `timeout` is in seconds."""
        key, entry = self.make_and_validate_key(key), pack(value, self._expiry(now_ms, timeout))
        self._store.put(key, entry, now_ms, self._entry_limit, self._byte_limit)

    def set_many(
        self, data: dict[Any, Any], timeout: Timeout = DEFAULT_TIMEOUT, version: int | None = None
    ) -> list[Any]:
        too_big = []
        for key, value in data.items():
            made, now = self.make_and_validate_key(key, version), _now()
            entry = pack(value, self._expiry(now, timeout))
            self._store.put(made, entry, now, self._entry_limit, self._byte_limit)
            if entry[2] > self._byte_limit:
                too_big.append(key)
        return too_big

    def add(
        self, key: Any, value: Any, timeout: Timeout = DEFAULT_TIMEOUT, version: int | None = None
    ) -> bool:
        key, now = self.make_and_validate_key(key, version), _now()
        entry = pack(value, self._expiry(now, timeout))
        return self._swap(key, None, entry, now) and entry[2] <= self._byte_limit

    def touch(
        self, key: Any, timeout: Timeout = DEFAULT_TIMEOUT, version: int | None = None
    ) -> bool:
        key, now = self.make_and_validate_key(key, version), _now()
        gone_at = self._expiry(now, timeout)
        if gone_at <= now:
            return self._store.remove(key, now)
        while old := self._store.find(key, now):
            if self._swap(key, old, (old[0], old[1], old[2], gone_at), now):
                return True
        return False

    def incr(self, key: Any, delta: int = 1, version: int | None = None) -> int:
        made, now = self.make_and_validate_key(key, version), _now()
        while old := self._store.find(made, now):
            value: int = unpack(old) + delta
            if self._swap(made, old, pack(value, old[3]), now):
                return value
        raise ValueError(f"Key '{key}' not found")

    def incr_version(self, key: Any, delta: int = 1, version: int | None = None) -> int:
        version, now = self.version if version is None else version, _now()
        old, new = (self.make_and_validate_key(key, v) for v in (version, version + delta))
        if not self._store.move(old, new, self._expiry(now, DEFAULT_TIMEOUT), now, self._limits):
            raise ValueError(f"Key '{key}' not found")
        return version + delta

    def get_or_set(
        self, key: Any, default: Any, timeout: Timeout = DEFAULT_TIMEOUT, version: int | None = None
    ) -> Any:
        key, store = self.make_and_validate_key(key, version), self._store
        if entry := store.read(key, _now()):
            return unpack(entry)

        def compute(computation: Computation) -> Entry:
            # Another leader may have come and gone since the miss.
            return store.find(key, _now()) or self._put_computed(
                computation, default() if callable(default) else default, timeout
            )

        # A plain value can go out of date too: pickling a QuerySet runs its query.
        return unpack(store.computations.run(key, compute, wait=callable(default)))

    def delete(self, key: Any, version: int | None = None) -> bool:
        return self._store.remove(self.make_and_validate_key(key, version), _now())

    def clear(self) -> None:
        self._store.clear()

    def stats(self) -> Stats:
        """This LOCATION's figures in this process."""
        return self._store.stats()

    def _expiry(self, now_ms: float, timeout: Timeout) -> float:
        return expiry(now_ms, self.default_timeout if timeout is DEFAULT_TIMEOUT else timeout)

    def _swap(self, key: str, old: Entry | None, new: Entry, now_ms: float) -> bool:
        return self._store.swap(key, old, new, now_ms, self._limits)

    def _put_computed(self, computation: Computation, value: Any, timeout: Timeout) -> Entry:
        now = _now()
        entry = pack(value, self._expiry(now, timeout))
        return self._store.put_computed(computation, entry, now, self._limits)

    def _call(self, keys: Iterable[Any], method: Callable[..., T], *args: Any) -> Awaitable[T]:
        """In the event loop if no code of the project's runs: a thread costs a hundred calls."""
        if (
            type(self) is FifoCache
            and self.key_func is default_key_func
            and PLAIN_TYPES.issuperset(map(type, (self.key_prefix, self.version, *keys)))
        ):
            return inline(method, *args)
        return super()._call(keys, method, *args)

    async def aget_or_set(
        self, key: Any, default: Any, timeout: Timeout = DEFAULT_TIMEOUT, version: int | None = None
    ) -> Any:
        key = await self._call([key], self.make_and_validate_key, key, version)
        store = self._store

        async def compute(computation: Computation) -> Entry:
            if entry := store.find(key, _now()):
                return entry
            value = default() if callable(default) else default
            if inspect.isawaitable(value):
                value = await value
            return await inline(self._put_computed, computation, value, timeout)

        entry = store.read(key, _now())
        if entry is None:
            entry = await store.computations.arun(key, compute, wait=callable(default))
        return await inline(unpack, entry)


def _now() -> float:
    return floor(time.time() * 1000.0)
