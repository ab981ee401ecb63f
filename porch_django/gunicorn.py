"""Hooks that give each gunicorn worker a runner: `from porch_django.gunicorn import *`."""

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from porch_django.runner.engine import Engine

__all__ = ["post_worker_init", "worker_exit"]

# With --max-requests no replacement starts until this worker has gone. Handing back takes the
# rest of two seconds.
_GRACE_SECONDS = 1

_engines: dict[int, "Engine"] = {}


def post_worker_init(worker: Any) -> None:
    # gunicorn reads its configuration before Django is set up, so these imports have to wait.
    from porch_django.runner.engine import Engine  # noqa: PLC0415
    from porch_django.runner.plan import Plan  # noqa: PLC0415

    if os.getpid() not in _engines:
        engine = _engines[os.getpid()] = Engine(Plan.of())
        engine.start()


def worker_exit(server: Any, worker: Any) -> None:
    """If a job is still running after the wait, this ends the process. So call it last."""
    # gunicorn also calls this after a failed boot, and in the master.
    if engine := _engines.pop(os.getpid(), None):
        engine.stop_or_exit(_GRACE_SECONDS)
