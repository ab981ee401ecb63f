"""The entries of one LOCATION, oldest first, shared by every thread of the process."""

import threading
from collections import OrderedDict

from porch_django.cache.base import Stats
from porch_django.cache.entries import Entry
from porch_django.cache.stampede import Computation, Computations
from porch_django.support.threads import at_fork

# Writers hold it, for a few dict operations and never around a caller's code. Readers take none.
_lock = threading.RLock()

# A fork waits for the write in progress, so the child gets whole stores and a free lock.
at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class Store:
    """Every write and removal detaches the key's computations, under the lock.

    Limits come with each write, since aliases that share a LOCATION may differ in them.
    """

    __slots__ = ("bytes", "computations", "entries", "evictions", "hits", "misses")

    def __init__(self) -> None:
        self.entries: OrderedDict[str, Entry] = OrderedDict()
        self.computations = Computations[Entry]()
        self.bytes = self.hits = self.misses = self.evictions = 0

    def find(self, key: str, now_ms: float) -> Entry | None:
        """The key's live entry. An expired one is removed."""
        entry = self.entries.get(key)
        if entry is None or now_ms < entry[3]:
            return entry
        with _lock:
            if self.entries.get(key) is entry:  # Another thread may just have renewed it.
                self.bytes -= self.entries.pop(key)[2]
        return None

    def read(self, key: str, now_ms: float) -> Entry | None:
        """`find`, counted as a hit or a miss."""
        entry = self.find(key, now_ms)
        if entry is None:
            self.misses += 1
        else:
            self.hits += 1
        return entry

    def put(self, key: str, entry: Entry, now_ms: float, max_entries: int, max_bytes: int) -> None:
        """Write the entry. One that is too big or already expired only drops the old one."""
        entries, size = self.entries, entry[2]
        if size > max_bytes or entry[3] <= now_ms:
            self.remove(key, now_ms)
            return
        try:
            # `with` would add a tenth to a write. Inside `try`, a signal cannot leak the lock.
            _lock.acquire()
            if self.computations.attached:
                self.computations.detach(key)
            if entries.setdefault(key, entry) is not entry:
                self._overwrite(key, entry, now_ms, max_entries, max_bytes)
                return
            self.bytes += size
            while len(entries) > max_entries or self.bytes > max_bytes:
                self.bytes -= entries.popitem(False)[1][2]
                self.evictions += 1
        finally:
            _lock.release()

    def _overwrite(
        self, key: str, entry: Entry, now_ms: float, max_entries: int, max_bytes: int
    ) -> None:
        entries = self.entries
        old, entries[key] = entries[key], entry
        self.bytes += entry[2] - old[2]
        if old[3] <= now_ms:
            entries.move_to_end(key)
        while len(entries) > max_entries or self.bytes > max_bytes:
            # The key may be the oldest, and must not evict itself.
            self.bytes -= entries.pop(next(other for other in entries if other != key))[2]
            self.evictions += 1

    def swap(
        self, key: str, old: Entry | None, new: Entry, now_ms: float, limits: tuple[int, int]
    ) -> bool:
        """`put`, provided that the key's live entry is still `old`, as one atomic step."""
        with _lock:
            if self.find(key, now_ms) is not old:
                return False
            self.put(key, new, now_ms, limits[0], limits[1])
        return True

    def put_computed(
        self, computation: Computation, entry: Entry, now_ms: float, limits: tuple[int, int]
    ) -> Entry:
        """Store the entry unless it is out of date. Returns the key's live entry, or else this."""
        with _lock:
            live = self.find(computation.key, now_ms)
            if live is None and self.computations.is_attached(computation):
                self.put(computation.key, entry, now_ms, limits[0], limits[1])
        return live or entry

    def move(
        self, key: str, new_key: str, gone_at: float, now_ms: float, limits: tuple[int, int]
    ) -> bool:
        """Give the key's entry another key and expiry, as one atomic step. Whether it had one."""
        with _lock:
            old = self.read(key, now_ms)
            self.remove(key, now_ms)
            if old:
                self.put(new_key, (old[0], old[1], old[2], gone_at), now_ms, limits[0], limits[1])
        return old is not None

    def remove(self, key: str, now_ms: float) -> bool:
        """Whether the key was live."""
        with _lock:
            self.computations.detach(key)
            entry = self.entries.pop(key, None)
            if entry is None:
                return False
            self.bytes -= entry[2]
        return now_ms < entry[3]

    def clear(self) -> None:
        with _lock:
            self.computations.detach_all()
            self.entries.clear()
            self.bytes = 0

    def stats(self) -> Stats:
        with _lock:
            return Stats(
                hits=self.hits,
                misses=self.misses,
                evictions=self.evictions,
                entries=len(self.entries),
                bytes=self.bytes,
            )


_stores: dict[str, Store] = {}


def store_at(location: str) -> Store:
    return _stores.get(location) or _stores.setdefault(location, Store())
