from importlib import import_module

from django.apps import AppConfig
from django.utils.module_loading import autodiscover_modules


class PorchConfig(AppConfig):
    name = "porch_django"
    label = "porch"
    verbose_name = "Porch"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        import_module("porch_django.checks")
        autodiscover_modules("jobs")
