"""Django's cache API on top of a store."""

import inspect
import pickle
import time
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from math import floor
from typing import Any, TypeVar

from asgiref.sync import sync_to_async
from django.core.cache.backends.base import DEFAULT_TIMEOUT, BaseCache, default_key_func
from django.core.cache.backends.locmem import LocMemCache
from django.core.exceptions import SynchronousOnlyOperation

from porch_django.cache import options
from porch_django.cache.entries import Entry, Timeout, expiry, pack, unpack
from porch_django.cache.stampede import Computation
from porch_django.cache.store import Stats, store_at

T = TypeVar("T")

_LONGEST_PORTABLE_KEY = 250
_PLAIN_TYPES = frozenset({str, int})  # Unlike a lazy object, they always give the same text.


class FifoCache(LocMemCache):
    """Holds only settings. The entries belong to the LOCATION, so an instance is cheap.

    It uses none of `LocMemCache`'s code. It is a subclass because that is how other packages, such
    as django-constance, recognise a cache that is not shared between processes.
    """

    def __init__(self, location: str, params: dict[str, Any]) -> None:
        self._entry_limit, self._byte_limit = self._limits = options.limits(params)
        timeout = options.default_timeout(params)
        BaseCache.__init__(self, params)
        self.default_timeout = timeout
        self._store = store_at(location)
        kind = type(self)
        self._has_key_hooks = (
            kind.make_key is not BaseCache.make_key
            or kind.validate_key is not BaseCache.validate_key
        )
        # Most keys are this text and then the caller's. Making it for each costs a sixth of a hit.
        self._key_start = ""
        self._start_prefix = self._start_version = object()
        if not self._has_key_hooks and {type(self.key_prefix), type(self.version)} <= _PLAIN_TYPES:
            self._key_start = default_key_func("", self.key_prefix, self.version)
            self._start_prefix, self._start_version = self.key_prefix, self.version

    def make_and_validate_key(self, key: Any, version: int | None = None) -> str:
        if (
            version is None
            and type(key) is str
            # These three are public attributes, and may be changed at any time.
            and self.key_func is default_key_func
            and self.key_prefix is self._start_prefix
            and self.version is self._start_version
        ):
            made = self._key_start + key
        elif self._has_key_hooks:
            return super().make_and_validate_key(key, version)
        else:
            made = self.key_func(key, self.key_prefix, self.version if version is None else version)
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
        """Call a sync method that makes these keys, from async code.

        Django's backends hop to the request's thread, which costs a hundred times the work done
        there. But a project's own code may need that thread: django-tenants' key function reads
        its connection, and in the event loop would give every tenant the same keys.
        """
        if (
            type(self) is FifoCache
            and self.key_func is default_key_func
            and _PLAIN_TYPES.issuperset(map(type, (self.key_prefix, self.version, *keys)))
        ):
            return _inline(method, *args)
        return sync_to_async(method)(*args)

    async def aget(self, key: Any, default: Any = None, version: int | None = None) -> Any:
        return await self._call([key], self.get, key, default, version)

    async def aget_many(self, keys: Iterable[Any], version: int | None = None) -> dict[Any, Any]:
        listed: list[Any] = await _inline(list, keys)
        return await self._call(listed, self.get_many, listed, version)

    async def ahas_key(self, key: Any, version: int | None = None) -> bool:
        return await self._call([key], self.has_key, key, version)

    async def aset(
        self, key: Any, value: Any, timeout: Timeout = DEFAULT_TIMEOUT, version: int | None = None
    ) -> None:
        await self._call([key], self.set, key, value, timeout, version)

    async def aset_many(
        self, data: dict[Any, Any], timeout: Timeout = DEFAULT_TIMEOUT, version: int | None = None
    ) -> list[Any]:
        return await self._call(data, self.set_many, data, timeout, version)

    async def aadd(
        self, key: Any, value: Any, timeout: Timeout = DEFAULT_TIMEOUT, version: int | None = None
    ) -> bool:
        return await self._call([key], self.add, key, value, timeout, version)

    async def atouch(
        self, key: Any, timeout: Timeout = DEFAULT_TIMEOUT, version: int | None = None
    ) -> bool:
        return await self._call([key], self.touch, key, timeout, version)

    async def aincr(self, key: Any, delta: int = 1, version: int | None = None) -> int:
        return await self._call([key], self.incr, key, delta, version)

    async def aincr_version(self, key: Any, delta: int = 1, version: int | None = None) -> int:
        return await self._call([key], self.incr_version, key, delta, version)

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
            return await _inline(self._put_computed, computation, value, timeout)

        entry = store.read(key, _now())
        if entry is None:
            entry = await store.computations.arun(key, compute, wait=callable(default))
        return await _inline(unpack, entry)

    async def adelete(self, key: Any, version: int | None = None) -> bool:
        return await self._call([key], self.delete, key, version)

    async def aclear(self) -> None:
        await self._call([], self.clear)

    async def aclose(self, **kwargs: Any) -> None:
        await self._call([], partial(self.close, **kwargs))


def _now() -> float:
    return floor(time.time() * 1000.0)


async def _inline(call: Callable[..., T], *args: Any) -> T:
    """Run in the event loop, unless the call needs the database, as pickling a QuerySet does."""
    try:
        return call(*args)
    except SynchronousOnlyOperation:
        return await sync_to_async(call)(*args)
