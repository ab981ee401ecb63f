"""A word of shared memory that changes whenever a flag does. Reading it takes no system call."""

import mmap
import os
import secrets
import threading
from contextlib import suppress
from pathlib import Path

from porch_django.support import host

_SIZE = 8


def private_word() -> memoryview:
    return memoryview(bytearray(_SIZE)).cast("q")


def _scramble(word: memoryview) -> None:
    # Random, not counted: two processes that add one at once could write the same number.
    word[0] = secrets.randbits(63)


class Stamp:
    """Shared through `RUN_DIR` where that works, and private to this process where not."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._word = private_word()
        self._mapped: tuple[Path, os.stat_result] | None = None

    def watch(self, alias: str) -> tuple[memoryview, int]:
        """The word and its present value. It has changed once `word[0]` is anything else."""
        with self._lock:
            self._attach(alias)
            return self._word, self._word[0]

    def bump(self, alias: str) -> None:
        with self._lock:
            self._attach(alias)
            _scramble(self._word)

    def _attach(self, alias: str) -> None:
        if self._mapped:
            path, status = self._mapped
            with suppress(OSError):
                if os.path.samestat(path.stat(), status):
                    return
            host.warn(path.parent, "it was wiped")
            self._mapped = None
        if folder := host.run_dir(alias):
            try:
                self._map(folder / "flags.stamp")
            except OSError as error:
                host.warn(folder, error)

    def _map(self, path: Path) -> None:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o600)
        try:
            status = os.fstat(descriptor)
            # Only ever grown, and with real bytes: touching a page that was cut off, or that a
            # full disk can't back, kills the process with SIGBUS.
            if status.st_size < _SIZE:
                os.write(descriptor, bytes(_SIZE))
                os.fchmod(descriptor, host.FILE_MODE)
            word = memoryview(mmap.mmap(descriptor, _SIZE)).cast("q")
        finally:
            os.close(descriptor)
        # Sends whoever still watches the old word, in any process, to look for the new one.
        _scramble(self._word)
        self._word, self._mapped = word, (path, status)
