"""A sign of life for when none can be written: an atomic job has SQLite's only write lock.

The runner touches its lock file instead. Whoever reads a SQLite database is on the same host.
"""

import os
import time
from contextlib import suppress

from porch_django.support import host


def beat(alias: str, runner_id: int) -> None:
    if folder := host.run_dir(alias):
        with suppress(OSError):
            os.utime(folder / f"{host.lock_name(runner_id)}.lock")


def age_ms(alias: str, runner_id: int) -> int | None:
    if folder := host.run_dir(alias):
        with suppress(OSError):
            touched = (folder / f"{host.lock_name(runner_id)}.lock").stat().st_mtime
            return max(int((time.time() - touched) * 1000), 0)
    return None
