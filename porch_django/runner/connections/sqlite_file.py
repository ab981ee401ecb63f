"""SQLite's database is a file, which a job may copy and a person may replace."""

import os
import struct
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from weakref import WeakKeyDictionary

from django.db import OperationalError
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created
from django.dispatch import receiver

from porch_django.db.base import Dialect
from porch_django.runner.connections.control import ControlConnection
from porch_django.support import host

if host.POSIX:
    import fcntl

# By each file's suffix, the bytes that an open connection in WAL mode keeps locked for reading.
_IN_USE = {"": (0x40000002, 510), "-shm": (128, 1)}

_opened: WeakKeyDictionary[BaseDatabaseWrapper, tuple[Path, os.stat_result]] = WeakKeyDictionary()


@receiver(connection_created)
def _note_file(*, connection: BaseDatabaseWrapper, **kwargs: object) -> None:
    if connection.vendor == "sqlite":
        with suppress(OSError):  # It is in memory.
            path = Path(host.sqlite_path(str(connection.settings_dict["NAME"]))).absolute()
            _opened[connection] = path, path.stat()


def was_replaced(connection: BaseDatabaseWrapper) -> bool:
    """Whether another file has taken the name of the one that it has open."""
    if connection.connection is not None and (opened := _opened.get(connection)):
        with suppress(OSError):
            return not os.path.samestat(opened[0].stat(), opened[1])
    return False


class SQLiteControl(ControlConnection):
    """It follows the file's name, and keeps the write-ahead log from being deleted in use."""

    _pinned = False

    @contextmanager
    def reading(self) -> Iterator[Dialect]:
        with super().reading() as db:
            if was_replaced(db.connection):
                self.close()
                raise OperationalError("The database's file has been replaced.")
            if not self._pinned and (opened := _opened.get(db.connection)):
                if host.POSIX and not db.transaction_blocks_readers():
                    _pins.hold(self, opened[0])
                self._pinned = True
            yield db

    def close(self) -> None:
        _pins.release(self)  # First, so that the last connection to close can empty the log.
        self._pinned = False
        super().close()


class _Pins:
    """A second set of the locks by which SQLite tells other processes that a database is in use.

    A process loses SQLite's own as soon as it closes any descriptor of the file, as a copy does.
    Another process then takes itself for the last, and deletes the log that this one writes to.
    These belong to their descriptor. For the same reason, that stays open while its file exists.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._files: dict[int, set[object]] = {}  # The holders, by descriptor.

    def hold(self, holder: object, path: Path) -> None:
        with self._lock:
            for suffix, (start, length) in _IN_USE.items():
                with suppress(OSError):
                    descriptor = self._open(Path(f"{path.resolve()}{suffix}"))
                    _set_lock(descriptor, fcntl.F_RDLCK, start, length)
                    self._files[descriptor].add(holder)

    def _open(self, path: Path) -> int:
        for descriptor, holders in list(self._files.items()):
            status = os.fstat(descriptor)
            if os.path.samestat(status, path.stat()):
                return descriptor
            if not (status.st_nlink or holders):
                del self._files[descriptor]
                os.close(descriptor)
        self._files[descriptor := os.open(path, os.O_RDONLY)] = set()
        return descriptor

    def release(self, holder: object) -> None:
        with self._lock:
            for descriptor, holders in self._files.items():
                if holders == {holder}:
                    _set_lock(descriptor, fcntl.F_UNLCK, 0, 0)
                holders.discard(holder)


def _set_lock(descriptor: int, kind: int, start: int, length: int) -> None:
    if sys.platform == "linux":
        request = struct.pack("hhqqi0q", kind, os.SEEK_SET, start, length, 0)
        fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, request)
    elif sys.platform == "darwin":  # Where Python may have no name for F_OFD_SETLK.
        fcntl.fcntl(descriptor, 90, struct.pack("qqihh", start, length, 0, kind, os.SEEK_SET))


_pins = _Pins()
