from importlib import import_module
from typing import Any

from django.apps import AppConfig
from django.core.signals import setting_changed
from django.utils.module_loading import autodiscover_modules

from porch_django import conf
from porch_django.queue.definitions import discovery, registry
from porch_django.queue.definitions.names import TASK_PREFIX
from porch_django.queue.lifecycle import enqueue
from porch_django.support import logs

logger = logs.SafeLogger(__name__)


class PorchConfig(AppConfig):
    name = "porch_django"
    label = "porch"
    verbose_name = "Porch"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        import_module("porch_django.checks")
        import_module("porch_django.cache.shared.setup").connect(self)
        import_module("porch_django.flags.changes")
        _follow_eager(setting="PORCH")
        setting_changed.connect(_follow_eager)
        registry.finders[TASK_PREFIX] = _find_task
        discovery.import_handlers()
        registry.end_discovery()
        autodiscover_modules("flags")


def _follow_eager(*, setting: str, **kwargs: object) -> None:
    if setting == "PORCH":
        is_on = conf.read()[0].eager
        enqueue.eager = import_module("porch_django.runner.eager").start() if is_on else None


def _find_task(kind: str) -> Any:
    """The task backend loads with the first task, so a project without tasks never pays for it."""
    try:
        return import_module("porch_django.task_backend.running").find(kind)
    except Exception:
        logger.exception("The task %r can't run in this process.", kind[:200])
        return None
