"""Writes a line per query to `BENCH_QUERY_LOG`. It hooks the driver, so raw cursors count too."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from django.db.backends.base.base import BaseDatabaseWrapper

PATH = os.environ.get("BENCH_QUERY_LOG", "")


def attach(connection: BaseDatabaseWrapper, **kwargs: object) -> None:
    driver = connection.connection
    if connection.vendor == "sqlite":
        driver.set_trace_callback(_write)
    elif connection.vendor == "mysql":
        driver.query = _logged(driver.query, 0)
    else:
        base = driver.cursor_factory
        driver.cursor_factory = type("Cursor", (base,), {"execute": _logged(base.execute, 1)})


def _logged(function: Callable[..., Any], position: int) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        _write(args[position])
        return function(*args, **kwargs)

    return call


def _write(sql: object) -> None:
    # Only SQLite's driver shows these, and the count must mean the same on every database.
    if not str(sql).startswith(("BEGIN", "COMMIT", "ROLLBACK")):
        with Path(PATH).open("a") as log:
            print(repr(sql), file=log)
