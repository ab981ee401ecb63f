"""What the two backends have in common: settings, keys and the async methods."""

from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Any, TypedDict, TypeVar

from asgiref.sync import sync_to_async
from django.core.cache.backends.base import DEFAULT_TIMEOUT, BaseCache, default_key_func
from django.core.exceptions import SynchronousOnlyOperation

from porch_django.cache import options
from porch_django.cache.entries import Timeout

T = TypeVar("T")

_LONGEST_PORTABLE_KEY = 250
PLAIN_TYPES = frozenset({str, int})  # Unlike a lazy object, they always give the same text.


class Stats(TypedDict):
    hits: int
    misses: int
    evictions: int
    entries: int
    bytes: int


class Backend(BaseCache):
    """Each async method makes one call of the sync one. Django's make several, and race."""

    def __init__(self, params: dict[str, Any]) -> None:
        timeout = options.default_timeout(params)
        BaseCache.__init__(self, params)
        self.default_timeout = timeout
        kind = type(self)
        self._has_key_hooks = (
            kind.make_key is not BaseCache.make_key
            or kind.validate_key is not BaseCache.validate_key
        )
        # Most keys are this text and then the caller's. Making it for each costs a sixth of a hit.
        self._key_start = ""
        self._start_prefix = self._start_version = object()
        if not self._has_key_hooks and {type(self.key_prefix), type(self.version)} <= PLAIN_TYPES:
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

    def _call(self, keys: Iterable[Any], method: Callable[..., T], *args: Any) -> Awaitable[T]:
        """Call a sync method that makes these keys, from async code, on the request's thread.

        A project's own code may need that thread: django-tenants' key function reads its
        connection, and anywhere else would give every tenant the same keys.
        """
        return sync_to_async(method)(*args)

    async def aget(self, key: Any, default: Any = None, version: int | None = None) -> Any:
        return await self._call([key], self.get, key, default, version)

    async def aget_many(self, keys: Iterable[Any], version: int | None = None) -> dict[Any, Any]:
        listed = list(keys)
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

    async def adelete(self, key: Any, version: int | None = None) -> bool:
        return await self._call([key], self.delete, key, version)

    async def adelete_many(self, keys: Iterable[Any], version: int | None = None) -> None:
        listed = list(keys)
        await self._call(listed, self.delete_many, listed, version)

    async def aclear(self) -> None:
        await self._call([], self.clear)

    async def aclose(self, **kwargs: Any) -> None:
        await self._call([], partial(self.close, **kwargs))


async def inline(call: Callable[..., T], *args: Any) -> T:
    """Run in the event loop, unless the call needs the database, as pickling a QuerySet does."""
    try:
        return call(*args)
    except SynchronousOnlyOperation:
        return await sync_to_async(call)(*args)
