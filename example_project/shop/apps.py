from importlib import import_module

from django.apps import AppConfig


class ShopConfig(AppConfig):
    name = "example_project.shop"

    def ready(self) -> None:
        import_module("example_project.shop.catalog")  # For its signal receiver.
