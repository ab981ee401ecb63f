"""Importing the modules that hold handlers."""

from importlib import import_module
from importlib.util import find_spec

from django.apps import apps
from django.core.exceptions import ImproperlyConfigured
from django.utils.module_loading import autodiscover_modules, module_has_submodule

from porch_django import conf
from porch_django.queue.definitions import registry

passed_over: dict[str, str] = {}  # Each `tasks` module that was left out, and the package it needs.


def import_handlers() -> None:
    autodiscover_modules("jobs")
    for app in apps.get_app_configs():
        if module_has_submodule(app.module, "tasks"):
            _import_tasks(f"{app.name}.tasks")
    for name in conf.read()[0].imports:
        _import_listed(name)
    for definition in registry.known().values():
        definition.check_on_top()


def _import_tasks(name: str) -> None:
    """Many reusable apps ship a `tasks` module for a queue that the project doesn't use."""
    try:
        import_module(name)
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if not package or find_spec(package):
            raise
        passed_over[name] = package


def _import_listed(name: str) -> None:
    try:
        import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise ImproperlyConfigured(
            f"PORCH['IMPORTS'] lists {name!r}, which is not a module. "
            "Use a module's dotted path, such as 'shop.emails'."
        ) from None
