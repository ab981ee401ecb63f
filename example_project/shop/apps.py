from importlib import import_module

from django.apps import AppConfig


class ShopConfig(AppConfig):
    name = "example_project.shop"

    def ready(self) -> None:
        # porch finds `jobs.py` by itself. Flags are declared by whatever imports them.
        import_module("example_project.shop.features")
