"""When each job started, in memory that all processes share, so that it costs a job no I/O."""

import mmap
import os
import tempfile
import time
from pathlib import Path

CAPACITY = 2_000_000


def _open() -> "memoryview[float]":
    with Path(tempfile.gettempdir(), "ledger").open("a+b") as file:
        os.truncate(file.fileno(), CAPACITY * 8)
        return memoryview(mmap.mmap(file.fileno(), 0)).cast("d")


# By job number. 0 means that the job has not run.
starts = _open()


def mark(n: int) -> None:
    starts[n] = time.monotonic()
