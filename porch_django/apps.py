from django.apps import AppConfig
from django.utils.module_loading import autodiscover_modules


class PorchConfig(AppConfig):
    name = "porch_django"
    label = "porch"
    verbose_name = "Porch"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        autodiscover_modules("jobs")
