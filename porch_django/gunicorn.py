"""Hooks that give each gunicorn worker a runner: `from porch_django.gunicorn import *`."""

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from porch_django.runner.instance import RunnerInstance

__all__ = ["post_worker_init", "worker_exit"]

# With --max-requests no replacement starts until this worker has gone. Handing back takes the
# rest of two seconds.
_GRACE_SECONDS = 1

_instances: dict[int, "RunnerInstance"] = {}


def post_worker_init(worker: Any) -> None:
    # gunicorn reads its configuration before Django is set up, so these imports have to wait.
    from porch_django.runner.config import RunnerConfig  # noqa: PLC0415
    from porch_django.runner.instance import RunnerInstance  # noqa: PLC0415

    if os.getpid() not in _instances:
        instance = _instances[os.getpid()] = RunnerInstance(RunnerConfig.of())
        instance.start()


def worker_exit(server: Any, worker: Any) -> None:
    """If a job is still running after the wait, this ends the process. So call it last."""
    # gunicorn also calls this after a failed boot, and in the master.
    if instance := _instances.pop(os.getpid(), None):
        instance.stop_or_exit(_GRACE_SECONDS)
