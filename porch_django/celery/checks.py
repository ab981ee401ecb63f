"""Schedules that `celery beat` would have found, and a runner does not."""

from typing import Any

from django.apps import apps
from django.conf import settings
from django.core import checks

from porch_django.queue.schedules import declarations


def check_beat(**kwargs: Any) -> list[checks.CheckMessage]:
    found: list[checks.CheckMessage] = []
    if apps.is_installed("django_celery_beat"):
        text = "porch runs none of django_celery_beat's periodic tasks."
        hint = "Store them with porch_django.schedules.set(), then remove the app."
        found.append(checks.Warning(text, hint, id="porch_celery.W001"))
    entries = getattr(settings, "CELERY_BEAT_SCHEDULE", None) or {}
    if unread := entries.keys() - declarations.declared().keys():
        text = f"No Celery app has read CELERY_BEAT_SCHEDULE, so {min(unread)!r} will never tick."
        hint = "List the module that calls config_from_object() in PORCH['IMPORTS']."
        found.append(checks.Warning(text, hint, id="porch_celery.W002"))
    return found
