from argparse import SUPPRESS, ArgumentParser
from typing import Any

from django.apps import apps
from django.core.management import load_command_class
from django.core.management.base import CommandError

from porch_django.management.base import PatientCommand, configure
from porch_django.management.subcommands import run


class Command(PatientCommand):
    help = f"{run.HELP} With a period such as 'hourly', or --list, run django-extensions' runjobs."

    def add_arguments(self, parser: ArgumentParser) -> None:
        configure(parser)
        run.add_arguments(parser)
        # django-extensions has a command of this name, which this one hides. These are its own.
        parser.add_argument("when", nargs="?", help=SUPPRESS)
        parser.add_argument("--list", "-l", action="store_true", dest="list_jobs", help=SUPPRESS)

    def execute(self, *args: Any, **options: Any) -> Any:
        if not (options["when"] or options["list_jobs"]):
            options = run.with_checks_put_off(options)
        return super().execute(*args, **options)

    def handle(self, *args: str, **options: Any) -> None:
        if not (options["when"] or options["list_jobs"]):
            run.handle(self, **options)
            return
        if not apps.is_installed("django_extensions"):
            raise CommandError(
                "A period and --list belong to django-extensions, which is not installed. "
                "To choose queues, use --queues."
            )
        theirs: Any = load_command_class("django_extensions", "runjobs")
        if options["when"] not in (None, *theirs.when_options):
            raise CommandError(
                f"{options['when']!r} is not one of django-extensions' periods "
                f"({', '.join(theirs.when_options)}). To choose queues, use --queues."
            )
        theirs.execute(*args, **{**options, "skip_checks": True})
