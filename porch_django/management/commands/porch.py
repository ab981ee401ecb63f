import pkgutil
from argparse import ArgumentParser
from importlib import import_module
from types import ModuleType
from typing import Any

from django.core.management.base import BaseCommand

from porch_django.management import subcommands


def _modules() -> dict[str, ModuleType]:
    names = (module.name for module in pkgutil.iter_modules(subcommands.__path__))
    return {name: import_module(f"{subcommands.__name__}.{name}") for name in names}


class Command(BaseCommand):
    help = "Run, inspect and steer porch's jobs and flags."

    def add_arguments(self, parser: ArgumentParser) -> None:
        choices = parser.add_subparsers(dest="subcommand", required=True, metavar="COMMAND")
        for name, module in _modules().items():
            module.add_arguments(
                choices.add_parser(name, help=module.HELP, description=module.HELP)
            )

    def handle(self, *args: str, **options: Any) -> None:
        _modules()[options["subcommand"]].handle(self, **options)
