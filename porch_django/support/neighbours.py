"""Packages that would break porch merely by being installed beside it."""

from django.apps import apps
from django.conf import settings

from porch_django.support import tenants
from porch_django.support.internals import management


def adapt() -> None:
    """Call it while models are being imported, before any app's `ready()`."""
    _avoid_query_caches()
    if tenants.in_use():
        tenants.watch()
    if apps.is_installed("django_extensions"):
        # Theirs would run no job of porch's, and exit 0. porch's passes their arguments on.
        management.take_command("runjobs", from_app="django_extensions", for_app="porch_django")


def _avoid_query_caches() -> None:
    """Jobs and flags change by bulk updates and plain SQL, which a query cache can miss."""
    if apps.is_installed("cacheops"):
        profiles = getattr(settings, "CACHEOPS", {})
        others = {key: profiles[key] for key in profiles if not key.lower().startswith("porch.")}
        # Commands first ask which migrations are applied, and cacheops can't unpickle those rows.
        settings.CACHEOPS = {**others, "porch.*": None, "migrations.*": None}
    if apps.is_installed("cachalot"):
        uncached = getattr(settings, "CACHALOT_UNCACHABLE_APPS", ())
        settings.CACHALOT_UNCACHABLE_APPS = (*uncached, "porch")
