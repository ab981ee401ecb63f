"""Django's cache API on top of a store."""

import inspect
import pickle
import time
from collections.abc import Callable, Iterable
from math import floor
from typing import Any, TypeVar

from asgiref.sync import sync_to_async
from django.core.cache.backends.base import DEFAULT_TIMEOUT, BaseCache
from django.core.exceptions import SynchronousOnlyOperation

from porch_django.cache import flights, options
from porch_django.cache.entries import Entry, Timeout, expiry, pack, unpack
from porch_django.cache.store import Stats, store_at

T = TypeVar("T")

_LONGEST_PORTABLE_KEY = 250


class FifoCache(BaseCache):
    """Holds only settings. The entries belong to the LOCATION, so an instance is cheap."""

    def __init__(self, location: str, params: dict[str, Any]) -> None:
        self._entry_limit, self._byte_limit = options.limits(params)
        timeout = options.default_timeout(params)
        super().__init__(params)
        self.default_timeout = timeout
        self._store = store_at(location)
        kind = type(self)
        self._has_key_hooks = (
            kind.make_key is not BaseCache.make_key
            or kind.validate_key is not BaseCache.validate_key
        )

    def make_and_validate_key(self, key: Any, version: int | None = None) -> str:
        if self._has_key_hooks:
            return super().make_and_validate_key(key, version)
        made: str = self.key_func(
            key, self.key_prefix, self.version if version is None else version
        )
        # Django's check costs more than a whole read, so it sees only keys that could fail it.
        if len(made) > _LONGEST_PORTABLE_KEY or " " in made or not made.isprintable():
            self.validate_key(made)
        return made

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

    def get_or_set(
        self, key: Any, default: Any, timeout: Timeout = DEFAULT_TIMEOUT, version: int | None = None
    ) -> Any:
        key, store = self.make_and_validate_key(key, version), self._store
        if entry := store.read(key, _now()):
            return unpack(entry)
        if not callable(default):
            return unpack(self._settle(key, default, timeout))

        def compute() -> Entry:
            # Another leader may have come and gone since the miss.
            return store.find(key, _now()) or self._settle(key, default(), timeout)

        return unpack(flights.once((store, key), compute))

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
        return self._store.swap(key, old, new, now_ms, (self._entry_limit, self._byte_limit))

    def _settle(self, key: str, value: Any, timeout: Timeout) -> Entry:
        """Add the value. One that was set meanwhile is newer, and wins."""
        now = _now()
        entry = pack(value, self._expiry(now, timeout))
        return entry if self._swap(key, None, entry, now) else self._store.find(key, now) or entry

    # Django's async forms hop to a thread, which costs a hundred times the work done there.

    async def aget(self, key: Any, default: Any = None, version: int | None = None) -> Any:
        return await _inline(self.get, key, default, version)

    async def aget_many(self, keys: Iterable[Any], version: int | None = None) -> dict[Any, Any]:
        return await _inline(self.get_many, await _inline(list, keys), version)

    async def ahas_key(self, key: Any, version: int | None = None) -> bool:
        return await _inline(self.has_key, key, version)

    async def aset(
        self, key: Any, value: Any, timeout: Timeout = DEFAULT_TIMEOUT, version: int | None = None
    ) -> None:
        await _inline(self.set, key, value, timeout, version)

    async def aset_many(
        self, data: dict[Any, Any], timeout: Timeout = DEFAULT_TIMEOUT, version: int | None = None
    ) -> list[Any]:
        return await _inline(self.set_many, data, timeout, version)

    async def aadd(
        self, key: Any, value: Any, timeout: Timeout = DEFAULT_TIMEOUT, version: int | None = None
    ) -> bool:
        return await _inline(self.add, key, value, timeout, version)

    async def atouch(
        self, key: Any, timeout: Timeout = DEFAULT_TIMEOUT, version: int | None = None
    ) -> bool:
        return await _inline(self.touch, key, timeout, version)

    async def aincr(self, key: Any, delta: int = 1, version: int | None = None) -> int:
        return await _inline(self.incr, key, delta, version)

    async def aget_or_set(
        self, key: Any, default: Any, timeout: Timeout = DEFAULT_TIMEOUT, version: int | None = None
    ) -> Any:
        key, store = await _inline(self.make_and_validate_key, key, version), self._store

        async def compute() -> Entry:
            if entry := store.find(key, _now()):
                return entry
            value = default() if callable(default) else default
            if inspect.isawaitable(value):
                value = await value
            return await _inline(self._settle, key, value, timeout)

        entry = store.read(key, _now())
        if entry is None:
            entry = await (flights.aonce((store, key), compute) if callable(default) else compute())
        return await _inline(unpack, entry)

    async def adelete(self, key: Any, version: int | None = None) -> bool:
        return await _inline(self.delete, key, version)

    async def aclear(self) -> None:
        self.clear()

    async def aclose(self, **kwargs: Any) -> None:
        self.close(**kwargs)


def _now() -> float:
    return floor(time.time() * 1000.0)


async def _inline(call: Callable[..., T], *args: Any) -> T:
    """Run in the event loop, unless the call needs the database, as pickling a QuerySet does."""
    try:
        return call(*args)
    except SynchronousOnlyOperation:
        return await sync_to_async(call)(*args)
