import os
import pkgutil
import sys
from argparse import SUPPRESS, ArgumentParser
from importlib import import_module
from types import ModuleType
from typing import Any

from django.core.management.base import CommandError
from django.db import connections

from porch_django.db import dialects
from porch_django.management import subcommands
from porch_django.management.base import PatientCommand, configure
from porch_django.models.flag import flag_alias
from porch_django.support import internals


def _modules() -> dict[str, ModuleType]:
    names = (module.name for module in pkgutil.iter_modules(subcommands.__path__))
    return {
        name.replace("_", "-"): import_module(f"{subcommands.__name__}.{name}") for name in names
    }


def _djangos_options() -> ArgumentParser:
    """Django takes these only before a subcommand, and people put them last."""
    # With no default, one that was given before the subcommand stands.
    parser = ArgumentParser(add_help=False, argument_default=SUPPRESS)
    parser.add_argument("-v", "--verbosity", type=int, choices=range(4), help=SUPPRESS)
    for name in ("--settings", "--pythonpath"):
        parser.add_argument(name, help=SUPPRESS)
    for name in ("--traceback", "--no-color", "--force-color", "--skip-checks"):
        parser.add_argument(name, action="store_true", help=SUPPRESS)
    return parser


class Command(PatientCommand):
    help = "Run, inspect and steer porch's jobs and flags."

    def add_arguments(self, parser: ArgumentParser) -> None:
        configure(parser)
        choices = parser.add_subparsers(dest="subcommand", metavar="COMMAND")
        for name, module in _modules().items():
            own = choices.add_parser(
                name, help=module.HELP, description=module.HELP, parents=[_djangos_options()]
            )
            configure(own)
            module.add_arguments(own)

    def run_from_argv(self, argv: list[str]) -> None:
        # With AUTOCOMMIT off, `call_command` has a caller to commit for it. A shell has nobody.
        for alias in {dialects.alias(), flag_alias()}:
            internals.use_autocommit(connections[alias])
        super().run_from_argv(argv)

    def execute(self, *args: Any, **options: Any) -> Any:
        if options["subcommand"] == "run":
            options = _modules()["run"].with_checks_put_off(options)
        return super().execute(*args, **options)

    def handle(self, *args: str, **options: Any) -> None:
        if not options["subcommand"]:
            raise CommandError(f"Name a command: {', '.join(_modules())}.")
        try:
            _modules()[options["subcommand"]].handle(self, **options)
            self.stdout.flush()
        except BrokenPipeError:  # As in `porch stuck | head`. Python's last flush would fail too.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(1)
